"""uv and rattler, against indexes that falter."""

import pytest
from support.index import offer
from support.server import failing, relaying

from kernelkiln import KilnError, find_cell
from kernelkiln.config.matrix.cell import host_arch
from kernelkiln.inputs.lock import conda, python
from kernelkiln.inputs.lock.uv import Problem, Uv
from kernelkiln.inputs.store.store import Artifact

ROOT = "/t/hunter2"


@pytest.fixture(params=["uv", "rattler"])
def solve(request, site, store, tmp_path, monkeypatch):
    common = {"name": "demo", "version": "1.0", "file": "demo-1.0-0.conda", "sha256": "0" * 64}
    offer(site, ROOT, [Artifact(**common, size=1, role=r, at="noarch") for r in ("conda", "pypi")])
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")

    def through(outage):
        with relaying(site.url, outage) as url:
            monkeypatch.setenv("UV_DEFAULT_INDEX", f"{url}{ROOT}/simple")
            monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"{url}{ROOT}")
            if request.param == "rattler":
                return conda.solve(store.cache, ["demo"], host_arch())
            uv = Uv(find_cell("quickstart").facts(), tmp_path)
            return python.resolve(store, uv, Problem(requirements=["demo"]))

    return through


@pytest.mark.parametrize(("fault", "wait"), [(429, 3), (503, 3), ("drop", 1)])
def test_a_solver_waits_as_long_as_it_is_asked_to(solve, fault, wait, monkeypatch, capsys):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    assert [file.name for file in solve(lambda _: None if waits else fault)] == ["demo"]
    assert waits == [wait]
    said = capsys.readouterr().err
    assert "waiting" in said
    assert "hunter2" not in said


def test_a_refused_login_is_named(solve):
    with pytest.raises(KilnError, match="wants a login"):
        solve(failing(*[401] * 20))
