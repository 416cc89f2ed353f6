import pytest

from kernelkiln.inside.smoke.guard import compiles


@pytest.mark.parametrize(
    "command",
    [
        "ninja -v -j 2",
        "make -C data",
        "/opt/env/bin/x86_64-conda-linux-gnu-g++ a.cpp",
        "sh -c gcc-13 -x c -",
        "nvcc -c a.cu",
    ],
)
def test_these_compile(command):
    assert compiles(command.split())


@pytest.mark.parametrize(
    "command", ["nvcc -V", "ninja --version", "gcc -Wl,-t -o /tmp/x -lm", "cat a.c"]
)
def test_these_do_not(command):
    assert not compiles(command.split())
