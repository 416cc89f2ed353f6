import pytest

from kernelkiln.inside.compile.wheel import platform_tag, relabelled


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        ("GLIBC_2.2.5", "manylinux_2_17"),
        ("GLIBC_2.28 GLIBC_2.3.4 GLIBCXX_3.4.9", "manylinux_2_28"),
        ("GLIBC_2.14 GLIBCXX_3.4.22", "manylinux_2_24"),
        ("GLIBC_2.14 CXXABI_1.3.13", "manylinux_2_34"),
        ("GLIBC_2.14 GLIBCXX_3.4.32", "manylinux_2_39"),
        ("GLIBC_2.14 GLIBCXX_3.4.34", "linux"),
    ],
)
def test_the_platform_tag_follows_the_newest_symbol(symbols, expected):
    printed = "".join(f"  0x0010:   Name: {name}  Flags: none\n" for name in symbols.split())
    assert platform_tag(printed, "x86_64") == f"{expected}_x86_64"


def test_the_label_and_the_torch_pin_replace_upstreams_and_nothing_else():
    kept = "Requires-Dist: torchvision\nRequires-Dist: torch>=1; extra == 'dev'"
    before = f"Name: a\nVersion: 1.0+abc\nRequires-Dist: torch>=2\n{kept}\n\nVersion: prose\n"
    after = (
        f"Name: a\nVersion: 1.0+x\n{kept}\nRequires-Dist: torch==2.9.1+rocm6.3\n\nVersion: prose\n"
    )
    assert relabelled(before, "x", "2.9.1+rocm6.3") == ("a", "1.0+x", after)
