import pytest

from kernelkiln import KilnError, find_cell, load_cells
from kernelkiln.common.data import SHIPPED
from kernelkiln.config.matrix.compatibility import Compatibility

QUICKSTART = "cuda=13.0, target=sm_90, torch=2.11.0, python=3.12, variant=quickstart"
MINE = "rocm: 6.9\ntarget: gfx90a\ncomponents: deepspeed\n"


def write(here, name, text):
    (here / "matrices").mkdir(exist_ok=True)
    (here / "matrices" / name).write_text(text)


@pytest.mark.parametrize(
    "name",
    [
        "quickstart",
        QUICKSTART,
        f"build({QUICKSTART})",
        "variant=quickstart python=3.12 torch=2.11.0 target=SM90 cuda=13 stack=none",
        "cuda13.0-sm_90-torch2.11.0-py3.12-quickstart",
    ],
)
def test_a_cell_is_found_by_any_spelling(here, name):
    assert find_cell(name).id == QUICKSTART


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (QUICKSTART.replace("3.12", "3.13"), f"The nearest:\n  {QUICKSTART}"),
        ("torch=2.11.0, variant=quickstart", f"The nearest:\n  {QUICKSTART}"),
        ("rocm=6.3, traget=gfx90a", "Did you mean 'target'"),
        ("rocm=six, target=gfx90a", "Write it like 6.3"),
        ("rocm=6.3, target=gfx90a, torch=nightly", "newest stable torch is 2.9"),
        ("none", "kiln list"),
    ],
)
def test_an_unknown_cell_gets_a_hint(here, name, words):
    with pytest.raises(KilnError) as caught:
        find_cell(name)
    assert words in str(caught.value)


def test_a_users_cell_replaces_the_shipped_one(here):
    count = len(load_cells())
    write(here, "mine.yml", (SHIPPED / "matrices/quickstart.yaml").read_text() + "packages: rich")
    assert find_cell("quickstart").packages() == ["rich"]
    assert len(load_cells()) == count


def test_two_different_cells_with_one_id_name_both_files(here):
    write(here, "a.yaml", MINE)
    write(here, "b.yaml", MINE)
    write(here, "._b.yaml", "\0")
    assert find_cell("rocm=6.9, target=gfx90a")
    write(here, "b.yaml", MINE + "packages: rich")
    with pytest.raises(KilnError, match=r"matrices/a\.yaml and matrices/b\.yaml"):
        load_cells()


def test_a_named_matrix_replaces_all_others(here):
    write(here, "broken.yaml", "[")
    (here / "mine.yaml").write_text(MINE)
    assert [cell.id for cell in load_cells("mine.yaml")] == ["rocm=6.9, target=gfx90a"]


def test_only_what_the_tables_lack_is_warned_of(here):
    compatibility = Compatibility()
    assert [cell.id for cell in load_cells() if compatibility.unknowns(cell)] == []
    (here / "mine.yaml").write_text(MINE)
    (warning,) = compatibility.unknowns(*load_cells("mine.yaml"))
    assert warning.startswith("ROCm 6.9 is not in")
