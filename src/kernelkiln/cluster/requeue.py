"""A long run: a job that saves before its time ends, and queues itself again."""

from dataclasses import dataclass

from kernelkiln.cluster import slurm
from kernelkiln.cluster.request import JobRequest
from kernelkiln.cluster.sites import Site
from kernelkiln.common.errors import InputError

_USUAL_WARNING = 5 * 60
_LONGEST_WARNING = 65535  # seconds, in Slurm


@dataclass(frozen=True)
class Requeue:
    times: int
    signal: str
    seconds: int  # between the warning and the end

    @property
    def sbatch(self) -> list[str]:
        return [f"--signal=B:USR1@{self.seconds}", "--requeue", "--open-mode=append"]


def requeue_of(request: JobRequest, site: Site, minutes: int) -> Requeue | None:
    if not request.requeue:
        if request.warn_before or request.signal:
            raise InputError(
                "--warn-before and --signal are for a job that queues itself again.",
                "Add --requeue N, where N is how often it may.",
            )
        return None
    if site.scheduler != "slurm" or request.fabric:
        what = "the network test is short" if request.fabric else "this site has no queue"
        raise InputError(f"--requeue: {what}.", "Leave it out.")
    for option in request.sbatch:
        if option.startswith(("--signal", "--no-requeue")):
            raise InputError(f"--requeue does not go with --sbatch={option}.", "Leave that out.")
    if request.warn_before:
        seconds = 60 * slurm.parse_minutes(request.warn_before)
    else:
        seconds = min(_USUAL_WARNING, 30 * minutes)
    if seconds >= min(60 * minutes, _LONGEST_WARNING):
        raise InputError(
            f"--warn-before: that is too early for a job of {slurm.format_minutes(minutes)}.",
            "Give the time that your script needs to finish a step and save, like 5m.",
        )
    return Requeue(request.requeue, request.signal or "USR1", seconds)
