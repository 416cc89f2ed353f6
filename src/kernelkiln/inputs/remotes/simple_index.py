"""Reads the project pages of Python indexes: PyPI, PyTorch's and AMD's."""

from collections.abc import Iterable
from functools import cache
from typing import TypeVar

import requests
from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from pypi_simple import (
    DistributionPackage,
    NoSuchProjectError,
    PyPISimple,
    UnsupportedContentTypeError,
)

from kernelkiln.common.errors import PrerequisiteError
from kernelkiln.inputs.remotes import http
from kernelkiln.inputs.remotes.addresses import Remote

T = TypeVar("T")
NEWEST_GLIBC = 35  # the oldest base that a builder may have is Ubuntu 22.04


def files_of(remote: Remote, project: str) -> list[DistributionPackage]:
    def attempt() -> list[DistributionPackage]:
        try:
            with PyPISimple(remote.url + "/", session=http.session()) as index:
                return index.get_project_page(project).packages
        except NoSuchProjectError:
            return []
        except UnsupportedContentTypeError:
            raise remote.unreachable("what answers there is not a package index") from None
        except requests.HTTPError as error:
            # PyTorch's and AMD's indexes lie in S3, which answers 403 for a project that it lacks.
            refused = error.response is not None and error.response.status_code == 403
            if refused and "Python index" not in remote.title:
                return []
            raise

    return http.patiently(remote, attempt)


def size_of(url: str, *, patient: bool = True) -> int | None:
    """HTML indexes do not list sizes."""
    try:
        with http.session(patient=patient) as client:
            answer = client.head(url, allow_redirects=True, headers={"Accept-Encoding": "identity"})
    except (requests.RequestException, PrerequisiteError):
        return None
    return int(answer.headers.get("Content-Length", 0)) or None if answer.ok else None


@cache
def _ranks(python: str, arch: str) -> dict[tags.Tag, int]:
    version = tuple(map(int, python.split(".")))
    glibcs = [f"manylinux_2_{minor}" for minor in range(NEWEST_GLIBC, 4, -1)]
    legacy = ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
    platforms = [f"{name}_{arch}" for name in glibcs + legacy]
    interpreter = "cp" + python.replace(".", "")
    ordered = [
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in enumerate(ordered)}


def best_wheel(files: Iterable[tuple[str, T]], python: str, arch: str) -> T | None:
    """Of (file name, value) pairs, the value of the wheel that pip would take in the image."""
    ranks = _ranks(python, arch)
    fitting = []
    for name, value in files:
        try:
            _, _, build, wheel_tags = parse_wheel_filename(name)
        except InvalidWheelFilename:
            continue
        if matches := [ranks[tag] for tag in wheel_tags if tag in ranks]:
            fitting.append(((-min(matches), build), value))
    return max(fitting, key=lambda pair: pair[0])[1] if fitting else None
