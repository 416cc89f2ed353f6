"""The shipped recipes, as far as they can be judged without a compiler."""

import re
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.needs import need_program
from support.project import REPOSITORY
from unidiff import PatchSet

from kernelkiln import KilnError, find_cell, load_cells
from kernelkiln.inside.compile.flags import wrong_flag
from kernelkiln.inside.targets import serves
from kernelkiln.pipeline.wheels import edits

ROCM, CUDA = "rocm: 7.2\ntarget: gfx90a\n", "cuda: 13.0\ntarget: sm_90\n"


@pytest.fixture
def summed(here):
    def rule_of(matrix, name, tree=None, torch="2.11.0"):
        (here / "m.yaml").write_text(f"components: {name}\n{matrix}")
        (cell,) = load_cells("m.yaml")
        (component,) = cell.components
        facts = replace(component.facts(cell.facts(torch)), source=tree)
        rule = component.summed(facts, "label")
        if tree and not rule.refuse:
            edits.apply(component, rule, facts, tree)
        return rule

    return rule_of


@pytest.fixture
def trimmed(here):
    """Fills in one of FlashAttention's templates, for head dimension 128 in bf16."""

    def filled(vendor, name, more="features: [alibi, local]"):
        options = f"options: {{flash-attn: {{head_dims: 128, dtypes: bf16, {more}}}}}"
        matrix = CUDA if vendor == "cuda" else ROCM
        (here / "m.yaml").write_text(f"components: flash-attn\n{matrix}{options}")
        (cell,) = load_cells("m.yaml")
        (component,) = cell.components
        template = (REPOSITORY / "build/flash-attn/patches" / name).read_text()
        return component.fill(template, component.facts(cell.facts()))

    return filled


def test_frontiers_cell(here):
    cell = find_cell("rocm=6.3, target=gfx90a")
    assert cell.base == "rocm/dev-ubuntu-24.04:6.3.1-complete"
    assert [c.name for c in cell.components] == [
        "apex",
        "deepspeed",
        "flash-attn",
        "megatron-kernels",
    ]
    assert find_cell("rocm=7.2, target=gfx950").base == "rocm/dev-ubuntu-24.04:7.2-complete"
    assert find_cell("rocm=10, target=gfx90a, torch=nightly").base is None


def test_flash_attention_gets_only_targets_that_it_knows(summed):
    env = summed("cuda: 13.0\ntarget: sm_80+sm_86+sm_90+sm_120", "flash-attn").env
    assert (env["FLASH_ATTN_CUDA_ARCHS"], env["FLASH_ATTENTION_FORCE_BUILD"]) == (
        "80;90;120",
        "TRUE",
    )
    env = summed(ROCM + "options: {flash-attn: {head_dims: [96, 128, 192]}}", "flash-attn").env
    assert (env["GPU_ARCHS"], env["OPT_DIM"]) == ("gfx90a", "128,256")
    with pytest.raises(KilnError, match="backend: triton"):
        summed("rocm: 7.2\ntarget: gfx1100", "flash-attn")


@pytest.mark.parametrize(
    ("target", "built"),
    [
        ("sm_90a", "90"),
        ("sm_100a", "100"),
        ("sm_103a", "100"),
        ("sm_120a", "120"),
        ("sm_121", "120"),
    ],
)
def test_flash_attention_gets_code_that_the_gpu_runs(summed, target, built):
    env = summed(f"cuda: 13.0\ntarget: {target}", "flash-attn").env
    assert env["FLASH_ATTN_CUDA_ARCHS"] == built
    assert serves(f"sm_{built}", target)


@pytest.mark.parametrize("target", ["sm_75", "sm_101", "sm_110", "sm_110a", "sm_130"])
def test_flash_attention_refuses_a_target_that_it_would_drop(summed, target):
    with pytest.raises(KilnError, match="compiles only for"):
        summed(f"cuda: 13.0\ntarget: {target}", "flash-attn")


@pytest.mark.parametrize(
    ("vendor", "head_dim", "dtype", "served"),
    [
        ("cuda", 128, "bfloat16", True),
        ("cuda", 104, "bfloat16", True),
        ("cuda", 96, "bfloat16", False),
        ("rocm", 96, "bfloat16", True),
        ("rocm", 192, "bfloat16", False),
        ("rocm", 128, "float16", False),
        ("rocm", 128, "float32", True),  # upstream's own error is the better one
    ],
)
def test_a_trimmed_wheel_knows_which_shapes_it_serves(trimmed, vendor, head_dim, dtype, served):
    names = {}
    exec(trimmed(vendor, "check_shape.py.j2"), names)
    query = {"q": SimpleNamespace(shape=(1, 2, head_dim), dtype=f"torch.{dtype}")}
    if served:
        assert names["checked"](query, "kernels") == "kernels"
    else:
        with pytest.raises(RuntimeError, match=f"lacks {head_dim} in"):
            names["checked"](query, "kernels")


@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"dropout_p": 0.1}, "dropout in `features`"),
        ({"alibi_slopes": object()}, "alibi in `features`"),
        ({"k_cache": object()}, "`decoding: true`"),
        ({"block_table": object()}, "`decoding: true`"),
    ],
)
def test_a_wheel_for_training_refuses_only_what_it_lacks(trimmed, vendor, arguments, remedy):
    training, whole = {}, {}
    exec(trimmed(vendor, "check_shape.py.j2", "features: none, decoding: false"), training)
    exec(trimmed(vendor, "check_shape.py.j2", ""), whole)
    plain = {"q": SimpleNamespace(shape=(1, 2, 128), dtype="torch.bfloat16")}
    plain |= {"dropout_p": 0.0, "alibi_slopes": None, "block_table": None}
    assert training["checked"](plain, "kernels") == "kernels"
    assert whole["checked"](plain | arguments, "kernels") == "kernels"
    with pytest.raises(RuntimeError, match=remedy):
        training["checked"](plain | arguments, "kernels")


def test_trimmed_bindings_link_with_only_the_kernels_that_were_built(trimmed, here):
    patch = PatchSet(trimmed("cuda", "trim_cuda.patch.j2"))
    switches, shapes = ("".join(line.value for line in file[0] if line.is_added) for file in patch)
    assert re.findall(r"DISABLE_(\w+)", switches) == ["DROPOUT", "SOFTCAP"]
    (here / "api.cpp").write_text(f"""
        #include <cstdio>
        #include <type_traits>
        #define TORCH_CHECK(...) puts("refused")
        namespace cutlass {{ struct half_t; struct bfloat16_t; }}
        {shapes}
        template <typename, int> void run();
        template <> void run<cutlass::bfloat16_t, 128>() {{ puts("ran"); }}
        #define TRY(T, N) {{ using elem_type = cutlass::T; constexpr static int kHeadDim = N; \\
            KILN_IF_BUILT(run<elem_type, kHeadDim>();) }}
        int main() {{ TRY(bfloat16_t, 128) TRY(bfloat16_t, 64) TRY(half_t, 128) }}
    """)
    subprocess.run([need_program("g++"), "-std=c++17", "api.cpp"], cwd=here, check=True)
    assert subprocess.check_output([here / "a.out"]).split() == [b"ran", b"refused", b"refused"]


def test_megatron_gets_a_binding_only_where_its_source_lacks_one(summed, here):
    (kernels := here / "tree/csrc/fused_softmax").mkdir(parents=True)
    own, lacking = "scaled_masked_softmax", "scaled_upper_triang_masked_softmax"
    for name in (f"{own}.cpp", f"{own}_cuda.cu", f"{lacking}_cuda.cu"):
        (kernels / name).write_text("upstream's")
    summed(CUDA, "megatron-kernels", here / "tree")
    assert (kernels / f"{own}.cpp").read_text() == "upstream's"
    # By these words setup.py keeps it from the files that the hook compares with a checkout's.
    assert (kernels / f"{lacking}.cpp").read_text().startswith("// Added by kernelkiln")


def test_a_wrong_wavefront_never_reaches_the_compiler():
    assert "wavefront of 32, but the target has 64" in wrong_flag(
        "-O3 -DROCM_WAVEFRONT_SIZE=32", 64
    )
    assert wrong_flag("-O3 -DROCM_WAVEFRONT_SIZE=64", 64) is None
