"""Reads from an OCI registry, and writes to one."""

import hashlib
import json
import os
import re
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.auth import HTTPBasicAuth

from kernelkiln.common.errors import InputError, KilnError, PrerequisiteError
from kernelkiln.inputs.remotes import addresses, http, logins
from kernelkiln.inputs.remotes.causes import Cause, RemoteError

OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    OCI_MANIFEST,
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_PART = r"[a-z0-9]+(?:[._-]+[a-z0-9]+)*"
_REFERENCE = re.compile(rf"[a-z0-9.-]+(:\d+)?(/{_PART})+")
_OCI_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Image:
    digest: str
    layers: list[tuple[str, int]]  # SHA-256 and size, lowest first


def split_reference(reference: str) -> tuple[str, str]:
    """`rocm/dev:6.3` gives `docker.io/rocm/dev` and `6.3`. A digest wins over a tag."""
    name, _, digest = reference.partition("@")
    tagged = re.fullmatch(r"(.+):([\w.-]+)", name)
    name, tag = (tagged[1], tagged[2]) if tagged else (name, "latest")
    first, _, rest = name.partition("/")
    if not rest or not (first == "localhost" or "." in first or ":" in first):
        first, rest = addresses.DOCKER_HUB, name
    if first == addresses.DOCKER_HUB and "/" not in rest:
        rest = f"library/{rest}"
    return f"{first}/{rest}", digest or tag


def users_repository(reference: str, setting: str = "--registry") -> "Repository":
    """In lower case, since GitHub's owners need not be, and registries' names must."""
    name = reference.strip().removeprefix("oras://").rstrip("/").lower()
    if not _REFERENCE.fullmatch(name):
        raise InputError(
            f"{setting}: this is not a repository's name.",
            "Write it like ghcr.io/owner/images, with no tag and no login.",
        )
    return Repository(split_reference(name)[0], setting)


class Repository:
    def __init__(self, name: str, setting: str = "") -> None:
        self.name, self._setting = name, setting or "the matrix's `base:`"
        self._is_users = bool(setting)
        self._host, path = name.split("/", 1)
        self.remote = addresses.registry(self._host, setting)
        # A mirror's address may end in a path, under which it keeps its copy of each repository.
        address = urlsplit(self.remote.url)
        self._url = f"{address.scheme}://{address.netloc}/v2{address.path}/{path}"
        self._login_scope = f"{address.netloc.rpartition('@')[2]}{address.path}/{path}"
        self._authorization: dict[str, str] = {}

    def image(self, tag: str, arch: str) -> Image:
        digest, manifest = self.manifest(tag)
        wanted = {"os": "linux", "architecture": _OCI_ARCH.get(arch, arch)}
        if "manifests" in manifest:
            fitting = [
                entry["digest"]
                for entry in manifest["manifests"]
                if wanted.items() <= entry.get("platform", {}).items()
            ]
            if fitting:
                digest, manifest = self.manifest(fitting[0])
        config = (
            self._get(f"blobs/{manifest['config']['digest']}") if "config" in manifest else None
        )
        if config is None or not wanted.items() <= config.json().items():
            raise InputError(
                f"{self.name}:{tag} has no image for Linux on {arch}.",
                "Name another image in the matrix's `base:`.",
            )
        layers = [(x["digest"].removeprefix("sha256:"), x["size"]) for x in manifest["layers"]]
        return Image(digest, layers)

    def blob(self, sha256: str) -> tuple[str, dict[str, str]]:
        """The address of a layer, and the headers that open it. Tokens last only minutes."""
        path = f"blobs/sha256:{sha256}"
        self._get(path, method="HEAD")
        return f"{self._url}/{path}", dict(self._authorization)

    def manifest(self, tag: str) -> tuple[str, dict[str, Any]]:
        body = self._get(f"manifests/{tag}").content
        digest = "sha256:" + hashlib.sha256(body).hexdigest()
        if tag.startswith("sha256:") and tag != digest:
            raise KilnError(
                f"Wrong hash: {self.remote.url} sent {digest} when asked for {self.name}@{tag}.",
                "Do not use that registry until its owner can explain this.",
            )
        try:
            return digest, json.loads(body)
        except ValueError:
            raise self.remote.unreachable("what answers there is not a registry") from None

    def manifest_if_any(self, tag: str) -> dict[str, Any]:
        """Some registries say that a new repository is forbidden, rather than missing."""
        return self.manifest(tag)[1] if self._ask("GET", f"{self._url}/manifests/{tag}").ok else {}

    def put_blob(self, sha256: str, content: Path | bytes) -> None:
        """An upload's address serves only once, so each attempt asks for a new one."""

        def attempt() -> None:
            if self._ask("HEAD", f"{self._url}/blobs/sha256:{sha256}").status_code in (200, 307):
                return
            started = self._needed(self._ask("POST", f"{self._url}/blobs/uploads/"), "upload")
            place = urljoin(started.url, started.headers["Location"])
            kind, digest = "application/octet-stream", {"digest": f"sha256:{sha256}"}
            answer = self._ask("PUT", place, content, kind, params=digest)
            if answer.status_code == 404:
                raise RemoteError(Cause("it has lost the upload", "busy"))
            self._needed(answer, "upload")

        http.patiently(self.remote, attempt)

    def put_manifest(self, tag: str, content: bytes) -> None:
        self._needed(self._ask("PUT", f"{self._url}/manifests/{tag}", content, OCI_MANIFEST), tag)

    def _get(self, path: str, method: str = "GET") -> requests.Response:
        return self._needed(self._ask(method, f"{self._url}/{path}"), path.split("/")[1])

    def _ask(
        self, method: str, url: str, body: Path | bytes = b"", kind: str = "", **options: Any
    ) -> requests.Response:
        def ask(client: requests.Session) -> requests.Response:
            headers = {"Accept": ", ".join(_MANIFEST_TYPES)} | (
                {"Content-Type": kind} if kind else {}
            )
            if urlsplit(url).netloc == urlsplit(self._url).netloc:  # an upload may go elsewhere
                headers |= self._authorization
            with body.open("rb") if isinstance(body, Path) else nullcontext(body) as content:
                return client.request(
                    method,
                    url,
                    data=content or None,
                    headers=headers,
                    allow_redirects=method != "HEAD",
                    **options,
                )

        def attempt() -> requests.Response:
            with http.session() as client:
                answer = ask(client)
                if answer.status_code == 401:
                    self._meet(client, answer.headers.get("WWW-Authenticate", ""))
                    answer = ask(client)
                if http.raise_if_busy(answer).status_code not in (401, 403, 404):
                    answer.raise_for_status()
                return answer

        return http.patiently(self.remote, attempt)

    def _needed(self, answer: requests.Response, what: str) -> requests.Response:
        if answer.ok:
            return answer
        reading = answer.request.method in ("GET", "HEAD")
        problem = f"has no {what} in {self.name}, or hides it from you"
        variables = ", or set APPTAINER_DOCKER_USERNAME and APPTAINER_DOCKER_PASSWORD"
        raise PrerequisiteError(
            f"{self.remote.url} {problem if reading else f'does not let you write {self.name}'} "
            f"(it answered {answer.status_code}).",
            f"Check the name in {self._setting}, and log in with `docker login` or "
            f"`apptainer registry login`{variables if self._is_users else ''}.",
        )

    def _meet(self, client: requests.Session, challenge: str) -> None:
        found = logins.login_for(self._login_scope, variables=self._is_users)
        login = None
        if found and found.password:  # as Docker sends it; requests would use Latin-1
            login = HTTPBasicAuth(os.fsencode(found.user), os.fsencode(found.password))
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if challenge.lower().startswith("bearer") and "realm" in fields:
            query = {key: fields[key] for key in ("service", "scope") if key in fields}
            if found and found.identity_token:  # the distribution spec's "OAuth2 Token" page
                query |= {"grant_type": "refresh_token", "refresh_token": found.identity_token}
                answer = client.post(fields["realm"], data=query | {"client_id": "kernelkiln"})
            else:
                answer = client.get(fields["realm"], params=query, auth=login)
            if http.raise_if_busy(answer).ok:
                token = answer.json().get("token") or answer.json().get("access_token")
                self._authorization = {"Authorization": f"Bearer {token}"}
        elif login:
            signed = requests.Request("GET", self._url, auth=login).prepare()
            self._authorization = {"Authorization": str(signed.headers["Authorization"])}
