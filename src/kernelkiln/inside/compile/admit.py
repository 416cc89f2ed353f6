"""ccache runs this around a compiler, so only on a miss: it waits for a slot, and measures."""

import os
import sys

from .slots import Slots


def main(*command: str) -> int:
    call = os.environ["KILN_CALL"]
    if call == "look":
        return 1
    with Slots().taken(float(os.environ["KILN_MEMORY_GB"])):
        _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"kiln-cost {call} {seconds:.2f} {usage.ru_maxrss * 1024}", file=sys.stderr)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code
