"""ccache runs this around a compiler, so only on a miss: it waits for a slot, and measures."""

import os
import sys

from .slots import Slots

HUGE_PAGES = "/kiln/work/huge_pages.so"
# These put each kind of allocator's heap in huge pages and keep it there: faster, but larger.
_FASTER = {
    "LD_PRELOAD": HUGE_PAGES,
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_CONF": "dirty_decay_ms:-1",
}
_GROWTH = 1.3


def main(*command: str) -> int:
    call = os.environ["KILN_CALL"]
    if call == "look":
        return 1
    slots, need = Slots(), float(os.environ["KILN_MEMORY_GB"])
    if need * _GROWTH <= slots.free_share_gb():
        need *= _GROWTH
        os.environ.update(_FASTER)
    with slots.taken(need):
        _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"kiln-cost {call} {seconds:.2f} {usage.ru_maxrss * 1024}", file=sys.stderr)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code
