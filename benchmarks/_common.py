"""What every benchmark takes and gives."""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path


def parser(description):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--json", type=lambda name: Path(name).absolute(), metavar="FILE")
    return made


def report(options, result):
    print(json.dumps(result, indent=2))
    if options.json:
        options.json.write_text(json.dumps(result, indent=2) + "\n")


def measured(module, *arguments):
    """Seconds and peak bytes. The child tells its own peak, as `wait4` would count ours in."""
    code = (
        "import atexit, runpy, sys\n"
        "atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read()))\n"
        f"runpy.run_module({module!r}, run_name='__main__')"
    )
    start = time.perf_counter()
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, 1024 * int(re.search(r"VmHWM:\s*(\d+)", done.stderr)[1])
