"""The product's own ROCm path with a real hipcc; support/rocm_*.py make the stand-ins."""

import json
import re
import resource
import subprocess
import zipfile
from pathlib import Path

import pytest
import yaml
from support.agreement import assert_tools_agree
from support.apex import apex_that_ignores_its_switches
from support.cells import (
    FEW_CK_KERNELS,
    MEGATRON_ON_PYPI,
    adapt_flash_attention,
    compiled_sources,
    compiler_calls,
    extracted_modules,
    let_debians_clang_finish,
)
from support.index import serving_rocm_channel
from support.project import FIXTURES, Project
from support.rocm_base import ROCM

from kernelkiln.common.cache import Cache

pytestmark = pytest.mark.slow
CELL = f"rocm={ROCM}, target=gfx90a"
TORCH = "2.9.1"


@pytest.fixture
def rehearsal(base, scratch):
    with serving_rocm_channel([TORCH], "3.11") as index:

        def set_up(**matrix):
            project = Project(scratch / "project", Cache.from_environment().root)
            project.env |= {"KILN_REGISTRY": base[0], "KILN_TORCH_INDEX": index}
            cell = {"rocm": ROCM, "target": "gfx90a"}
            project.write("matrices/rehearsal.yaml", yaml.safe_dump(cell | matrix))
            return project

        yield set_up


def build(project, *options, status=0):
    arguments = ("build", CELL, "--until", "wheels", "--engine", "apptainer", *options)
    return project.kiln(*arguments, status=status)


def gpu_targets(module):
    """As the device code's own metadata names them."""
    return set(re.findall(rb"amdgcn-amd-amdhsa--(gfx\w+)", Path(module).read_bytes()))


def assert_wavefront_64(calls):
    assert all(
        set(re.findall(r"WAVEFRONT_SIZE=(\d+)", " ".join(c["command"]))) == {"64"} for c in calls
    )
    assert any(call["command"][0].endswith("hipcc") for call in calls)


@pytest.mark.parametrize("deepspeed", ["0.15.4", "0.16.9", "0.19.6", "0.20.3"])
def test_fused_adam(rehearsal, base, tools, scratch, deepspeed):
    project = rehearsal(
        components="deepspeed",
        options={"deepspeed": {"ops": "fused_adam"}},
        sources={"deepspeed": {"version": deepspeed}},
    )
    build(project)
    (lock,) = project.folder.glob("matrices/locks/*")
    assert json.loads(lock.read_text())["parts"]["base"]["digest"] == base[1]
    assert "127.0.0.1" not in lock.read_text()
    (wheel,) = json.loads((project.results / "manifest.json").read_text())["wheels"]
    assert wheel["version"][:-10] == f"{deepspeed}+rocm6.4.torch{TORCH}.gfx90a.h"
    assert f"torch=={TORCH}+rocm6.4" in wheel["requires"]
    assert gpu_targets(extracted_modules(project, "deepspeed", scratch)["fused_adam_op"]) == {
        b"gfx90a"
    }
    assert_wavefront_64(compiler_calls(project, "deepspeed"))
    assert_tools_agree(tools, *project.results.glob("wheels/*"), scratch)
    audit = project.json("build", CELL, "--until", "audit")["evidence"]["audit"]
    assert audit["wheels"]["deepspeed"]["wavefronts"] == {"gfx90a": [64]}


def test_a_rehearsed_wheel_is_the_same_from_nothing(rehearsal):
    project = rehearsal(components="deepspeed", options={"deepspeed": {"ops": "fused_adam"}})
    build(project)
    assert project.json("verify", CELL, "--engine", "apptainer")["identical"] is True


def test_flash_attention_with_ck(rehearsal, tools, scratch):
    trims = {"head_dims": "64", "dtypes": "bf16", "ck_filters": FEW_CK_KERNELS}
    project = rehearsal(components="flash-attn", options={"flash-attn": trims})
    let_debians_clang_finish(project.folder)
    build(project, "--no-trial")
    sources = [call["source"] for call in compiler_calls(project, "flash-attn")]
    kernels = [
        source for source in compiled_sources(project, "flash-attn") if "_d64_bf16_" in source
    ]
    assert 8 <= len(kernels) <= 16
    assert {kernel.split("_")[1] for kernel in kernels} == {"fwd", "bwd"}
    assert sum(source.startswith("csrc/flash_attn_ck/") for source in sources) == 1
    assert len(sources) == 2 + 2 * 4  # bindings, dispatchers, and each family joined and alone
    module = extracted_modules(project, "flash_attn", scratch)["flash_attn_2_cuda"]
    assert gpu_targets(module) == {b"gfx90a"}
    undefined = subprocess.check_output(["nm", "-D", "--undefined-only", module], text=True)
    assert "fmha" not in undefined
    assert_tools_agree(tools, *project.results.glob("wheels/*"), scratch)


def test_all_of_cks_files_link_and_pack(rehearsal, scratch):
    """The bindings and dispatchers are upstream's; only the kernels are small."""
    project = rehearsal(components="flash-attn")
    anchor = "        rename_cpp_to_cu(sources)"
    call = f"        __import__('shrink').shrink(sources, cc_flag)\n{anchor}"
    adapt_flash_attention(project.folder, anchor, call, FIXTURES / "ck/shrink.py")
    # A command's arguments may fill a quarter of the stack, which the link must outgrow.
    stack = (1 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1])
    project.before_start = lambda: resource.setrlimit(resource.RLIMIT_STACK, stack)
    build(project, "--no-trial")
    sources = [s for s in compiled_sources(project, "flash-attn") if s.startswith("build/")]
    assert len(sources) == 2084
    objects = [f"/kiln/work/source/build/temp.linux-x86_64-cpython-311/{s}" for s in sources]
    assert sum(map(len, objects)) > stack[0] / 4
    module = extracted_modules(project, "flash_attn", scratch)["flash_attn_2_cuda"]
    kernels = {Path(source).stem for source in sources if "_api." not in source}
    # A kernel's descriptor exists only in GPU code.
    found = re.findall(rb"small_(\w+)\.kd", Path(module).read_bytes())
    assert {name.decode() for name in found} == kernels
    report = project.json("audit", *project.results.glob("wheels/*"), "--target", "gfx90a")
    assert report["wavefronts"] == {"gfx90a": [64]}


def test_megatrons_softmax_kernels(rehearsal, scratch):
    project = rehearsal(
        components="megatron-kernels", sources={"megatron-kernels": MEGATRON_ON_PYPI}
    )
    build(project)
    modules = extracted_modules(project, "megatron_kernels", scratch)
    assert [gpu_targets(module) for module in modules.values()] == [{b"gfx90a"}] * 2


def test_the_triton_back_end_is_pure_python_and_needs_no_variable(rehearsal):
    project = rehearsal(components="flash-attn", options={"flash-attn": {"backend": "triton"}})
    build(project)
    (wheel,) = project.results.glob("wheels/*-py3-none-any.whl")
    interface = zipfile.ZipFile(wheel).read("flash_attn/flash_attn_interface.py")
    assert b'TRITON_AMD_ENABLE", "TRUE")' in interface


def test_an_apex_that_ignores_its_switches_fails_after_its_build(rehearsal):
    project = rehearsal(components="apex", sources={"apex": {"path": "apex"}})
    apex_that_ignores_its_switches(project.folder / "matrices/apex")
    assert "the build yielded no compiled module" in build(project, "--no-trial", status=1).stderr
