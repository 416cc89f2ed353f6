import codecs
import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kernelkiln import KilnError, load_cells

PLAIN = "rocm: [6.3, 7.1]\ntarget: [gfx90a, gfx942]\ntorch: [stable]\ncomponents: [deepspeed]\n"
IDS = [f"rocm={r}, target={t}" for r in ("6.3", "7.1") for t in ("gfx90a", "gfx942")]
ONE = "rocm: 6.3\ntarget: gfx90a\ncomponents: deepspeed\n"


def cells(here, content):
    (here / "m.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_cells("m.yaml")


def ids(here, content):
    return [cell.id for cell in cells(here, content)]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "  # a comment\n"),
        "# caf\xe9\n".encode("cp1252") + PLAIN.encode(),
        PLAIN.replace(": ", ":\xa0"),
        f"---\n{PLAIN}...\n",
        f"{PLAIN}---\n",
        PLAIN.replace("gfx90a", "GFX90A").replace("[stable]", "Stable"),
        PLAIN.replace("6.3", "'6.3', 6.3").replace("deepspeed", "DeepSpeed, deepspeed"),
        PLAIN + "exclude:\n  # - {rocm: 6.3}\nformat: 1\npython: 3.11\nvariant: none\n",
    ],
)
def test_a_matrix_works_however_it_was_saved(here, content):
    assert ids(here, content) == IDS


def test_scalars_are_text(here):
    assert ids(here, ONE.replace("6.3", "[6.1, 6.10]") + "python: 3.10") == [
        "rocm=6.1, target=gfx90a, python=3.10",
        "rocm=6.10, target=gfx90a, python=3.10",
    ]


def test_joined_targets_are_one_cell_in_one_order(here):
    (cell,) = cells(here, ONE.replace("gfx90a", "[gfx942+gfx90a, gfx90a+GFX942]"))
    assert (cell.id, cell.slug) == ("rocm=6.3, target=gfx90a+gfx942", "rocm6.3-gfx90a.gfx942")


def test_exclude_drops_the_cells_that_match_all_its_keys(here):
    assert ids(here, PLAIN + "exclude:\n  - {rocm: 7.1, target: GFX90A}") == [*IDS[:2], IDS[3]]


def test_an_exclude_that_matches_nothing_is_warned_of(here, capsys):
    assert ids(here, PLAIN + "exclude: {rocm: 7.2}") == IDS
    assert "m.yaml:5: exclude: this entry matches no cell" in capsys.readouterr().err


def test_a_bad_pair_can_be_excluded(here):
    text = PLAIN.replace("gfx942", "gfx950") + "exclude: [{rocm: 6.3, target: gfx950}]"
    assert len(ids(here, text)) == 3


def test_include_inherits_what_it_does_not_give(here):
    text = (
        ONE
        + "packages: datasets\ninclude:\n- {variant: adam, options: {deepspeed: {ops: FusedAdam}}}"
    )
    plain, adam = cells(here, text)
    assert adam.id == "rocm=6.3, target=gfx90a, variant=adam"
    assert adam.packages() == plain.packages() == ["datasets"]
    assert adam.components[0].options["ops"] == ("fused_adam",)
    assert "transformer" in plain.components[0].options["ops"]


def test_anchors_and_merges_work(here):
    text = ONE + "include:\n- &a {rocm: 6.4, variant: a}\n- {<<: *a, variant: b}"
    assert ids(here, text)[2] == "rocm=6.4, target=gfx90a, variant=b"


def test_the_local_version_names_toolkit_torch_target_stack_and_variant(here):
    (cell,) = cells(here, ONE + "stack: x-moe\nvariant: small-01")
    assert cell.label("2.9.1+rocm6.3") == "rocm6.3.torch2.9.1.gfx90a.x.moe.small.1"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 18))
HUGE = (
    ONE.replace("6.3", str([f"6.3.{n}" for n in range(101)]))
    + f"variant: {[f'v{n}' for n in range(100)]}"
)
BAD = {
    "unknown key": (
        ONE + "targets: gfx942",
        "m.yaml:4: targets: unknown key",
        "Did you mean 'target'",
    ),
    "repeated key": (
        ONE + "target: gfx942",
        "m.yaml:4: target: repeated key, first given on line 2",
        "Keep one",
    ),
    "other vendor": (ONE.replace("gfx90a", "sm_90"), "m.yaml:2: target: ", "Use a rocm target"),
    "bad pair": (ONE.replace("gfx90a", "gfx950"), "gfx950 needs ROCm 7.0", "newer ROCm"),
    "unpublished torch": (ONE + "torch: 2.12.0", "m.yaml:4: torch: ", "2.7, 2.8, 2.9"),
    "no nightly": (
        ONE + "torch: nightly",
        "no nightlies for ROCm 6.3",
        "newest stable torch is 2.9",
    ),
    "no such day": (ONE + "torch: nightly-2026-02-30", "m.yaml:4: torch: ", "nightly-2026-12-01"),
    "needs torch": (ONE + "torch: none", "deepspeed needs torch", "stable"),
    "empty file": ("# nothing\n", "m.yaml: the matrix is empty", "`target:`"),
    "empty list": (ONE.replace("gfx90a", "[]"), "m.yaml:2: target: the list is empty", "Give it"),
    "all excluded": (
        ONE + "exclude: {rocm: 6.3}",
        "m.yaml:4: exclude: leaves the matrix empty",
        "Remove",
    ),
    "both vendors": (ONE + "cuda: 13.0", "m.yaml:4: cuda: ", "one vendor"),
    "no vendor": (ONE.replace("rocm: 6.3", ""), "neither `rocm` nor `cuda`", "needs"),
    "no components": (ONE.replace("deepspeed", ""), "m.yaml:3: components: ", "deepspeed"),
    "unknown component": (
        ONE.replace("deepspeed", "deepsped"),
        "m.yaml:3: components: ",
        "Did you mean 'deepspeed'",
    ),
    "unknown op": (
        ONE + "options: {deepspeed: {ops: fused_adan}}",
        "options.deepspeed.ops: ",
        "'fused_adam'",
    ),
    "two sources": (
        ONE + "sources: {deepspeed: {git: a, path: b}}",
        "sources.deepspeed: ",
        "`git:` with `ref:`",
    ),
    "option as a ref": (
        ONE + "sources: {deepspeed: {git: a, ref: --upload-pack=x}}",
        "deepspeed.ref: ",
        "Give",
    ),
    "option as a package": (
        ONE + "packages: --index-url=x",
        "m.yaml:4: packages: ",
        "https://",
    ),
    "shell in a name": (ONE + "variant: a; rm x", "m.yaml:4: variant: ", "letters, digits"),
    "list without brackets": (ONE.replace("6.3", "6.3, 6.4"), "m.yaml:1: rocm: ", "brackets"),
    "native cpu": (ONE + "cpu: native", "m.yaml:4: cpu: ", "Choose from"),
    "not a mapping": ("- a\n", "m.yaml: found", "key: value"),
    "tab": (ONE + "exclude:\n\t- a", "m.yaml:5: not valid YAML", "not tabs"),
    "binary": ("\0\1", "m.yaml: holds control characters", "UTF-8"),
    "two documents": (f"{ONE}---\n{ONE}", "several YAML documents", "file of its own"),
    "newer format": (ONE + "format: 2", "m.yaml:4: format: ", "Upgrade"),
    "over 1 MB": (ONE + "#" * 1_000_000, "m.yaml: larger than 1 MB", "Split"),
    "too many cells": (HUGE, "expands to 10,100 cells", "split"),
    "alias bomb": (BOMB, "more than 100,000 YAML nodes", "fewer aliases"),
    "alias loop": ("rocm: &a [*a]", "*a refers to no finished anchor", "Define"),
    "deep": ("rocm: " + "[" * 30, "nested more than 20 deep", "brackets"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_names_the_file_the_key_and_the_remedy(here, case):
    text, problem, remedy = BAD[case]
    with pytest.raises(KilnError) as caught:
        cells(here, text)
    assert caught.value.exit_status == 2
    assert caught.value.problem.startswith("m.yaml")
    assert problem in caught.value.problem
    assert remedy in caught.value.remedy


KEYS = st.sampled_from(
    [
        "rocm",
        "cuda",
        "target",
        "torch",
        "components",
        "include",
        "exclude",
        "options",
        "sources",
        "deepspeed",
        "ops",
        "git",
        "version",
        "<<",
        "cpu",
        "base",
    ]
)
WORDS = st.sampled_from(["6.3", "13.0", "gfx90a", "sm_90", "deepspeed", "", "nightly"]) | st.none()
VALUES = st.recursive(
    WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
REUSED_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@REUSED_FOLDER
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_structure_gives_cells_or_a_worded_error(here, changes):
    try:
        assert cells(
            here,
            json.dumps({"rocm": "6.3", "target": "gfx90a", "components": "deepspeed"} | changes),
        )
    except KilnError as error:
        assert error.exit_status == 2


@REUSED_FOLDER
@given(
    st.lists(st.sampled_from(["7.0", "7.1", "7.10"]), min_size=1),
    st.lists(st.sampled_from(["3.11", "3.12"]), min_size=1),
)
def test_there_is_one_cell_and_one_folder_for_each_combination(here, versions, pythons):
    found = cells(here, ONE.replace("6.3", str(versions)) + f"python: {pythons}")
    assert {(c.toolkit.version, c.python) for c in found} == set(
        itertools.product(versions, pythons)
    )
    assert len({cell.slug for cell in found}) == len(found)
