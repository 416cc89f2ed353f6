"""Stands in front of every compiler. In a survey it only notes the call; else it compiles."""

import json
import os
import re
import sys

from . import flags, groups, objects
from .objects import SOURCE

SURVEY = "/tmp/survey.jsonl"
OUTPUTS = "/tmp/outputs.jsonl"
_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")


def family(compiler: str, source: str) -> str:
    """Files that should take about as long: one folder's, or those generated from one template."""
    folder, name = os.path.split(source)
    stem = re.match(r"\D*(?=\d)", name)
    return f"{os.path.basename(compiler)}:{folder}/{stem[0] if stem else ''}"


def main(compiler: str, own_flags: str, *given: str) -> int:
    settings = json.loads(os.environ["KILN_LAUNCH"])
    surveying = os.environ.pop("KILN_SURVEY", None)
    os.environ["KILN_NESTED"] = "1"  # nvcc calls gcc in its turn
    output = os.path.abspath(given[given.index("-o") + 1]) if "-o" in given[:-1] else ""
    command = [compiler, *(json.loads(own_flags) if output else []), *given]
    if output and "-c" not in given:
        objects.append(OUTPUTS, {"output": output})
    # Version queries, and the probes of build scripts in temporary folders, pass straight on.
    if not output.startswith(SOURCE):
        os.execv(compiler, command)
    if wrong := flags.wrong_flag(" ".join(given), settings["wavefront"]):
        print(f"kiln: error: {wrong}\n  Correct it with an edit in the recipe.", file=sys.stderr)
        return 1
    sources = [os.path.abspath(word) for word in given if word.endswith(_SUFFIXES)]
    unit: objects.Unit = {}
    if sources:
        source = sources[0].removeprefix(SOURCE)
        unit = {
            "source": source,
            "family": family(compiler, source),
            "output": output,
            "command": flags.final_command(command, source, output, settings),
            "cwd": os.getcwd(),
            "env": dict(os.environ),
        }
    if surveying:
        open(output, "wb").close()
        linked = [os.path.abspath(word) for word in given if word.endswith(".o")]
        objects.append(SURVEY, unit if unit and "-c" in given else {"linked": linked})
        return 0
    if not unit:
        os.execv(compiler, command)
    with groups.announced(unit) as work:
        if not work:
            return 0
        outcome = objects.make(work)
    if not (outcome.state in objects.FOUND and objects.is_recorded(work)):
        objects.record(work, outcome)
    return outcome.status
