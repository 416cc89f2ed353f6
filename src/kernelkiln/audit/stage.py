"""The audit as a stage: our own wheels must also agree with their recipes and compile records."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kernelkiln.audit.wheel import Report, audit_wheel
from kernelkiln.common import console, data
from kernelkiln.common.files import key_of, write_json
from kernelkiln.engines.workshop import Workshop
from kernelkiln.inside.compile.flags import is_device_compiler, wrong_flag
from kernelkiln.recipes.conditions import Facts
from kernelkiln.rootfs.unpack import site_packages
from kernelkiln.wheels.builder import builder_root
from kernelkiln.wheels.commands import CommandLog
from kernelkiln.wheels.compile import Wheel

_IN_THE_MANIFEST = ("targets", "ptx", "wavefronts", "cxx_abi", "glibc", "libstdcxx")


def audit_level(shop: Workshop, wheels: Sequence[Wheel]) -> dict[str, Any]:
    """The manifest's evidence. The whole reports go to the logs."""
    reports = {wheel.source.component.name: _report(shop, wheel) for wheel in wheels}
    log = shop.logs / "audit.json"
    write_json(log, reports)
    found = {name: {k: report[k] for k in _IN_THE_MANIFEST} for name, report in reports.items()}
    problems = [f"\n  {name}: {p}" for name, report in reports.items() for p in report["problems"]]
    if not problems:
        return {"status": "passed", "wheels": found}
    reason = "The audit failed:" + "".join(problems)
    return {"status": "failed", "reason": reason, "log": data.shown(log), "wheels": found}


def _report(shop: Workshop, wheel: Wheel) -> Report:
    cell, rule, component = shop.cell, wheel.source.rule, wheel.source.component

    def make(folder: Path) -> None:
        calls = CommandLog(wheel.folder / f"{component.name}.commands.jsonl").refresh().entries
        torch = (
            builder_root(shop) / site_packages(cell.python)[1:] if component.recipe.torch else None
        )
        with console.step(f"audit: {component.name}"):
            report = audit_wheel(
                wheel.path,
                cell.targets,
                torch,
                needs_modules=not rule.pure_python,
                needs_gpu_code=any(is_device_compiler(call["command"][0]) for call in calls),
            )
        present = {module["name"] for module in report["modules"]}
        report["problems"] += [f"it lacks {name}" for name in rule.modules if name not in present]
        report["problems"] += flag_problems(calls, cell.facts())
        write_json(folder / "report.json", report | {"ok": not report["problems"]})

    key = key_of(wheel.folder.name, wheel.record["sha256"], data.code_key("audit"))
    return dict(json.loads((shop.cache.entry("audits", key, make) / "report.json").read_text()))


def flag_problems(calls: Sequence[dict[str, Any]], facts: Facts) -> Iterator[str]:
    for call in calls:
        compiler, *flags = call["command"]
        if wrong := wrong_flag(" ".join(flags), min(facts.wavefronts)):
            yield f"{call['source']}: {wrong}"
        baseline = [flag for flag in flags if flag.startswith("-march=")][-1:]
        if not is_device_compiler(compiler) and baseline != [f"-march={facts.cpu}"]:
            yield f"{call['source']} was not compiled for {facts.cpu}"
