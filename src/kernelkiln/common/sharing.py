"""Makes the folders that a group can share, whatever each member's umask."""

import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path

OPEN, CLOSED = 0o2770, 0o2700  # new files take the folder's group


def is_shared(folder: Path) -> bool:
    """Whether it is writable by a group of ours. A sticky folder, such as /tmp, is nobody's."""
    status = folder.stat()
    everyones = status.st_mode & stat.S_ISVTX and status.st_mode & stat.S_IWOTH
    ours = status.st_gid in (os.getegid(), *os.getgroups()) or os.geteuid() == 0
    return bool(status.st_mode & stat.S_IWGRP and ours and not everyones)


def make_folder(path: Path, mode: int, group: int = -1) -> None:
    """It appears with its mode, so that no colleague meets it closed."""
    if path.is_dir():
        return
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    draft.mkdir()
    try:
        os.chown(draft, -1, group)
        draft.chmod(mode)
        draft.rename(path)
    except OSError:
        draft.rmdir()
        if not path.is_dir():
            raise


def open_to_group(tree: Path, group: int) -> None:
    """Files are only ever replaced, so the folders are all that need it."""
    for folder, _, _ in os.walk(tree):
        with suppress(PermissionError):  # a colleague's, which is open already
            os.chown(folder, -1, group)
            os.chmod(folder, OPEN)


def follow_folder(path: Path, bits: int) -> None:
    """In a folder that a group shares, give the group these rights whatever the umask is."""
    folder = path.parent.stat()
    if folder.st_mode & (stat.S_IWGRP | stat.S_ISGID) and not folder.st_mode & stat.S_IWOTH:
        with suppress(OSError):  # it is a colleague's, or the user is not of that group
            os.chown(path, -1, folder.st_gid)
            path.chmod(path.stat().st_mode | bits & folder.st_mode)


def make_parents(path: Path) -> None:
    for folder in reversed([each for each in path.parents if not each.exists()]):
        folder.mkdir(exist_ok=True)
        follow_folder(folder, stat.S_IRWXG | stat.S_ISGID)
