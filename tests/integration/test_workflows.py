"""GitHub's workflows: linted, and their shell steps run in order on the tiny cell."""

import json
import os
import re
import shutil
import subprocess
import sys

import yaml
from support import github
from support.needs import conda_program, need_program
from support.project import REPOSITORY
from support.registry import running_registry
from support.server import serving
from support.wheelhouse import commands_on, reachable

WORKFLOW = yaml.safe_load((REPOSITORY / ".github/workflows/wheelhouse.yml").read_text())


def test_actionlint_finds_nothing(indexes):
    need_program("shellcheck")  # which it runs on every step
    files = list(REPOSITORY.glob(".github/workflows/*.yml"))
    assert len(files) == 2
    done = subprocess.run([conda_program("actionlint", "actionlint"), *files], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


class Run:
    """Plays the runner: each job gets a new checkout, and artifacts carry files between them."""

    def __init__(self, project, folder, context, env):
        self.project, self.folder, self.context, self.env = project, folder, context, env
        self.artifacts, self.jobs = folder / "artifacts", 0

    def checkout(self):
        self.jobs += 1
        work = self.project.copy(self.folder / f"job{self.jobs}").folder
        for name in ("src", "build", "images", "matrices/tables"):
            shutil.copytree(REPOSITORY / name, work / name, dirs_exist_ok=True)
        shutil.copy(REPOSITORY / "noxfile.py", work)
        for name, module in (("kiln", "kernelkiln"), ("nox", "nox")):  # the launcher takes a minute
            (work / name).write_text(f'#!/bin/sh\nexec {sys.executable} -P -m {module} "$@"\n')
            (work / name).chmod(0o755)
        subprocess.run(
            ["git", "clone", "-q", self.folder / "branch", work / "wheelhouse"], check=True
        )
        return work

    def job(self, name, **matrix):
        work = self.checkout()
        values = self.context | {f"matrix.{key}": value for key, value in matrix.items()}
        values["github.workspace"] = work

        def filled(text):
            def value(found):
                asked, _, default = found[1].partition(" || ")
                return str(values[asked] if not default else values.get(asked, default.strip("'")))

            return re.sub(r"\$\{\{ (.*?) \}\}", value, str(text))

        for step in WORKFLOW["jobs"][name]["steps"]:
            given = step.get("with", {})
            if "run" in step:
                env = {k: filled(v) for k, v in (WORKFLOW["env"] | step.get("env", {})).items()}
                env = {**os.environ, **self.project.env, **env, **self.env}
                env |= {"PYTHONPATH": str(work / "src"), "GITHUB_OUTPUT": str(work / "output")}
                shell = ["bash", "-eo", "pipefail", "-c", step["run"]]
                subprocess.run(
                    shell, cwd=work / step.get("working-directory", ""), env=env, check=True
                )
            elif "upload-artifact" in step["uses"] and step.get("if") != "failure()":
                first, *left_out = given["path"].split()
                ignore = shutil.ignore_patterns(*(os.path.basename(each) for each in left_out))
                shutil.copytree(work / first, self.artifacts / filled(given["name"]), ignore=ignore)
            elif "download-artifact" in step["uses"] or step["uses"].endswith("/prepare"):
                for found in self.artifacts.glob(filled(given.get("pattern", "locks"))):
                    target = work / given.get("path", "matrices/locks")
                    shutil.copytree(found, target, dirs_exist_ok=True)
        return work

    def plan(self):
        shutil.rmtree(self.artifacts, ignore_errors=True)
        lines = (self.job("plan") / "output").read_text().splitlines()
        return {name: json.loads(text) for name, _, text in (x.partition("=") for x in lines)}


def test_its_steps_publish_the_tiny_cell_once(tiny, scratch):
    with (tiny.folder / "build/tiny/recipe.yaml").open("a") as recipe:
        recipe.write("    cpu_minutes: 700\n")  # more than one job should take
    subprocess.run(["git", "init", "-q", "--bare", scratch / "branch"], check=True)
    login = ("actor", github.TOKEN)
    with running_registry(scratch / "registry", login) as address, serving(github.GitHub) as site:
        context = {"inputs.cells": "tiny", "inputs.keep-nightlies": "", "github.repository": "o/r"}
        context |= {"github.actor": "actor", "secrets.GITHUB_TOKEN": github.TOKEN}
        context |= {"steps.pages.outputs.base_url": "https://o.example/r"}
        env = github.settings(site) | {"GITHUB_REPOSITORY": "o/r", "REGISTRY": f"{address}/o/r"}
        run = Run(tiny, scratch, context, env | {"GITHUB_RUN_ID": "1"})
        plan = run.plan()
        assert [job["index"] for job in plan["shards"]] == [0, 1]
        for job in plan["shards"]:
            run.job("shard", **job)
        (job,) = plan["builds"]
        (manifest,) = run.job("build", **job).glob("dist/*/manifest.json")
        assert json.loads(manifest.read_text())["wheels"][0]["compile"]["compiled"] == 0
        run.job("publish")
        house = run.checkout() / "wheelhouse"
        assert len(reachable(house)) == 1
        assert f"oras://{address}/o/r:" in commands_on(house / "index.html", "Apptainer")[0]
        # With no committed lock, the published one serves.
        shutil.rmtree(tiny.folder / "matrices/locks")
        again = run.plan()
        assert (again["builds"], again["shards"], again["skipped"]) == ([], [], [job["id"]])
        # A cell whose push failed was published without its image, and is tried again.
        catalog = json.loads((house / "wheelhouse.json").read_text())
        del catalog["builds"][0]["image"]
        (house / "wheelhouse.json").write_text(json.dumps(catalog))
        pending = tiny.start("pending", "--wheelhouse", house, "--json", stdin=subprocess.PIPE)
        listing = json.dumps([{"name": "build", "call_spec": {"cell": job["id"]}}])
        assert json.loads(pending.communicate(listing)[0])["builds"] == [job]
        shutil.rmtree(tiny.folder / "matrices/locks")
        tiny.set_options(answer=7)
        assert len(run.plan()["builds"]) == 1
