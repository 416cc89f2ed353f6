"""Reads images from an OCI registry."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests

from kernelkiln.common.errors import InputError, KilnError, PrerequisiteError
from kernelkiln.remotes import addresses, http

_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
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


class Repository:
    def __init__(self, name: str) -> None:
        self.name = name
        self._host, path = name.split("/", 1)
        self.remote = addresses.registry(self._host)
        # A mirror's address may end in a path, under which it keeps its copy of each repository.
        address = urlsplit(self.remote.url)
        self._url = f"{address.scheme}://{address.netloc}/v2{address.path}/{path}"
        self._authorization: dict[str, str] = {}

    def image(self, tag: str, arch: str) -> Image:
        digest, manifest = self._manifest(tag)
        wanted = {"os": "linux", "architecture": _OCI_ARCH.get(arch, arch)}
        if "manifests" in manifest:
            fitting = [
                entry["digest"]
                for entry in manifest["manifests"]
                if wanted.items() <= entry.get("platform", {}).items()
            ]
            if fitting:
                digest, manifest = self._manifest(fitting[0])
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

    def _manifest(self, tag: str) -> tuple[str, dict[str, Any]]:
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

    def _get(self, path: str, method: str = "GET") -> requests.Response:
        def ask() -> requests.Response:
            headers = {"Accept": ", ".join(_MANIFEST_TYPES), **self._authorization}
            return client.request(
                method, f"{self._url}/{path}", headers=headers, allow_redirects=method == "GET"
            )

        try:
            with http.session() as client:
                answer = ask()
                if answer.status_code == 401:
                    self._meet(client, answer.headers.get("WWW-Authenticate", ""))
                    answer = ask()
                if answer.status_code not in (401, 403, 404):
                    answer.raise_for_status()
                    return answer
        except requests.RequestException as error:
            raise self.remote.unreachable(http.reason(error)) from None
        raise PrerequisiteError(
            f"{self.remote.url} has no {self.name} {path.split('/')[1]}, or hides it from you "
            f"(it answered {answer.status_code}).",
            "Check the name in the matrix's `base:`; for a private image, run `docker login`.",
        )

    def _meet(self, client: requests.Session, challenge: str) -> None:
        login = self._login()
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if challenge.lower().startswith("bearer") and "realm" in fields:
            query = {key: fields[key] for key in ("service", "scope") if key in fields}
            answer = client.get(fields["realm"], params=query, auth=login)
            if answer.ok:
                token = answer.json().get("token") or answer.json().get("access_token")
                self._authorization = {"Authorization": f"Bearer {token}"}
        elif login:
            signed = requests.Request("GET", self._url, auth=login).prepare()
            self._authorization = {"Authorization": str(signed.headers["Authorization"])}

    def _login(self) -> tuple[str, str] | None:
        """What `docker login` stored for the host that is really asked, which may be a mirror."""
        from docker import auth, errors

        host = urlsplit(self.remote.url).netloc.removeprefix("registry-1.")
        try:
            found: dict[str, str] = auth.load_config().resolve_authconfig(host) or {}
        except errors.DockerException:
            return None
        found = {key.lower(): value for key, value in found.items()}
        return (found["username"], found["password"]) if found.get("password") else None
