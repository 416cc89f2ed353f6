"""A stand-in for Frontier: a real Slurm, Lmod and Apptainer 1.3.6, with modules in OLCF's shape.

    with running_frontier(folder) as frontier:
        status, log = frontier.run(script, cwd)  # or add `frontier.env` to kiln's, and --submit

It is shaped from these, and says below where they leave something open:
- [D] olcf/olcf-user-docs: software/containers_on_frontier.rst at 02a2c25fcce6, and
  systems/frontier_user_guide.rst at 000387a901a5.
- [E] olcf/olcf_containers_examples, under frontier/: gpu_aware_mpi_example/submit642.sbatch at
  72e47e2a8365, and pytorch/olcfbaseimage/submit.sbatch at 417f3f7e529b.
- [T] OLCF's container tutorial of 26 March 2026, on the `apptainer` wrapper.
- [R] Users' reports of what `rccl-net-plugin/1.0` and `apptainer-enable-mpi` set.

How it differs:
- The site's files are under /srv, which only the nodes see, and which no container gets unasked.
- Cray MPICH is conda-forge's MPICH under another name, and learns its rank through PMI-2.
- The plugin, libfabric and libcxi are empty libraries that need one another. Nothing is sent
  through them, and the plugin does not need HIP, as the real one does.
- hwloc tells Slurm of 64 cores that this host lacks. Slurm chooses and checks each task's cores
  as ever, but the kernel is not told: they are noted in the task's `CORES_FILE`, and read back.
- The GPUs are only names.

LUMI-G has the same nodes, so its partitions and its one module are here too.
"""

import os
import re
import subprocess
import time
from contextlib import contextmanager

from support.needs import conda_program, lmod, need_program
from support.slurm import Machine, running_slurm

CRAY, TOOLS = "/srv/opt/cray", "/srv/sw/frontier/olcf-container-tools"
PLUGINS = "/srv/sw/frontier/rccl-plugins/aws-ofi-nccl/1.19.2/rocm"
FABRIC = f"{CRAY}/libfabric/2.3.1/lib64"
CORES_FILE = "/srv/cores/{pid}"
MPICH = {"24.11": "8.1.31", "25.03": "8.1.32", "25.09": "9.0.1", "26.03": "9.1.0"}  # by cpe [D]
ROCM = ("6.2.4", "6.3.1", "6.4.2", "7.0.2", "7.1.1", "7.2.0")
# Of each GPU, the first of the 8 cores that share its L3 cache. The system keeps that one [D].
NEAREST = (48, 56, 16, 24, 0, 8, 32, 40)

_LOGIN = {  # what /etc/profile sets
    "BASH_ENV": "/srv/lmod/lmod/lmod/init/bash",
    "MODULEPATH": "/srv/modules",
    "LMOD_SYSTEM_DEFAULT_MODULES": "libfabric:cray-mpich",
    "LMOD_MODULERCFILE": f"{CRAY}/pe/cpe/24.11/modulerc.lua",
    "LMOD_IGNORE_CACHE": "1",
}
_KEPT = ",".join(f"{2 * core},{2 * core + 1}" for core in sorted(NEAREST))
_SETTINGS = f"""
TaskPlugin=task/affinity
MpiDefault=pmi2
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
NodeName=DEFAULT Sockets=8 CoresPerSocket=8 ThreadsPerCore=2 CpuSpecList={_KEPT} \
RealMemory=512000 Gres=gpu:8 Features=nvme"""
_PARTITIONS = """
PartitionName=batch Nodes=ALL Default=YES MaxTime=120 OverSubscribe=EXCLUSIVE
PartitionName=standard-g Nodes=ALL MaxTime=120 OverSubscribe=EXCLUSIVE
PartitionName=small-g Nodes=ALL MaxTime=120"""
# Linux numbers the first threads of all cores, and then the second ones.
_THREADS = ",".join(f"{core},{core + 64}" for core in range(64))
_BEFORE_SLURMD = f"""
mount --bind site /srv && mount --bind "$(readlink lmod)" /srv/lmod || exit
mount --bind site/profile.d /etc/profile.d || exit
export HWLOC_SYNTHETIC='package:8 core:8 pu:2(indexes={_THREADS})'
export LD_PRELOAD=/srv/note_cores.so
"""
_NOTE_CORES = r"""
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <unistd.h>
static FILE *note(pid_t pid, const char *mode) {
  char name[64];
  snprintf(name, sizeof name, "/srv/cores/%d", pid ? pid : getpid());
  return fopen(name, mode);
}
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cores) {
  FILE *file = note(pid, "r");
  size_t core;
  CPU_ZERO_S(size, cores);
  for (core = 0; !file && core < 128; core++) CPU_SET_S(core, size, cores);
  while (file && fscanf(file, "%zu", &core) == 1) CPU_SET_S(core, size, cores);
  return file ? fclose(file) : 0;
}
int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *cores) {
  FILE *file = note(pid, "w");
  if (!file) return -1;
  for (size_t core = 0; core < 8 * size; core++)
    if (CPU_ISSET_S(core, size, cores)) fprintf(file, "%zu ", core);
  return fclose(file);
}
"""
# [T] gives the rule, and the first of these names. The other two follow from it.
_WRAPPER = """#!/bin/bash
append() {{ [ -z "$3" ] || export "$1=${{!1:+${{!1}}$2}}$3"; }}
append APPTAINERENV_LD_LIBRARY_PATH : "$APPTAINER_WRAPPER_LD_LIBRARY_PATH"
append APPTAINER_BINDPATH , "$APPTAINER_WRAPPER_BINDPATH"
append APPTAINER_CONTAINLIBS , "$APPTAINER_WRAPPER_CONTAINLIBS"
PATH=$PATH:{real.parent} exec {real} "$@"
"""


def _mpich_folder(version):
    return f"{CRAY}/pe/mpich/{version}/ofi/cray"


def _modules():
    """Where the sources are silent, each gives the least that OLCF's examples can work with."""
    modules = {
        "libfabric/2.3.1": f'prepend_path("LD_LIBRARY_PATH", "{FABRIC}")',
        "rccl-net-plugin/1.0": f"""
            prereq("rocm")
            local root = "{PLUGINS}/" .. (os.getenv("ROCM_PATH") or ""):gsub(".*-", "")
            setenv("OLCF_OFI_NCCL_ROOT", root)
            prepend_path("LD_LIBRARY_PATH", root .. "/lib")
            setenv("FI_CXI_RDZV_PROTO", "alt_read")
            setenv("FI_MR_CACHE_MONITOR", "kdreg2")
            setenv("NCCL_CROSS_NIC", "1")
            setenv("NCCL_NET_GDR_LEVEL", "PHB")
            setenv("NCCL_SOCKET_IFNAME", "hsn0,hsn1,hsn2,hsn3")""",
        "olcf-container-tools/1": f"""
            prepend_path("MODULEPATH", "{TOOLS}/modules")
            prepend_path("PATH", "{TOOLS}/apptainer-wrappers/bin/bash")""",
        "lumi-aif-singularity-bindings/1": 'setenv("SLURM_MPI_TYPE", "pmi2")',
    }
    for version in ROCM:
        modules[f"rocm/{version}"] = f"""
            setenv("ROCM_PATH", "/srv/opt/rocm-{version}")
            prepend_path("LD_LIBRARY_PATH", "/srv/opt/rocm-{version}/lib")"""
    for cpe, version in MPICH.items():
        modules[f"cpe/{cpe}"] = f"""
            setenv("LMOD_MODULERCFILE", "{CRAY}/pe/cpe/{cpe}/modulerc.lua")
            if mode() == "load" and isloaded("cray-mpich") then load("cray-mpich/{version}") end"""
        for name, lib in (("cray-mpich", "lib"), ("cray-mpich-abi", "lib-abi-mpich")):
            modules[f"{name}/{version}"] = f"""
                family("mpi")
                setenv("CRAY_MPICH_DIR", "{_mpich_folder(version)}")
                prepend_path("CRAY_LD_LIBRARY_PATH", "{_mpich_folder(version)}/{lib}")"""
    return {f"/srv/modules/{name}.lua": text for name, text in modules.items()} | {
        f"{TOOLS}/modules/apptainer-enable-mpi/1.lua": f"""
            setenv("APPTAINER_WRAPPER_BINDPATH", "{CRAY}")
            setenv("APPTAINER_WRAPPER_CONTAINLIBS", "/srv/usr/lib64/libcxi.so.1")
            setenv("APPTAINER_WRAPPER_LD_LIBRARY_PATH",
                   (os.getenv("CRAY_MPICH_DIR") or "") .. "/lib-abi-mpich:{FABRIC}")"""
    }


def _defaults(cpe):
    names = ("cray-mpich", "cray-mpich-abi")
    return "".join(f'module_version("{name}/{MPICH[cpe]}", "default")\n' for name in names)


class Site:
    """The files that the nodes see under /srv."""

    def __init__(self, folder):
        self.folder = folder

    def path(self, name):
        path = self.folder / name.removeprefix("/srv/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, text):
        self.path(name).write_text(text)
        self.path(name).chmod(0o755)

    def library(self, name, *needs, source="", search=FABRIC):
        """With a RUNPATH, as SUSE's linker writes, so that Python's own RPATH does not help it."""
        path = self.path(name)
        options = f"-Wl,-soname,{path.name},--enable-new-dtags,-rpath,{search},--no-as-needed"
        command = [need_program("gcc"), "-shared", "-fPIC", options, "-o", path, *needs, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        return path


def _install(site):
    for name, text in _modules().items():
        site.write(name, text)
    for name in ("cores", "lmod"):
        site.path(name).mkdir()
    real = conda_program("apptainer=1.3.6", "apptainer")
    site.write(f"{TOOLS}/apptainer-wrappers/bin/bash/apptainer", _WRAPPER.format(real=real))
    # Users run Apptainer itself in their login shell, with no module [D].
    site.write("/srv/usr/bin/apptainer", f'#!/bin/sh\nPATH=$PATH:{real.parent} exec {real} "$@"\n')
    site.write("/srv/bin/hostname", "#!/bin/sh\necho 127.0.0.1 127.0.0.2\n")
    login = "".join(f"export {name}={value}\n" for name, value in _LOGIN.items())
    site.write("/srv/profile.d/site.sh", f'{login}PATH=/srv/bin:$PATH\n. "$BASH_ENV"\n')
    site.library("/srv/note_cores.so", source=_NOTE_CORES)

    mpich = (conda_program("mpich=4.1", "mpiexec").parents[1] / "lib/libmpi.so.12").read_bytes()
    mpi = site.path(f"{CRAY}/libmpi")
    mpi.write_bytes(mpich.replace(b"MPICH Version:", b"CRAY MPICH ver"))
    for cpe, version in MPICH.items():
        site.write(f"{CRAY}/pe/cpe/{cpe}/modulerc.lua", _defaults(cpe))
        for name in ("lib/libmpi_cray.so.12", "lib-abi-mpich/libmpi.so.12"):
            site.path(f"{_mpich_folder(version)}/{name}").hardlink_to(mpi)

    fabric = site.library(f"{FABRIC}/libfabric.so.1", site.library("/srv/usr/lib64/libcxi.so.1"))
    # The host has libhwloc, but nothing says that the modules bind it in [E].
    plugin = site.library("/srv/librccl-net.so", fabric, site.library("usr/lib64/libhwloc.so.15"))
    for version in ROCM:
        site.path(f"{PLUGINS}/{version}/lib/librccl-net.so").hardlink_to(plugin)


class Frontier:
    def __init__(self, cluster, site):
        self.cluster, self.site = cluster, site
        self.env = {
            **cluster.env,
            **_LOGIN,
            "PATH": f"/srv/bin:{cluster.env['PATH']}:{site.path('usr/bin')}",
            "SBATCH_THREADS_PER_CORE": "1",  # the default at both sites
            "SALLOC_THREADS_PER_CORE": "1",
            # Unlike Cray's, this MPICH would stop sending while a rank is in torch.
            "MPIR_CVAR_CH4_OFI_ENABLE_DATA_AUTO_PROGRESS": "1",
        }

    def run(self, script, cwd, **env):
        """Give the script's text to sbatch, wait, and return the job's status and its log."""
        done = subprocess.run(
            ["sbatch", "--parsable"],
            input=script,
            cwd=cwd,
            env=os.environ | self.env | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        job = done.stdout.strip()
        while self.cluster.ask("squeue", "-hj", job):  # sooner than `sbatch --wait` would notice
            time.sleep(0.3)
        ended = re.search(
            r" ExitCode=(\d+):(\d+)", self.cluster.ask("scontrol", "show", "job", job)
        )
        return int(ended[1]) or int(ended[2]), (cwd / f"slurm-{job}.out").read_text()


@contextmanager
def running_frontier(folder):
    site = Site(folder / "site")
    _install(site)
    (folder / "lmod").symlink_to(lmod())
    gpus = tuple(f"Cores={first}-{first + 7}" for first in NEAREST)
    with running_slurm(folder, Machine(_SETTINGS, _PARTITIONS, gpus, _BEFORE_SLURMD)) as cluster:
        yield Frontier(cluster, site)
