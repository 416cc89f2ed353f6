"""Renders a root's Apptainer definition, and applies it as `apptainer build` would.

That command itself needs a fake root, which many sites forbid, and stamps the time into its work.
"""

import re
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path

from kernelkiln.common import data
from kernelkiln.common.errors import InputError
from kernelkiln.common.files import write_json, write_text
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.containers.roots.unpack import PREFIX, site_packages
from kernelkiln.inputs.lock.needs import Side

METADATA = ".singularity.d"
_FIND_BOUND_LIBRARIES = f"""#!/bin/sh
export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}/{METADATA}/libs"
"""
_SECTIONS = ("environment", "runscript", "labels", "help")


def render_definition(cell: Cell, side: Side, env: Mapping[str, str] | None = None) -> str:
    values = {
        "id": cell.id,
        "vendor": cell.vendor,
        "toolkit": cell.toolkit.version,
        "target": cell.target,
        "has_torch": cell.has_torch,
        "components": [component.name for component in cell.components],
        "prefix": PREFIX,
        "site_packages": site_packages(cell.python),
        "env": {name: shlex.quote(value) for name, value in (env or {}).items()},
    }
    name = f"images/{side}.def.j2"
    text = data.render_file(name, values)
    for section in _sections(text).keys() - set(_SECTIONS):
        raise InputError(
            f"{data.shown(data.find(name))}: %{section}: kiln does not run this section.",
            f"Use only %{', %'.join(_SECTIONS)}; add software with `packages:` in the matrix.",
        )
    return text


def _sections(text: str) -> dict[str, str]:
    pieces = re.split(r"^%(\w+).*\n", text, flags=re.MULTILINE)
    bodies = (textwrap.dedent(body).strip() + "\n" for body in pieces[2::2])
    return dict(zip(pieces[1::2], bodies, strict=True))


def apply_definition(text: str, root: Path, env: Mapping[str, str] | None = None) -> None:
    """`env` is no part of the definition, where a line of a value could begin a section."""
    sections, folder = _sections(text), root / METADATA
    exports = "".join(
        f"export {name}={shlex.quote(value)}\n" for name, value in (env or {}).items()
    )
    sections["environment"] = sections.get("environment", "") + exports
    (folder / "libs").mkdir(parents=True, exist_ok=True)  # where --nv and --rocm bind theirs
    write_text(folder / "Singularity", text)
    for section, name in (("environment", "env/90-environment.sh"), ("runscript", "runscript")):
        write_text(folder / name, "#!/bin/sh\n" + sections.get(section, ""), executable=True)
    # Apptainer applies --env and APPTAINERENV_ variables only after a file of this name.
    write_text(folder / "env/99-base.sh", _FIND_BOUND_LIBRARIES, executable=True)
    write_text(folder / "runscript.help", sections.get("help", ""))
    pairs = (line.partition(" ") for line in sections.get("labels", "").splitlines() if line)
    write_json(folder / "labels.json", {name: value.strip() for name, _, value in pairs})


def render_containerfile() -> str:
    return data.render_file("images/Containerfile.j2", {"metadata": f"/{METADATA}"})
