"""The shipped recipes, as far as they can be judged without a compiler."""

import runpy
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.project import FIXTURES, REPOSITORY

from kernelkiln import KilnError, find_cell, load_cells
from kernelkiln.inside.compile.flags import wrong_flag
from kernelkiln.recipes import edits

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


@pytest.mark.parametrize(
    ("name", "torch", "expected"),
    [
        ("rocm=6.3, target=gfx90a", "2.9.1+rocm6.3", "ROCm/apex release/1.9.0"),
        ("rocm=7.0, target=gfx90a", "2.10.0+rocm7.0", "ROCm/apex release/1.10.0"),
        ("rocm=10, target=gfx90a, torch=nightly", "2.17.0.dev1+rocm10.0", "ROCm/apex master"),
        ("cuda=12.8, target=sm_80", "2.9.1", "NVIDIA/apex 25.09"),
        ("cuda=13.0, target=sm_80", "2.14.1", "NVIDIA/apex master"),
    ],
)
def test_apex_follows_the_vendor_and_the_torch(here, name, torch, expected):
    cell = find_cell(name)
    source = cell.components[0].source(cell.facts(torch))
    assert f"{source.git} {source.ref}" == f"https://github.com/{expected}"


@pytest.fixture
def apex(here):
    return shutil.copytree(FIXTURES / "apex-jit", here / "apex")


def test_apexs_style_is_told_from_its_source(summed, apex):
    jit = summed(ROCM, "apex", apex)
    assert (jit.command, jit.env["APEX_BUILD_AMP_C"], jit.modules[0]) == ((), "1", "apex.amp_C")
    assert "ROCm's fork" in summed(CUDA, "apex", apex).refuse
    shutil.rmtree(apex / "op_builder")
    assert "NVIDIA's Apex" in summed(ROCM, "apex", apex).refuse
    (apex / "setup.py").write_text("from torch.utils.cpp_extension import ROCM_HOME")
    old = summed(ROCM, "apex", apex)
    assert (old.refuse, old.command[-1], old.env, "amp_C" in old.modules) == (
        None,
        "--cuda_ext",
        {},
        True,
    )


def test_apexs_probes_are_answered_for_the_target(summed, apex):
    probes = """class Builder:
    @staticmethod
    def get_rocm_wavefront_size():
        return "32"
    def cpu_arch(self):
        return "-march=native"
    def simd_width(self):
        return "-D__AVX512__"
"""
    (apex / "op_builder/builder.py").write_text(probes)
    summed(ROCM + "cpu: x86-64-v3", "apex", apex)
    builder = runpy.run_path(str(apex / "op_builder/builder.py"))["Builder"]()
    answers = builder.get_rocm_wavefront_size(), builder.cpu_arch(), builder.simd_width()
    assert answers == ("64", "-march=x86-64-v3", "-D__AVX256__")


def test_a_source_of_another_layout_fails_before_compiling(summed, apex):
    shutil.rmtree(apex / "csrc")
    with pytest.raises(KilnError, match=r"csrc/multi_tensor_adam\.cu is missing"):
        summed(ROCM, "apex", apex)
    with pytest.raises(KilnError, match=r"fused_kernels/scaled_masked_softmax_cuda\.cu is missing"):
        summed(ROCM, "megatron-kernels", apex)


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
def test_a_trimmed_wheel_knows_which_shapes_it_serves(vendor, head_dim, dtype, served):
    names = runpy.run_path(str(REPOSITORY / "build/flash-attn/check_shape.py"))
    names["BUILT"].update(vendor=vendor, head_dims=[128], dtypes=["bf16"])
    query = SimpleNamespace(shape=(1, 2, head_dim), dtype=f"torch.{dtype}")
    if served:
        assert names["checked"](query, "kernels") == "kernels"
    else:
        with pytest.raises(RuntimeError, match=f"lacks {head_dim} in"):
            names["checked"](query, "kernels")


def test_a_wrong_wavefront_never_reaches_the_compiler():
    assert "wavefront of 32, but the target has 64" in wrong_flag(
        "-O3 -DROCM_WAVEFRONT_SIZE=32", 64
    )
    assert wrong_flag("-O3 -DROCM_WAVEFRONT_SIZE=64", 64) is None
