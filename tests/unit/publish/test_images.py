"""Pushes to and pulls from a real registry."""

import os
import stat
from pathlib import Path

import pytest
from support.registry import running_registry, sif, with_image
from support.server import failing, relaying
from support.wheelhouse import made_up_cell

from kernelkiln import KilnError
from kernelkiln.inputs.remotes.registry import users_repository
from kernelkiln.pipeline.builds.results import Results
from kernelkiln.publish import images
from kernelkiln.publish.gate import admit

IMAGE, OLDER = sif(bytes(300_000)), sif(b"older")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def pull(address, here):
    """Under the strictest umask."""
    repository = users_repository(f"{address}/team/images")
    tag = images.push(admit(Results(with_image(made_up_cell(), IMAGE))), repository)["tag"]
    before = os.umask(0o077)
    yield lambda name: images.pull(repository, tag, Path(name))
    os.umask(before)


@pytest.fixture
def group():
    """One that new files do not get by themselves, where the user has such a one."""
    others = {54321} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    return min(others, default=os.getegid())


def rights(name):
    return stat.S_IMODE(os.stat(name).st_mode), os.stat(name).st_gid


def test_a_broken_upload_starts_again_at_a_new_address(address, here, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    places = []
    faults = failing(None, "drop", at=b"PUT /v2/team/broken/blobs")

    def outage(chunk):
        if chunk.startswith(b"PUT /v2/team/broken/blobs"):
            places.append(chunk.partition(b"?")[0])
        return faults(chunk)

    with relaying(f"http://{address}", outage) as url:
        repository = users_repository(f"{url.removeprefix('http://')}/team/broken")
        tag = images.push(admit(Results(with_image(made_up_cell(), IMAGE))), repository)["tag"]
        images.pull(repository, tag, here / "a.sif")
    assert len(places) == len(set(places)) == 3
    assert (here / "a.sif").read_bytes() == IMAGE


@pytest.mark.parametrize("name", ["train.py", "link.sif", "pipe", "folder", "loop"])
def test_only_a_sif_is_replaced(pull, name):
    Path("train.py").write_text("print('mine')")
    Path("link.sif").symlink_to("train.py")
    Path("loop").symlink_to("loop")
    Path("folder").mkdir()
    os.mkfifo("pipe")
    before = sorted(os.listdir())
    with pytest.raises(KilnError, match="is not a SIF"):
        pull(name)
    assert (Path("link.sif").read_text(), sorted(os.listdir())) == ("print('mine')", before)


def test_a_replaced_image_keeps_its_mode_its_group_and_its_link(pull, group):
    Path("a.sif").write_bytes(OLDER)
    os.chown("a.sif", -1, group)
    Path("a.sif").chmod(0o750)
    Path("link.sif").symlink_to("a.sif")
    pull("link.sif")
    assert Path("link.sif").is_symlink()
    assert (Path("a.sif").read_bytes(), rights("a.sif")) == (IMAGE, (0o750, group))


@pytest.mark.parametrize(("folder", "image"), [(0o770, 0o750), (0o2750, 0o750), (0o755, 0o700)])
def test_a_new_image_follows_a_groups_folder(pull, group, folder, image):
    Path("shared").mkdir()
    os.chown("shared", -1, group)
    Path("shared").chmod(folder)
    pull("shared/new/a.sif")
    assert rights("shared/new/a.sif") == (image, group if image & 0o070 else os.getegid())
    assert rights("shared/new")[0] & 0o050 == image & 0o050


def test_only_kilns_own_leftovers_are_removed(pull):
    mine = {".a.sif.backup.partial": OLDER, ".a.sif.202601011200.partial": b"notes"}
    mine[".a.sif.lock"] = b"my own lock"
    for name, content in (mine | {".a.sif.0123456789ab.partial": OLDER}).items():
        Path(name).write_bytes(content)
    pull("a.sif")
    left = {path.name: path.read_bytes() for path in Path().glob(".a.sif.*") if path.stat().st_size}
    assert left == mine
