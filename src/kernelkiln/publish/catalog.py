"""wheelhouse.json: all that a wheelhouse holds. Its pages are made from this alone."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import Field

from kernelkiln.common import data, yamlfile
from kernelkiln.common.errors import InputError
from kernelkiln.common.schema import Format, Model

NAME = "wheelhouse.json"
# These become paths that are written to and removed.
Name = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]


class File(Model):
    """A wheel in one index. A pruned one stays listed here, so that its name is never reused."""

    index: Name
    name: Name
    built_as: Name  # its name in dist/
    sha256: str
    size: int
    metadata_sha256: str
    requires_python: str = ""
    home: Name  # the index under which its bytes lie; several indexes share one torch
    host: str = ""  # the address of those bytes' folders, if they are not in the wheelhouse
    revision: int = 0
    pruned: bool = False


class Level(Model):
    status: str
    reason: str = ""


class Pushed(Model):
    repository: str
    tag: str
    fixed_tag: str
    sha256: str


class Build(Model):
    """One cell on one torch version."""

    id: str
    slug: Name
    cell: dict[str, str]
    index: Name
    torch: str = ""
    build_key: str
    records: Name
    sboms: tuple[Name, ...] = ()
    wheels: tuple[Name, ...]
    with_torch: tuple[Name, ...] = ()
    torch_indexes: tuple[str, ...] = ()  # where else an installer must look
    trimmed: tuple[str, ...] = ()
    evidence: dict[str, Level]
    image_size: int
    image: Pushed | None = None

    @property
    def place(self) -> tuple[str, str, str]:
        return self.slug, self.cell["arch"], self.index

    @property
    def nightly(self) -> bool:
        return self.cell["torch"].startswith("nightly")

    @property
    def records_folder(self) -> str:
        return f"records/{self.index}/{self.records}"


class Catalog(Model):
    format: Format
    url: str = ""
    builds: tuple[Build, ...] = ()
    files: tuple[File, ...] = ()

    def text(self) -> str:
        return json.dumps(self.model_dump(mode="json", exclude_defaults=True), indent=1) + "\n"


def read_catalog(folder: Path) -> Catalog:
    path = folder / NAME
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError:
        return Catalog(format=1)
    except ValueError as error:
        raise InputError(
            f"{data.shown(path)}: not valid JSON ({error}).", "Restore it from a copy."
        ) from None
    return Catalog.from_document(yamlfile.Document(path, value))
