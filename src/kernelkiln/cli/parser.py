"""The command line's grammar."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from kernelkiln.pipeline import STAGES

Parser = argparse.ArgumentParser

_CELL = "an id such as 'rocm=6.3, target=gfx90a', or quickstart"
_REGISTRY = "like ghcr.io/owner/images, or a shared folder like /proj/images or ./images"
_SITE = "frontier, lumi, amd-hpcfund, slurm, local, or a profile's path"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


class _Commands:
    """Adds commands whose `run_NAME` functions are in one module of this package."""

    def __init__(self, parsers: "argparse._SubParsersAction[Parser]", module: str) -> None:
        self._parsers, self._module = parsers, module

    def __call__(self, name: str, text: str, cell: str = "", *, json: bool = True) -> Parser:
        """`cell` is "+" if the command needs one, and "*" if an image will do."""
        each = self._parsers.add_parser(name, help=text, description=text)
        each.set_defaults(module=self._module)
        if cell:
            each.add_argument("cell", metavar="CELL", nargs=cell, help=_CELL)
            _add_matrix(each)
        if cell == "*":
            each.add_argument("--image", type=Path, metavar="SIF", help="in place of a cell")
        if json:
            each.add_argument("--json", action="store_true", help="print one JSON document")
        return each


def _add_matrix(parser: Parser) -> None:
    parser.add_argument("--matrix", type=Path, metavar="PATH", help="use only this matrix")


def _add_engine(parser: Parser, *, compiles: bool = True) -> None:
    parser.add_argument(
        "--engine",
        choices=("docker", "apptainer"),
        help="default: Docker if its daemon answers, else Apptainer",
    )
    if compiles:
        parser.add_argument("--offline", action="store_true", help="use only the store")
        parser.add_argument(
            "--jobs", type=_positive, metavar="N", help="default: by cores and memory"
        )


def _add_kernels(parser: Parser) -> None:
    parser.add_argument(
        "--kernels",
        metavar="PLACE",
        help="trust the kernels in this wheelhouse or oras:// registry; default: KILN_KERNELS",
    )


def _cells(command: _Commands) -> None:
    _add_matrix(command("list", "show the cells and their state"))
    command("plan", "show what a build would do; needs no network, lock or engine", "+")
    lock = command("lock", "pin a cell's inputs, keeping the pins that still fit", "+")
    lock.add_argument("--update", action="store_true", help="move all pins forward")
    lock.add_argument(
        "--update-torch", action="store_true", help="move torch and the sources, not the compilers"
    )
    lock.add_argument(
        "--update-package",
        action="append",
        default=[],
        metavar="NAME",
        help="move one of the image's packages, and only what must move with it",
    )
    command("fetch", "download all that a cell's lock names", "+")


def _building(command: _Commands) -> None:
    build = command("build", "make a cell's wheels and image, and test them", "+")
    _add_engine(build)
    build.add_argument("--until", choices=STAGES, default=STAGES[-1], help="the last stage to run")
    build.add_argument(
        "--trial",
        action=argparse.BooleanOptionalAction,
        help="try sample files and an image first (default: before a long compile)",
    )
    trial = command("trial", "try a cell's build in small, before its long compile", "+")
    _add_engine(trial)
    trial.add_argument("--no-image", action="store_true", help="try only the compile")
    shard = command("shard", "compile one share of a cell's files into the compile cache", "+")
    _add_engine(shard)
    shard.add_argument("--index", type=int, required=True, metavar="I", help="from 0")
    shard.add_argument("--count", type=_positive, required=True, metavar="N")
    submit = command("submit", "build a cell on Slurm: an array of shards, then a link job", "+")
    submit.epilog = "Options after `--` go to sbatch."
    submit.add_argument("--shards", type=_positive, metavar="N", help="default: by the time limit")
    submit.add_argument("--time", help="of each job; default: 2h, or the partition's limit")
    submit.add_argument("--partition")
    submit.add_argument("--account")
    submit.add_argument("--cpus", type=_positive, metavar="N", help="default: whole nodes")
    submit.add_argument("--until", choices=STAGES[3:], default=STAGES[-1], help="the last stage")
    submit.add_argument("--wait", action="store_true", help="return when the link job has ended")
    submit.add_argument("--dry-run", action="store_true", help="fetch, but only print the jobs")
    for each in (build, trial, shard, submit):
        _add_kernels(each)


def _builds(command: _Commands) -> None:
    builds = command("builds", "list a cell's builds, or go back to one", "+")
    builds.add_argument("--use", metavar="BUILD", help="make this build the current one")
    inspect = command("inspect", "show what a build or an image holds", "*")
    inspect.add_argument("--build", metavar="BUILD", help="default: the cell's current one")
    diff = command("diff", "show how two builds or images differ")
    for name in "ab":
        diff.add_argument(name, metavar=name.upper(), help="a build's name, a SIF or a cell")
    _add_matrix(diff)


def _checking(command: _Commands) -> None:
    audit = command("audit", "check anyone's wheel without running it")
    audit.add_argument("wheel", type=Path, metavar="WHEEL")
    audit.add_argument("--target", action="append", default=[], help="a GPU that it must serve")
    audit.add_argument("--torch", type=Path, metavar="PATH", help="torch's wheel or folder")
    _add_engine(command("verify", "build a cell again from nothing, and compare the bytes", "+"))
    smoke = command("smoke", "test an image again, or the current environment", "*")
    _add_engine(smoke, compiles=False)
    smoke.add_argument("--here", action="store_true", help="test this Python, with no container")
    smoke.add_argument("--python", metavar="PATH", help="with --here: the Python to test")
    run = command("exec", "run a command in an image, or a shell", "*", json=False)
    run.usage = "kiln exec [CELL | --image SIF] [OPTION...] [-- COMMAND...]"
    _add_folders(run)


def _publishing(command: _Commands) -> None:
    publish = command("publish", "put tested cells in a wheelhouse, and their images in a registry")
    publish.add_argument("cells", metavar="CELL", nargs="*", help="default: all that are in dist/")
    _add_matrix(publish)
    publish.add_argument(
        "--wheelhouse",
        type=Path,
        metavar="DIR",
        help="default: wheelhouse, unless --registry is given",
    )
    publish.add_argument("--registry", metavar="REF", help=_REGISTRY)
    publish.add_argument("--url", help="the wheelhouse's public address, for the page's commands")
    publish.add_argument("--github-releases", metavar="OWNER/NAME", help="keep large wheels there")
    publish.add_argument(
        "--with-torch",
        action=argparse.BooleanOptionalAction,
        help="include the locked torch and triton (default: for nightlies)",
    )
    publish.add_argument(
        "--with-kernels", action="store_true", help="also the kernels' objects, for other builds"
    )
    publish.add_argument("--require-gpu", action="store_true", help="demand the `gpu` level too")
    publish.add_argument(
        "--keep-nightlies", type=_positive, metavar="N", help="prune all but each cell's newest N"
    )
    withdraw = command("withdraw", "take a bad build back from a wheelhouse and a registry", "+")
    withdraw.add_argument("--build", required=True, help="its name, as the front page has it")
    what = withdraw.add_mutually_exclusive_group(required=True)
    what.add_argument("--reason", metavar="TEXT", help="which installers will show")
    what.add_argument("--undo", action="store_true", help="take a withdrawal back")
    withdraw.add_argument(
        "--wheelhouse",
        type=Path,
        metavar="DIR",
        help="default: wheelhouse, unless --registry is given",
    )
    withdraw.add_argument("--registry", metavar="REF", help="default: the one the wheelhouse names")
    pull = command("pull", "download a published image, and check its hash", "+")
    pull.add_argument("--registry", metavar="REF", required=True, help=_REGISTRY)
    pull.add_argument("--tag", help="a fixed tag, in place of the cell's newest image")
    pull.add_argument(
        "--output", default=".", metavar="SIF", help="a file or folder; default: here"
    )
    pending = command("pending", "for CI: lock the cells that nox lists, and name the unpublished")
    pending.epilog = "Standard input is the output of `./nox --list --json`."
    pending.add_argument("--wheelhouse", type=Path, metavar="DIR", required=True)
    pending.add_argument("--cuda-runner", default="ubuntu-24.04", metavar="LABEL")
    pending.add_argument("--rocm-runner", default="kiln-rocm", metavar="LABEL")


def _add_folders(parser: Parser) -> None:
    for name, kind, what, text in (
        ("--bind", str, "SRC[:DST]", "a folder to show in the container, beside the working one"),
        ("--code", Path, "DIR", "a folder to bind and put on PYTHONPATH"),
    ):
        parser.add_argument(name, type=kind, metavar=what, help=text, action="append", default=[])


def _running(command: _Commands) -> None:
    check = command("check", "find the imports that would stop a script, without running it", "*")
    check.usage = "kiln check [CELL | --image SIF] SCRIPT [OPTION...]"
    check.add_argument("script", metavar="SCRIPT", help="a Python file, here or in the image")
    _add_folders(check)
    job = command("job", "print a script that runs one rank for each GPU in an image", "*")
    job.usage = "kiln job --site SITE [CELL | --image SIF] [OPTION...] (--fabric | -- COMMAND...)"
    job.add_argument("--site", required=True, help=_SITE)
    job.add_argument("--nodes", type=_positive, default=1, metavar="N")
    job.add_argument("--gpus-per-node", type=_positive, metavar="G", help="default: all")
    job.add_argument("--account")
    job.add_argument("--partition")
    job.add_argument("--time", help="like 90m or 02:00:00; default: 1h")
    job.add_argument(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION",
        help="one more option, like --sbatch=--qos=debug",
    )
    _add_folders(job)
    job.add_argument("--all-gpus", action="store_true", help="let each rank see its node's GPUs")
    job.add_argument("--stage-image", action="store_true", help="copy the image to each node first")
    job.add_argument(
        "--requeue",
        type=_positive,
        metavar="N",
        help="signal the ranks before the time ends, and queue the job again, up to N times",
    )
    job.add_argument("--warn-before", metavar="TIME", help="with --requeue; default: 5m")
    job.add_argument(
        "--signal", choices=("USR1", "USR2", "TERM"), help="with --requeue; default: USR1"
    )
    job.add_argument("--fabric", action="store_true", help="run the network test as the command")
    job.add_argument("--submit", action="store_true", help="queue it, or run it in your allocation")
    job.add_argument("--wait", action="store_true", help="needs --submit; fails if the job does")
    job.add_argument("--no-check", action="store_true", help="with --submit: check no imports")
    fit = command("fit", "say which ZeRO settings fit a model on some nodes")
    fit.set_defaults(module="fit")
    fit.add_argument("--params", metavar="P", help="a count, like 6B or 2851e6")
    fit.add_argument("--config", type=Path, metavar="JSON", help="a Hugging Face config.json")
    fit.add_argument("--largest-layer", metavar="L", help="default: estimated")
    fit.add_argument("--nodes", type=_positive, default=1, metavar="N")
    fit.add_argument("--gpus-per-node", type=_positive, metavar="G")
    fit.add_argument("--gpu-memory", metavar="SIZE", help="like 64GiB")
    fit.add_argument("--host-memory", metavar="SIZE", help="of each node")
    fit.add_argument("--site", help=f"take the nodes from its profile: {_SITE}")
    fit.add_argument("--partition")
    fit.add_argument("--model-parallel", type=_positive, default=1, metavar="M")
    fit.add_argument("--deepspeed-config", type=Path, metavar="JSON", help="add its buffers")
    explain = command("explain", "name the cause and the fix of a failed build or job")
    explain.add_argument("log", type=Path, metavar="LOG", help="a file, or - for standard input")


def _host(command: _Commands) -> None:
    doctor = command("doctor", "check this host")
    doctor.add_argument("--offline", action="store_true", help="leave out the network checks")
    gc = command("gc", "free the cache of all that takes only minutes to make again")
    gc.add_argument(
        "--builds",
        action="store_true",
        help="also old builds in dist/; but leave the builders that its cells use",
    )
    gc.add_argument("--compiled", action="store_true", help="also compiled wheels and objects")
    gc.add_argument("--store", action="store_true", help="also downloads, vanished nightlies too")
    gc.add_argument("--dry-run", action="store_true", help="only say what would go")


def make_parser() -> Parser:
    parser = argparse.ArgumentParser(
        prog="kiln",
        description="Compile GPU training extensions into wheels and Apptainer images.",
        epilog="Exit status: 0 success, 1 a build or check failed, 2 bad input or a missing "
        "prerequisite. KILN_CACHE moves the cache.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print kiln's version")
    parsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module, add in (
        ("cells", _cells),
        ("building", _building),
        ("builds", _builds),
        ("checking", _checking),
        ("publishing", _publishing),
        ("running", _running),
        ("host", _host),
    ):
        add(_Commands(parsers, module))
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: Parser, *_: object, **__: object) -> None:
        from kernelkiln.common.version import kiln_version

        print(f"kiln {kiln_version()}")
        parser.exit()


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    words, rest = list(arguments), []
    # Split here: argparse would take options, and a second `--`, out of the user's command.
    if words[:1] in (["exec"], ["submit"], ["job"]) and "--" in words:
        cut = words.index("--")
        words, rest = words[:cut], words[cut + 1 :]
    options, others = make_parser().parse_known_args(words)
    # With an option between the cell and the script, argparse takes the cell for the script.
    if options.command == "check" and not any(word.startswith("-") for word in others):
        plain = [*options.cell, options.script, *others]
        options.cell, options.script = plain[:-1], plain[-1]
    elif others:
        make_parser().error(f"unrecognized arguments: {' '.join(others)}")
    options.words = rest
    if "cell" in options:
        options.cell = " ".join(options.cell)  # an id typed without quotes
    return options
