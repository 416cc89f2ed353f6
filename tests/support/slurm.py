"""A real Slurm with two nodes on this host, in a network namespace that has only loopback."""

import os
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from support.needs import lacking, need_program
from support.project import wait_for

CLIENTS = ("sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "salloc")
# A job that is queued again waits for cred_expire, which is two minutes by default.
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=5
GresTypes=gpu
{settings}
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001
NodeName=node2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002
{partitions}
"""
# When the first process of a PID namespace ends, so do all the others.
START = """
ip link set lo up && hostname localhost || exit
ip address add 127.0.0.2/8 dev lo  # with only 127.0.0.1, glibc tells Slurm that IPv4 is off
munged --foreground --force --socket=munge.socket --key-file=munge.key --pid-file=munge.pid \
  --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
{before_slurmd}
slurmd -D -N node1 & slurmd -D -N node2 &
wait
"""


@dataclass(frozen=True)
class Machine:
    """What the cluster's two nodes claim to be."""

    settings: str = """
TaskPlugin=task/none
MpiDefault=none
SelectTypeParameters=CR_CPU
NodeName=DEFAULT CPUs=56 RealMemory=16000 Gres=gpu:8 Features=nvme"""
    partitions: str = "PartitionName=batch Nodes=ALL Default=YES MaxTime=60 State=UP"
    gpus: tuple[str, ...] = ("",) * 8  # the rest of each one's line in gres.conf
    before_slurmd: str = ""  # shell, in the nodes' own mount namespace


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
        }

    def ask(self, *command, **options):
        env = os.environ | self.env
        return subprocess.run(command, env=env, capture_output=True, text=True, **options).stdout

    def warn_of_the_end(self):
        """As Slurm itself would, some minutes later."""
        self.ask("scancel", "--batch", "--signal=USR1", *self.ask("squeue", "-ho", "%i").split())

    def wait_until_idle(self, seconds=300):
        wait_for(lambda: not self.ask("squeue", "-h"), "the queue to empty", seconds)


def _configure(folder, machine):
    for name in ("bin", "state", "spool-node1", "spool-node2"):
        (folder / name).mkdir(parents=True)
    (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, **vars(machine)))
    # Slurm counts a GPU only if it has a file.
    with (folder / "gres.conf").open("w") as gres:
        for number, more in enumerate(machine.gpus):
            (folder / f"gpu{number}").symlink_to("/dev/null")
            print(f"Name=gpu File={folder}/gpu{number} {more}", file=gres)
    (folder / "munge.key").write_bytes(os.urandom(64))
    (folder / "munge.key").chmod(0o600)


@contextmanager
def running_slurm(folder, machine=None):
    machine = machine or Machine()
    programs = {name: need_program(name) for name in (*CLIENTS, "slurmctld", "slurmd", "munged")}
    if os.geteuid() != 0:
        lacking("root, to run Slurm")
    need_program("ip")
    _configure(folder, machine)
    cluster = Cluster(folder)
    isolated = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    with (folder / "start.log").open("w") as log:
        first = subprocess.Popen(
            [*isolated, "sh", "-c", START.format(**vars(machine))],
            cwd=folder,
            env={**os.environ, "SLURM_CONF": cluster.env["SLURM_CONF"]},
            stdout=log,
            stderr=log,
        )
    try:
        wait_for((folder / "munge.socket").exists, "munge", 30)
        network = os.readlink(f"/proc/{first.pid}/ns/net")
        for name in CLIENTS:
            (folder / "bin" / name).write_text(
                "#!/bin/sh\n"
                f'[ "$(readlink /proc/self/ns/net)" = "{network}" ] && exec {programs[name]} "$@"\n'
                f'exec nsenter --target {first.pid} --net --uts {programs[name]} "$@"\n'
            )
            (folder / "bin" / name).chmod(0o755)
        wait_for(
            lambda: cluster.ask("sinfo", "-hp", "batch", "-o", "%D %t") == "2 idle\n",
            "two idle nodes",
            60,
        )
        yield cluster
    finally:
        first.send_signal(signal.SIGKILL)
        first.wait()
