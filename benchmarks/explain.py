"""Times `kiln explain` on a 1 GB training log that fails at its end, and on a tenth of it."""

import random

from _common import measured, parser, report

from kernelkiln.common.cache import Cache

LINES = (
    "{0}: [rank{0}]: step {1} | lm loss: {2:.4f} | grad norm: {3:.3f} | tokens/s: {4}\n",
    "{0}: node{0}:{1}:{4} [0] NCCL INFO AllReduce: opCount {1:x} count {4} datatype 9 op 0\n",
    "{0}: \x1b[33m[WARNING]\x1b[0m {1} pytorch allocator cache flushes since last step\n",
)


def write_log(path, size):
    draw = random.Random(0)
    block = "".join(
        draw.choice(LINES).format(step % 512, step, draw.random(), draw.random(), step * 7)
        for step in range(100_000)
    )
    with path.open("w") as log:
        while log.tell() < size:
            log.write(block)
        log.write("7: torch.OutOfMemoryError: HIP out of memory.\n")


options, cache, runs = parser(__doc__).parse_args(), Cache.from_environment(), []
with cache.in_use(), cache.scratch("benchmark") as folder:
    for size in (1e8, 1e9):
        write_log(log := folder / "job.log", size)
        seconds, peak = measured("kernelkiln", "explain", log)
        runs.append({"bytes": log.stat().st_size, "seconds": round(seconds, 1), "peak_bytes": peak})
small, large = runs
# Near 1 if memory does not grow with the log.
ratio = round(large["peak_bytes"] / small["peak_bytes"], 2)
report(options, large | {"ratio": ratio, "smaller": small})
