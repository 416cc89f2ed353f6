"""Makes repositories."""

import subprocess

from support.needs import need_program


def git(folder, *arguments):
    who = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    command = [need_program("git"), *who, "-c", "protocol.file.allow=always", *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def commit(folder, text):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", "release/1.9.0")
    (folder / "file").write_text(text)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", text)
    return git(folder, "rev-parse", "HEAD")
