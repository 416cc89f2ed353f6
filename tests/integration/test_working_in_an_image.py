"""HTTPS, caches, folders, a shell and modules, in the tiny image."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.git import commit
from support.needs import conda_program, lacking, lmod
from support.server import own_certificate, serving, serving_git

FETCH = """
import ssl, subprocess, sys, urllib.request
sys.tracebacklimit = 0
page, repository, folder = sys.argv[1:]
print(urllib.request.urlopen(page).read().decode(), flush=True)
subprocess.run(["curl", "-sS", page], check=True)
subprocess.run(["git", "clone", "-q", repository, folder], check=True)
"""
PUBLIC_ROOT = """
import ssl
assert "ISRG Root X1" in str(ssl.create_default_context().get_ca_certs())
for usual in "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt":
    ssl.create_default_context(cafile=usual)
"""
CERTIFICATES = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
]


@pytest.fixture(params=["exec", "job"])
def run(request, tiny, built_tiny, monkeypatch):
    """Runs a command in each of the two ways, which must see the same."""
    for name in (*CERTIFICATES, "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    start = [request.param, "--image", built_tiny.results / "image.sif"]
    start += ["--site=local", "--gpus-per-node=1", "--submit", "--no-check"] * (start[0] == "job")
    return lambda *words, options=(), **env: tiny.kiln(*start, *options, "--", *words, **env)


@pytest.fixture
def hidden():
    """A folder that no runtime shows by itself."""
    if not os.access("/mnt", os.W_OK):
        lacking("a writable /mnt")
    with tempfile.TemporaryDirectory(dir="/mnt") as folder:
        yield Path(folder)


def test_python_curl_and_git_trust_the_sites_certificate(run, tiny, hidden):
    tls = own_certificate(hidden)
    commit(hidden / "code", "fetched")
    with serving(tls=tls) as site, serving_git(hidden, tls) as server:
        site.files["/page"] = b"page"
        command = ("python", "-c", FETCH + PUBLIC_ROOT, f"{site.url}/page", f"{server.url}/code")
        assert "CERTIFICATE_VERIFY_FAILED" in run(*command, "none", status=1).stderr
        for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
            assert run(*command, name, **{name: str(hidden / "site.pem")}).stdout == "page\npage"
            assert (tiny.folder / name / "file").read_text() == "fetched"


def test_the_image_has_the_public_roots_by_itself(tiny, built_tiny):
    bare = ("env", "-i", "/opt/env/bin/python", "-c", PUBLIC_ROOT + "print('there')")
    assert tiny.kiln("exec", "--image", built_tiny.results / "image.sif", "--", *bare).stdout


def test_a_proxy_is_used(run, site):
    site.files["/page"] = b"through the proxy"
    done = run("curl", "-sS", "http://far.invalid/page", http_proxy=site.url, no_proxy="")
    assert done.stdout == "through the proxy"


def test_data_and_code_are_seen_where_they_were_bound(run, tiny, hidden):
    (hidden / "mine.py").write_text("print(open('/data/mine.py').read()[:5], open('here').read())")
    tiny.write("here", "too")
    done = run("python", "-m", "mine", options=("--bind", f"{hidden}:/data", "--code", hidden))
    assert (done.stdout, done.stderr) == ("print too\n", "")


def test_the_caches_can_be_written_also_through_a_link(run, tiny, hidden):
    (tiny.folder / "link").symlink_to(hidden)
    names = "HF_HOME XDG_CACHE_HOME TRITON_CACHE_DIR MIOPEN_USER_DB_PATH TORCHINDUCTOR_CACHE_DIR"
    script = f'for name in {names}; do mkdir -p "${{!name}}/made" || exit; done'
    places = {"HF_HOME": f"{tiny.folder}/link/models", "XDG_CACHE_HOME": f"{hidden}/cache"}
    assert run("bash", "-c", script, **places).stderr == ""
    assert sorted(hidden.glob("*/made")) == [hidden / "cache/made", hidden / "models/made"]


def in_own_mounts(script):
    if os.geteuid() != 0:
        lacking("root, to mount")
    return ["unshare", "--mount", "bash", "-ec", f'{script}; exec "$@"', "bash"]


def test_with_a_home_that_cannot_be_written_its_models_are_still_found(run, tiny, hidden):
    (hidden / ".cache/huggingface/hub/model").mkdir(parents=True)
    tiny.launcher = in_own_mounts(f"mount --bind -o ro {hidden} {hidden}")
    script = 'touch "$HF_HOME/x" "$XDG_CACHE_HOME/x" && ls "$HF_HUB_CACHE"'
    assert run("bash", "-c", script, HOME=str(hidden)).stdout == "model\n"


def test_with_no_command_exec_gives_a_shell_with_the_usual_tools(tiny, built_tiny):
    tools = "awk cmp curl diff find git gzip less ldd ps tar unzip xargs"
    typed = tiny.write("typed", f"type {tools} >/dev/null && python -c 'import tiny_one' && exit 7")
    with typed.open() as stdin:
        tiny.kiln("exec", "--image", built_tiny.results / "image.sif", status=7, stdin=stdin)


def test_a_bind_that_is_not_there_is_named(tiny, built_tiny):
    words = ("exec", "--image", built_tiny.results / "image.sif", "--bind=/nothing:/data")
    assert "--bind: /nothing is not there" in tiny.kiln(*words, status=2).stderr


def test_a_colleague_needs_only_module_load(tiny, built_tiny, hidden):
    shutil.copytree(built_tiny.results.parent, tiny.folder / "dist", symlinks=True)
    (entry,) = tiny.json("publish", "--registry", hidden / "our images")["published"]
    image, runtime = entry["image"], conda_program("apptainer=1.3.6", "apptainer")
    start = f"mount -t tmpfs none /srv; mkdir /srv/lmod; mount --bind {lmod()} /srv/lmod"

    def colleague(line):
        script = f'. /srv/lmod/lmod/lmod/init/bash; module use "$0"; module load {line}'
        env = {"PATH": f"{os.defpath}:{runtime.parent}", "PYTHONHOME": "/nowhere"}
        command = [*in_own_mounts(start), "bash", "-c", script, image["modules"]]
        return subprocess.run(command, cwd=hidden, env=env, capture_output=True, text=True)

    (hidden / "mine.py").write_text("import sys, tiny_one; print(tiny_one.answer, sys.argv[1])")
    done = colleague(
        f"""{image["tag"]}; python mine.py 'a $b'; kiln-exec <<<pwd; echo $KILN_IMAGE"""
    )
    sif = hidden / f"our images/builds/{entry['build']}/image.sif"
    assert (done.stdout, done.stderr) == (f"42 a $b\n{hidden}\n{sif}\n", "")

    reason = 'it is "wrong" \\ ]] é'
    words = ("withdraw", "tiny", "--registry", hidden / "our images", "--build", entry["build"])
    tiny.kiln(*words, "--reason", reason)
    assert colleague(image["tag"]).returncode != 0
    assert f"withdrawn: {reason}" in colleague(f"{image['tag']}/{entry['build']}").stderr
