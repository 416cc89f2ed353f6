import json

from hypothesis import given
from hypothesis import strategies as st

from kernelkiln.inside.compile import groups, objects

JOINS = {"kernels": {"files": r"\w+/k_(\d+)_", "size": 4, "private": r"\w+_0", "memory_gb": 3}}
COSTS = {"*": {"cpu_seconds": 60, "joined_seconds": 5, "memory_gb": 1}}
ENV = {"KILN_LAUNCH": json.dumps({"join": JOINS, "costs": COSTS, "job_memory_gb": 1})}


def unit(source, *flags, links=(0,), top="/kiln/work/source"):
    output = f"{top}/temp/{source}.o"
    command = ["hipcc", "-c", source, "-o", output, "-MF", f"{output}.d", f"-cuid={source}", *flags]
    place = {"source": source, "output": output, "cwd": top, "links": list(links)}
    return place | {"command": command, "family": "", "env": ENV}


def names(units):
    found = groups.grouped(units, JOINS)
    return sorted([member["source"] for member in each.get("members", [each])] for each in found)


@given(st.sets(st.tuples(st.integers(1, 3), st.integers(0, 20))), st.randoms())
def test_groups_are_even_hold_each_file_once_and_do_not_depend_on_the_order(files, chance):
    units = [unit(f"a/k_{size}_{number}.hip") for size, number in sorted(files)]
    found = names(units)
    assert names(chance.sample(units, len(units))) == found
    assert sorted(name for group in found for name in group) == sorted(
        each["source"] for each in units
    )
    for size in {size for size, _ in files}:
        own = [group for group in found if group[0].startswith(f"a/k_{size}_")]
        assert all(name.startswith(f"a/k_{size}_") for group in own for name in group)
        lengths = list(map(len, own))
        assert max(lengths) <= min(min(lengths) + 1, 4)
        assert sum(lengths) > 4 * (len(own) - 1)


def test_files_with_another_folder_flag_language_or_module_stay_apart():
    apart = [
        unit("b/k_1_c.hip"),
        unit("a/k_1_d.hip", "-O0"),
        unit("a/k_1_e.cpp"),
        unit("a/k_1_f.hip", links=[1]),
        unit("a/k_1_g.hip", links=[]),
        unit("a/k_1_h.hip", links=[]),
        unit("a/other.hip"),
    ]
    found = names([unit("a/k_1_a.hip"), unit("a/k_1_b.hip"), *apart])
    assert found == sorted([["a/k_1_a.hip", "a/k_1_b.hip"], *([each["source"]] for each in apart)])


def test_a_group_costs_its_longest_file_and_what_the_others_add():
    (group,) = groups.grouped([unit(f"a/k_1_{number}.hip") for number in range(3)], JOINS)
    assert objects.cost_of(group) == {"cpu_seconds": 70, "memory_gb": 3}
    assert objects.cost_of(groups.member(group, 1)) == {"cpu_seconds": 60, "memory_gb": 1}


def test_each_file_keeps_its_own_names_and_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "SOURCE", f"{tmp_path}/")
    (tmp_path / "a").mkdir()
    for name, start in (("a", b""), ("b", b"\xef\xbb\xbf")):
        (tmp_path / f"a/k_1_{name}.hip").write_bytes(start + b"using t_0 = t_01; // \xe9")
    (group,) = groups.grouped([unit(f"a/k_1_{n}.hip", top=str(tmp_path)) for n in "ab"], JOINS)
    groups.write(group)
    assert (tmp_path / group["command"][2]).read_bytes().splitlines() == [
        b'#line 1 "a/k_1_a.hip"',
        b"using t_0_of_0 = t_01; // \xe9",
        b'#line 1 "a/k_1_b.hip"',
        b"using t_0_of_1 = t_01; // \xe9",
    ]
