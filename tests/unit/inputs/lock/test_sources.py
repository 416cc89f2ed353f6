import base64
import hashlib
import tarfile

import pytest
from support.git import commit, git
from support.server import closed_url, failing, relaying, serving_git

from kernelkiln import KilnError, find_cell
from kernelkiln.config.recipes.source import Source
from kernelkiln.inputs.lock import sources


@pytest.fixture
def pin(store):
    (component,) = find_cell("quickstart").components
    return lambda known=None, **source: sources.pin(store, component, Source(**source), known)


def contents(store, part):
    with tarfile.open(store.verified(part.files[0])) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_a_branch_is_pinned_with_its_submodules_and_can_be_had_again(pin, store, here, monkeypatch):
    inner = commit(here / "inner", "inner")
    commit(here / "outer", "zero")
    git(here / "outer", "submodule", "add", "../inner", "third party/inner")
    outer = commit(here / "outer", "one\n")
    source = {"git": (here / "outer").as_uri(), "ref": "release/1.9.0"}
    part = pin(**source)
    assert (part.commit, part.submodules) == (outer, {"third party/inner": inner})
    files = contents(store, part)
    assert set(files) == {"source/.gitmodules", "source/file", "source/third party/inner/file"}

    commit(here / "inner", "later")
    newer = commit(here / "outer", "two")
    store.path(part.files[0].sha256).unlink()
    (here / "gitconfig").write_text("[core]\nautocrlf = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(here / "gitconfig"))
    assert pin(known=part, **source) == part
    assert contents(store, part) == files
    assert pin(**source).commit == newer
    assert pin(**source | {"ref": outer[:8]}).commit == outer
    assert pin(**source, submodules=False).submodules == {}


@pytest.mark.parametrize("ref", ["nowhere", "abcdef12"])
def test_a_missing_ref_is_named(pin, here, ref):
    commit(here / "outer", "one")
    with pytest.raises(KilnError, match=f"has no branch, tag or commit '{ref}'"):
        pin(git=str(here / "outer"), ref=ref)


def test_a_dead_repository_is_named_without_its_password(pin):
    url = closed_url()
    with pytest.raises(KilnError, match=f"Cannot reach the git repository at {url}/a") as caught:
        pin(git=url.replace("//", "//me:hunter2@") + "/a")
    assert "hunter2" not in str(caught.value)


def test_git_waits_for_a_server_but_not_for_a_ref_that_it_lacks(pin, here, monkeypatch, capsys):
    waits = []
    monkeypatch.setattr("kernelkiln.inputs.remotes.http.time.sleep", waits.append)
    commit(here / "inner", "inner")
    commit(here / "outer", "zero")
    git(here / "outer", "submodule", "add", "../inner", "inner")
    head = commit(here / "outer", "one")
    outer = failing(429, "drop", at=b"GET /outer")
    inner = failing(503, 503, 503, at=b"GET /inner")  # git itself tries a submodule twice
    with serving_git(here) as site, relaying(site.url, lambda c: outer(c) or inner(c)) as url:
        part = pin(git=f"{url}/outer")
        assert (part.commit, list(part.submodules)) == (head, ["inner"])
        assert "rate limit" in capsys.readouterr().err
        assert waits == [1, 2, 1]
        with pytest.raises(KilnError, match="has no branch"):
            pin(git=f"{url}/outer", ref="nowhere")
        with pytest.raises(KilnError):
            pin(git=f"{url}/outer", ref="a" * 40)
        assert len(waits) == 3


@pytest.mark.parametrize(
    ("form", "path", "login"),
    [
        ("{host}/t/hunter2/a.tgz", "/t/hunter2/a.tgz", None),
        ("me:hun/ter2@{host}/a.tgz", "/a.tgz", b"me:hun/ter2"),
        ("me:${{PASSWORD}}@{host}/a.tgz", "/a.tgz", b"me:hun#/@ter2"),
        ("{host}/private/${{TOKEN}}/a.tgz", "/private/hunter2/a.tgz", None),
    ],
)
def test_a_secret_reaches_the_server_alone(pin, site, monkeypatch, capsys, form, path, login):
    monkeypatch.setenv("TOKEN", "hunter2")
    monkeypatch.setenv("PASSWORD", "hun#/@ter2")
    url = "http://" + form.format(host=site.url.removeprefix("http://"))
    with pytest.raises(KilnError, match="404") as caught:
        pin(archive=url)
    site.files[path] = b"content"
    part = pin(archive=url)
    sent = site.gets(path)[-1].get("Authorization")
    assert (sent and base64.b64decode(sent.split()[1])) == login
    assert "ter2" not in f"{part.model_dump_json()} {caught.value} {capsys.readouterr().err}"


def test_a_variable_that_is_not_set_is_named(pin, site):
    with pytest.raises(KilnError, match=r"sources\.deepspeed names the variable NO_SUCH_TOKEN"):
        pin(archive=site.url + "/${NO_SUCH_TOKEN}/a.tgz")


@pytest.mark.parametrize("form", ["path", "archive", "git"])
def test_an_absolute_path_stays_out_of_the_lock(pin, here, form):
    commit(here / "outer", "one")
    part = pin(**{form: str(here / ("outer/file" if form == "archive" else "outer"))})
    assert str(here) not in part.model_dump_json()
    assert part.public() == part


def test_an_archives_login_stays_out_of_the_lock(pin, site):
    site.files["/a.tgz"] = b"content"
    url = site.url.replace("//", "//me:hunter2@") + "/a.tgz?token=hunter2"
    with pytest.raises(ValueError, match="has a query"):
        pin(archive=url)
    part = pin(archive=url, sha256=hashlib.sha256(b"content").hexdigest())
    assert part.files[0].size == len(b"content")
    assert "hunter2" not in part.model_dump_json()
    with pytest.raises(KilnError, match="Wrong hash"):
        pin(archive=f"{site.url}/a.tgz", sha256="0" * 64)
