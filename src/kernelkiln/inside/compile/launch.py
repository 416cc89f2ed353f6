"""Stands in front of every compiler: records each call, refuses wrong flags, and adds ccache.

It runs once for each file, so it imports little and stands alone.
"""

import hashlib
import json
import os
import re
import sys
import time

_WORK = "/kiln/work"
_SOURCE = f"{_WORK}/source/"
_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")


def wrong_flag(flags: str, wavefront: int) -> str | None:
    """Neither of these fails a build; both fail hours later, on the cluster."""
    if native := re.search(r"-m(arch|cpu|tune)=native", flags):
        return f"{native[0]} would tie the wheel to this host's CPU."
    for size in re.findall(r"-D\w*WAVEFRONT_SIZE=(\d+)", flags):
        if int(size) != wavefront:
            return f"the build defines a wavefront of {size}, but the target has {wavefront}."
    return None


def family(compiler: str, source: str) -> str:
    """Files that should take about as long: one folder's, or those generated from one template."""
    folder, name = os.path.split(source)
    stem = re.match(r"\D*(?=\d)", name)
    return f"{os.path.basename(compiler)}:{folder}/{stem[0] if stem else ''}"


def _first_of_family(name: str) -> bool:
    try:
        os.mkdir(f"/tmp/family-{hashlib.sha256(name.encode()).hexdigest()}")
    except FileExistsError:
        return False
    return True


def _record(**entry: object) -> None:
    with open(f"{_WORK}/commands.jsonl", "ab", buffering=0) as stream:
        stream.write(json.dumps(entry).encode() + b"\n")


def _command(compiler: str, arguments: list[str], source: str, output: str, cpu: str) -> list[str]:
    name = os.path.basename(compiler)
    if name == "hipcc":  # its default id for a file changes with any change of command line
        unit = hashlib.sha256(f"{source} {output}".encode()).hexdigest()[:16]
        return [compiler, *arguments, f"-cuid={unit}"]
    if name == "nvcc":
        return [compiler, *arguments]
    # Last, so that nothing overrides the baseline. Debug data would only be stripped again.
    return [compiler, *arguments, f"-march={cpu}", "-g0"]


def _compile(command: list[str], source: str, kind: str) -> int:
    stats = f"/tmp/ccache-{os.getpid()}-{time.monotonic_ns()}"
    env = {**os.environ, "CCACHE_STATSLOG": stats}
    if command[0].endswith("hipcc"):
        env["CCACHE_COMPILERTYPE"] = "clang"
    _, status, usage = os.wait4(os.posix_spawnp("ccache", ["ccache", *command], env), 0)
    code = os.waitstatus_to_exitcode(status)
    if code in (-9, 137):
        print(f"kiln: error: {source}: the compiler was killed; try fewer --jobs.", file=sys.stderr)
    cached = False
    if os.path.exists(stats):
        with open(stats) as stream:
            cached = "_cache_hit" in stream.read()
    _record(
        source=source,
        family=kind,
        command=command,
        state="failed" if code else "cached" if cached else "compiled",
        cpu_seconds=round(usage.ru_utime + usage.ru_stime, 2),
        peak_bytes=usage.ru_maxrss * 1024,
    )
    return code


def main(compiler: str, flags: str, *given: str) -> int:
    settings = json.loads(os.environ["KILN_LAUNCH"])
    os.environ["KILN_NESTED"] = "1"  # nvcc calls gcc in its turn
    arguments = list(given)
    output = os.path.abspath(given[given.index("-o") + 1]) if "-o" in given[:-1] else ""
    sources = [os.path.abspath(word) for word in given if word.endswith(_SUFFIXES)]
    if output:
        arguments = json.loads(flags) + arguments
    # Version queries, and the probes of build scripts in temporary folders, pass straight on.
    if not output.startswith(_SOURCE):
        os.execv(compiler, [compiler, *arguments])
    if wrong := wrong_flag(" ".join(given), settings["wavefront"]):
        print(f"kiln: error: {wrong}\n  Correct it with an edit in the recipe.", file=sys.stderr)
        return 1
    source = sources[0].removeprefix(_SOURCE) if sources else ""
    kind = family(compiler, source)
    if settings["trial"] and not (source and _first_of_family(kind)):
        open(output, "wb").close()
        if source:
            _record(source=source, family=kind, state="skipped")
        return 0
    if not source:
        os.execv(compiler, [compiler, *arguments])
    return _compile(_command(compiler, arguments, source, output, settings["cpu"]), source, kind)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
