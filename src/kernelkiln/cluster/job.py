"""Writes the script that starts one rank for each GPU in an image."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelkiln.cluster import slurm
from kernelkiln.cluster.sites import Node, Queue, Rule, Site, load_site
from kernelkiln.cluster.suitability import check_image, checked_minutes, facts_of
from kernelkiln.common import console, data
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError
from kernelkiln.common.files import expanded
from kernelkiln.engines.apptainer import Apptainer
from kernelkiln.engines.toolbox import Toolbox
from kernelkiln.lock.locking import default_tools
from kernelkiln.matrix.compatibility import Compatibility
from kernelkiln.matrix.stacks import load_stack
from kernelkiln.recipes.conditions import in_range
from kernelkiln.store.store import Store

FABRIC_RESULT = "fabric.json"
_LAUNCHERS = ("deepspeed", "torchrun", "srun", "mpirun", "mpiexec", "deepy.py")
_OWN_OPTIONS = {"-t": "--time", "-N": "--nodes", "-p": "--partition"}
_OWN_OPTIONS |= {option: option for option in _OWN_OPTIONS.values()}


@dataclass(frozen=True, kw_only=True)
class Request:
    site: str
    image: Path
    words: Sequence[str] = ()
    nodes: int = 1
    gpus_per_node: int | None = None
    account: str | None = None
    partition: str | None = None
    time: str | None = None
    sbatch: Sequence[str] = ()
    bind: Sequence[str] = ()
    code: Sequence[Path] = ()
    all_gpus: bool = False
    stage_image: bool = False
    fabric: bool = False


@dataclass(frozen=True, kw_only=True)
class Job:
    script: str
    site: Site
    lacks_account: bool


def quote(word: str | Path) -> str:
    """On one line, since sbatch refuses a script with a carriage return in it."""
    if str(word).isprintable() and str(word).isascii():
        return shlex.quote(str(word))
    plain = (
        byte if 32 <= byte < 127 and byte not in b"'\\" else None for byte in os.fsencode(word)
    )
    pairs = zip(plain, os.fsencode(word), strict=True)
    return "$'" + "".join(chr(kept) if kept else f"\\x{byte:02x}" for kept, byte in pairs) + "'"


def write_job(request: Request) -> Job:
    site, file = load_site(request.site)
    _check_request(request, site)
    name, queue, node = _queue(request, site)
    asked = slurm.parse_minutes(request.time) if request.time else 10 if request.fabric else None
    minutes = checked_minutes(name, queue, request.nodes, asked)
    image = expanded(request.image).absolute()
    facts, gpus = facts_of(image), _gpus(request, site, node)
    check_image(image, facts, site, node)
    toolkit = facts.toolkit or site.accepts.usual_toolkit or ""
    if site.accepts.toolkit and toolkit and not in_range(toolkit, site.accepts.toolkit):
        console.warn(f"by its name, the image does not suit the site ({site.accepts.toolkit}).")
        toolkit = site.accepts.usual_toolkit or ""
    truths = {
        "several_nodes": request.nodes > 1,
        "gpus": gpus > 0,
        "all_gpus": request.all_gpus or load_stack(facts.stack).settings.all_gpus,
        "staged": request.stage_image,
        "queue": name,
    }
    values: dict[str, Any] = {"nodes": request.nodes, "ranks_per_node": max(gpus, 1)}
    release = Compatibility().toolkits.get("rocm", toolkit).release if toolkit else ""
    known = values | {"toolkit": toolkit, "release": release}
    rules = [_filled(r, known, file) for r in site.rules if _applies(r, truths, toolkit)]
    options = {
        "job-name": "kiln-fabric" if request.fabric else "kiln",
        "account": request.account,
        "partition": name,
        "nodes": request.nodes,
        "ntasks-per-node": values["ranks_per_node"],
        "time": slurm.format_minutes(minutes),
    }
    sbatch = [f"--{key}={value}" for key, value in options.items() if value]
    sbatch += [*(option for rule in rules for option in rule["sbatch"]), *request.sbatch]
    own_tools, image = _own_apptainer(site, image, request.stage_image)
    code = [expanded(path).absolute() for path in request.code]
    words, binds = _command(
        request, site, node, [*map(_bindable, (Path.cwd(), *code)), *request.bind]
    )
    values |= {
        "title": site.title,
        "checked": site.checked,
        "slurm": site.scheduler == "slurm",
        "sbatch": sbatch if site.scheduler == "slurm" else [],
        "runtime": site.runtime,
        "own_tools": own_tools and quote(own_tools),
        "folder": quote(Path.cwd()),
        "image": quote(image),
        "command": " ".join(map(quote, words)),
        "binds": [quote(bind) for bind in dict.fromkeys(binds)],
        "code": code and quote(":".join(map(str, code))),
        "stage_to": site.stage_to if request.stage_image else "",
        "rules": rules,
    }
    lacks_account = site.needs_account and not (request.account or "SBATCH_ACCOUNT" in os.environ)
    script = data.render_file("sites/job.sh.j2", values)
    return Job(script=script, site=site, lacks_account=lacks_account)


def _check_request(request: Request, site: Site) -> None:
    if bool(request.words) == request.fabric:
        raise InputError(
            "`kiln job` takes either a command after `--`, or --fabric.",
            "Like: kiln job --site frontier --nodes 2 --image image.sif -- python train.py",
        )
    for name in ("account", "partition"):
        if not re.fullmatch(r"[\w.,@+-]*", getattr(request, name) or "", re.ASCII):
            raise InputError(f"--{name}: that is not a name.", "Use letters, digits, _, . and -.")
    for option in request.sbatch:
        if not (option.startswith("-") and option.isprintable()):
            raise InputError(
                "--sbatch: that is not an option.", "Write it like --sbatch=--qos=debug."
            )
        if own := _OWN_OPTIONS.get(option.partition("=")[0].split()[0]) or _OWN_OPTIONS.get(
            option[:2]
        ):
            raise InputError("--sbatch: kiln sets and checks that itself.", f"Give kiln {own}.")
    if site.scheduler == "none" and request.nodes > 1:
        raise InputError("--nodes: this site is one machine.", "Use --site slurm for more.")
    if request.stage_image and not site.stage_to:
        raise InputError("--stage-image: this site has no disks in its nodes.", "Leave it out.")
    for path in request.code:
        if not expanded(path).is_dir():
            raise InputError(f"--code: {path} is not a folder.", "Check the path.")
    if launcher := next((w for w in request.words[:2] if Path(w).name in _LAUNCHERS), None):
        console.warn(
            f"every rank will run {launcher}, which starts ranks of its own. Name the script."
        )
    if any((folder / ".deepspeed_env").exists() for folder in (Path.cwd(), Path.home())):
        console.warn(".deepspeed_env is not read. The ranks get the job's own environment.")


def _queue(request: Request, site: Site) -> tuple[str, Queue, Node]:
    """What the profile does not say, the cluster's own Slurm may."""
    name, queue = site.queue(request.partition)
    node = queue.node or site.node
    if site.scheduler == "slurm" and not site.queues and (found := slurm.partition_if_any(name)):
        minutes = int(min(found.minutes, 1e9))
        queue = Queue.model_construct(limits={found.nodes: minutes})
        name = found.name
        node = node if node.gpus is not None else node.model_copy(update={"gpus": found.gpus})
    return name, queue, node


def _gpus(request: Request, site: Site, node: Node) -> int:
    if request.gpus_per_node is not None:
        if node.gpus and request.gpus_per_node > node.gpus:
            raise InputError(f"--gpus-per-node: these nodes have {node.gpus}.", "Ask for fewer.")
        return request.gpus_per_node
    gpus = _gpus_here() if site.scheduler == "none" and node.gpus is None else node.gpus
    if not gpus:
        console.warn("no GPU is known here, so each node gets one rank. --gpus-per-node sets that.")
    return gpus or 0


def _gpus_here() -> int:
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if os.environ.get(name):
            return len(os.environ[name].split(","))
    agents = Path("/sys/class/kfd/kfd/topology/nodes").glob("*/gpu_id")  # a CPU's is 0
    amd = sum(os.access(file, os.R_OK) and file.read_text().strip() != "0" for file in agents)
    return amd or len(list(Path("/dev").glob("nvidia[0-9]*")))


def _applies(rule: Rule, truths: dict[str, Any], toolkit: str) -> bool:
    if rule.when.toolkit and not (toolkit and in_range(toolkit, rule.when.toolkit)):
        return False
    return all(getattr(rule.when, name) in (None, value) for name, value in truths.items())


def _filled(rule: Rule, values: dict[str, Any], file: Path) -> dict[str, Any]:
    def fill(text: str) -> str:
        # Jinja would take the shell's ${#name} for the start of a comment.
        return data.render(text.replace("{#", "{{ '{#' }}"), values, file).strip()

    lists = {name: [fill(word) for word in getattr(rule, name)] for name in ("sbatch", "srun")}
    return {"why": rule.why, "shell": fill(rule.shell), "rank": fill(rule.rank), **lists}


def _bindable(path: Path) -> str:
    if set(str(path)) & set(',:"'):
        raise InputError(
            f"{path} has a comma, colon or quote, which a container cannot bind.",
            "Rename that folder, or reach it through a link.",
        )
    return str(path)


def _command(
    request: Request, site: Site, node: Node, binds: list[str]
) -> tuple[Sequence[str], list[str]]:
    if not request.fabric:
        return request.words, binds
    words = ["env", "PYTHONPATH=/kiln/code", "python", "-B", "-m", "inside.fabric.rank"]
    words += [FABRIC_RESULT, *(["--fast-network"] if node.fast_network else [])]
    words += ["--no-mpi"] if site.scheduler == "none" else []  # nothing tells MPI its rank
    return words, [*binds, f"{_bindable(data.PACKAGE / 'inside')}:/kiln/code/inside:ro"]


def _own_apptainer(site: Site, image: Path, staged: bool) -> tuple[Path | None, Path]:
    """On a host with no runtime: kiln's own, and the image in a form that it can run."""
    if site.runtime or not image.exists() or any(map(shutil.which, ("apptainer", "singularity"))):
        return None, image
    store = Store(Cache.from_environment())
    toolbox = Toolbox(store, lambda: default_tools(store))
    with store.cache.in_use():
        return toolbox.bin, image if staged or image.is_dir() else Apptainer(toolbox).open_image(
            image
        )
