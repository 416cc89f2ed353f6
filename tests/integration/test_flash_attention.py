"""FlashAttention's recipe on its real source distributions. No kernel of theirs is run."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from support.needs import need_program
from support.project import REPOSITORY

from kernelkiln import KilnError, load_cells
from kernelkiln.common.cache import Cache
from kernelkiln.inputs.lock.sources import pin
from kernelkiln.inputs.store import archives
from kernelkiln.inputs.store.fetch import fetch
from kernelkiln.inputs.store.store import Store
from kernelkiln.pipeline.wheels import edits

CUDA, CK = "cuda: 13.0\ntarget: sm_90\n", "rocm: 6.3\ntarget: gfx90a\n"
TRITON = CK + "options: {flash-attn: {backend: triton}}\n"
EARLIER = "sources: {flash-attn: {version: 2.8.3}}\n"
TRAINING = "options: {flash-attn: {dtypes: bf16, features: none, decoding: false}}\n"
CK_7 = "rocm: 7.2\ntarget: gfx90a\n"
GENERATOR = "csrc/composable_kernel/example/ck_tile/01_fmha"
PIPELINES = "csrc/composable_kernel/include/ck_tile/ops/fmha/pipeline"
PADDED_BACKWARD = f"{PIPELINES}/block_fmha_bwd_dq_dk_dv_pipeline_kr_ktr_vr.hpp"
KERNELS = "csrc/flash_attn/src"
BUNDLED, UNUSED = ("cutlass", "composable_kernel"), ("hopper", "*.cu", "models")


@pytest.fixture(scope="module")
def source(tmp_path_factory, indexes):
    """Gives a matrix's source, with its recipe applied."""
    store = Store(Cache.from_environment())

    def unpacked(component, release):
        """Kept in the user's cache, since its many files are slow to write and to delete."""
        (archive,) = pin(store, component, release).files

        def make(folder):
            fetch(store, [archive])
            archives.unpack_source(store.verified(archive), folder / "tree", archive.file)

        return store.cache.entry("stand-ins", f"flash-attn-{archive.sha256}", make) / "tree"

    def of(matrix, patched=True, before=lambda tree: None):
        work = tmp_path_factory.mktemp("flash")
        (work / "m.yaml").write_text(f"components: flash-attn\n{matrix}")
        (cell,) = load_cells(work / "m.yaml")
        (component,) = cell.components
        facts = component.facts(cell.facts("2.9.1"))
        released, tree = unpacked(component, component.source(facts)), work / "tree"
        shutil.copytree(released, tree, ignore=shutil.ignore_patterns(*BUNDLED, *UNUSED))
        (tree / "csrc/cutlass").symlink_to(released / "csrc/cutlass")
        shutil.copytree(released / GENERATOR, tree / GENERATOR)
        (tree / PADDED_BACKWARD).parent.mkdir(parents=True)
        shutil.copy(released / PADDED_BACKWARD, tree / PADDED_BACKWARD)
        before(tree)
        if patched:
            facts = replace(facts, source=tree)
            edits.apply(component, component.summed(facts, "label"), facts, tree)
        return tree

    return of


@pytest.fixture(scope="module")
def cuda(source):
    return source(CUDA)


def test_the_default_is_the_release_with_upstreams_mend(cuda):
    assert '"2.8.3.post2"' in (cuda / "flash_attn/__init__.py").read_text()


def offsets(tree, folder):
    """Compile the kernels' own sums for where the second batch's query gradient starts."""
    texts = [(tree / KERNELS / f"flash_bwd{n}_kernel.h").read_text() for n in ("", "_preprocess")]
    statements = (
        r"(?:const index_t dq_accum_\w+ =[^;]+;\s*)*const index_t row_offset_dq_accum =[^;]+;"
    )
    sums = [found for text in texts for found in re.findall(statements, text)]
    q_offset = re.search(
        r"template <typename index_t>\s+.*q_offset[^}]+}",
        (tree / KERNELS / "block_info.h").read_text(),
    )[0]
    body = "".join(f"{{ {each} std::cout << row_offset_dq_accum << ' '; }}" for each in sums)
    (folder / "sums.cpp").write_text(f"""
        #include <cstdint>
        #include <iostream>
        #define __forceinline__
        #define __device__
        using index_t = int64_t;
        struct Info {{ int sum_s_q = -1; {q_offset} }} binfo;
        struct {{
            int seqlen_q_rounded = 1 << 20, h = 32, d_rounded = 128, *cu_seqlens_q = nullptr;
            int deterministic = 0, dq_accum_split_stride = 0, x = 0;
        }} params, blockIdx;
        int bidb = 1, bidh = 0, m_block = 0, m_block_max = 1, kBlockM = 64;
        int main() {{ {body} }}
    """)
    subprocess.run([need_program("g++"), "-fwrapv", "sums.cpp"], cwd=folder, check=True)
    return list(map(int, subprocess.check_output([folder / "a.out"]).split()))


def test_no_offset_overflows_in_either_release(source, tmp_path):
    assert offsets(source(CUDA + EARLIER, patched=False), tmp_path) == [0] * 3
    assert offsets(source(CUDA + EARLIER), tmp_path) == [2**32] * 3
    assert offsets(source(CUDA), tmp_path) == [2**32] * 3


@pytest.mark.parametrize(
    ("matrix", "file", "text"),
    [
        (CUDA + EARLIER, f"{KERNELS}/flash_bwd_kernel.h", "seqlen_q_rounded"),
        (CK, "flash_attn/flash_attn_interface.py", "varlen_bwd"),
        (CK, "csrc/flash_attn_ck/mha_fwd.cpp", "has_lse = true"),
        (CK, "csrc/flash_attn_ck/mha_varlen_fwd.cpp", "false, // has_logits_soft_cap"),
        (CK, "csrc/flash_attn_ck/mha_fwd_kvcache.cpp", "false, // has_logits_soft_cap"),
        (CK, "csrc/flash_attn_ck/mha_varlen_fwd.cpp", "if (paged_KV)\n"),
    ],
    ids=["cuda", "ck", "lse", "cap", "split-cap", "paged"],
)
def test_a_source_that_a_mend_or_an_omission_does_not_fit_is_refused(source, matrix, file, text):
    def rewrite(tree):
        (tree / file).write_text((tree / file).read_text().replace(text, "renamed"))

    with pytest.raises(KilnError, match=f"{file} lacks"):
        source(matrix, before=rewrite)


def test_both_releases_get_the_same_python_code_on_rocm(source):
    file = "flash_attn/flash_attn_interface.py"
    texts = [(source(CK + release) / file).read_text() for release in ("", EARLIER)]
    assert texts[0] == texts[1] != (source(CK, patched=False) / file).read_text()


@pytest.mark.parametrize(
    ("matrix", "mended"),
    [(CK, False), (CK_7, True), (CK_7 + EARLIER, True)],
    ids=["rocm6", "rocm7", "rocm7-earlier"],
)
def test_rocm_7_fetches_the_backward_scores_before_any_branch(source, matrix, mended):
    header = source(matrix) / PADDED_BACKWARD
    (until_a_branch,) = re.findall(r"s_acc = gemm_0(.*?)\bif\b", header.read_text(), re.DOTALL)
    assert ('"+v"(score)); }, s_acc);\n#endif\n' in until_a_branch) == mended


def generated(tree, folder):
    """The names of CK's kernel files, from the calls that setup.py makes."""
    trims = {"ck_filter": lambda api: ""}
    if (tree / "kiln_trim.py").exists():
        exec((tree / "kiln_trim.py").read_text(), trims)
        trims["GENERATOR"] = tree / trims["GENERATOR"]
    for api in ("fwd", "fwd_appendkv", "fwd_splitkv", "bwd"):
        options = ["-d", api, "--receipt=2", "--optdim=32,64,128,256", "--output_dir", folder]
        script = [sys.executable, tree / GENERATOR / "generate.py"]
        subprocess.run([*script, *options, "--filter", trims["ck_filter"](api)], check=True)
    return {path.stem for path in folder.glob("*.cpp")}


def test_ck_generates_only_what_can_be_called_and_was_asked_for(source, tmp_path):
    upstream = generated(source(CK, patched=False), tmp_path / "upstream")
    ours = generated(source(CK), tmp_path / "ours")
    dead = {name for name in upstream if re.search(r"_logits_|^fmha_fwd_d\d.*_nlse_", name)}
    assert (len(upstream), len(dead)) == (2775, 576)
    also_dead = r"_combine_.*_nlse_|splitkv_d.*_group_.*_npagedkv"
    assert ours == {name for name in upstream - dead if not re.search(also_dead, name)}
    assert len(ours) == 2084
    unwanted = r"_fp16_|_fp8_|_alibi_|_dropout_|kv_(?!api)"
    training = generated(source(CK + TRAINING), tmp_path / "training")
    assert training == {name for name in ours if not re.search(unwanted, name)}


SHAPES = """
#include <cstdio>
#define KILN_CUDA_CHECK(...) puts("refused")
#include "kiln_gpus.h"
template <int, int M, int N, int, int...> void run() { printf("%%dx%%d ", M, N); }
template <bool Is_dropout, bool Is_causal> void backward(int max_smem_per_block) {
    constexpr static int Headdim = 128;
%s
}
int main() { for (int kb : {227, 163, 99}) backward<false, false>(kb * 1024); }
"""


@pytest.mark.parametrize(
    ("built", "chosen"),
    [
        ("900", "64x128 64x128 refused"),
        ("1200", "refused refused 64x64"),
        ("800", "64x128 64x128 64x64"),
        ("900,1200", "64x128 64x128 64x64"),
        ("1300", "64x128 64x128 64x64"),
    ],
)
def test_a_tile_shape_is_compiled_only_if_some_gpu_would_choose_it(cuda, tmp_path, built, chosen):
    """Upstream's own choice for head dimension 128, with a word in place of each launch."""
    text = (cuda / KERNELS / "flash_bwd_launch_template.h").read_text()
    choice = re.search(r"(?s)run_mha_bwd_hdim128.*?(        if \(max_smem.*?\n        }\n)", text)[
        1
    ]
    choice = re.sub(r"run_flash_bwd<\w+(<[\w, ]+), T>.*", r"run\1>();", choice)
    (tmp_path / "shapes.cpp").write_text("#include <initializer_list>" + SHAPES % choice)
    flags = ["-std=c++17", f"-I{cuda / KERNELS}", f"-D__CUDA_ARCH_LIST__={built}"]
    subprocess.run([need_program("g++"), *flags, "shapes.cpp"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True).split() == chosen.split()


@pytest.fixture(scope="module")
def trials(source, quickstart):
    trees = source(CK + EARLIER, patched=False), source(CK + EARLIER), source(TRITON + EARLIER)
    script = (REPOSITORY / "tests/support/flash_trials.py", *trees, source(CK + TRAINING))
    return json.loads(quickstart.kiln("exec", "quickstart", "--", "python", *script).stdout)


def having(verdict, verdicts):
    return {use for use, found in verdicts.items() if found == verdict}


CAPPED = {f"{use}, with softcap" for use in ("causal", "odd length", "packed", "decoding")}


@pytest.mark.real_torch
class TestOverStandInKernels:
    def test_the_gpu_level_catches_each_of_cks_faults(self, trials):
        failed = having("problem", trials["ck as released"])
        assert failed == {"decoding", "an empty sequence", *CAPPED}

    def test_the_recipe_mends_them_all(self, trials):
        assert not having("problem", trials["ck"])
        assert having("refused", trials["ck"]) == CAPPED

    def test_a_wheel_for_training_passes_without_decoding(self, trials):
        assert not having("problem", trials["ck for training"])
        assert having("refused", trials["ck for training"]) == {"decoding", *CAPPED}

    def test_on_cuda_softcap_must_work(self, trials):
        assert not having("problem", trials["cuda"]) | having("refused", trials["cuda"])
        assert having("problem", trials["cuda that refuses softcap"]) == CAPPED

    def test_the_long_batch_catches_an_overflow_or_says_that_it_did_not_run(self, trials):
        assert trials["long batch"] == ["right", "problem"]
        assert having("not_run", trials["cuda"]) == {"a very long batch"}

    def test_every_kind_of_cache_gives_what_it_gives_on_cuda(self, trials):
        assert trials["caches"] == {"paged": 0, "indexed": 0, "lengths": 0}

    def test_what_ck_ignores_is_refused(self, trials):
        for name, error in trials["ignored by ck"].items():
            assert f"would ignore `{name}`" in error

    def test_what_triton_ignores_is_refused_and_nothing_else(self, trials):
        for name, errors in trials["ignored by triton"].items():
            ignored = name in ("softcap", "window_size", "block_table")
            words = f"would ignore `{name}`" if ignored else "let through"
            assert all(words in error for error in errors), name
