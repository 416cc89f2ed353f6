"""A stand-in for PyTorch's and AMD's indexes, with their habits."""

import hashlib
import io
import json
import tarfile
import zipfile
from contextlib import contextmanager
from urllib.parse import quote

from packaging.utils import canonicalize_name

from support.rocm_base import ROCM
from support.rocm_torch import channel_wheels
from support.server import serving


def wheel(name, version, requires=(), files=None, tag="py3-none-any"):
    """The file name and bytes of a small wheel."""
    stem = f"{name.replace('-', '_')}-{version}"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = {
        **(files or {}),
        f"{stem}.dist-info/METADATA": head + needs,
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join(f"{member},,\n" for member in (*members, record))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for member, text in members.items():
            archive.writestr(zipfile.ZipInfo(member), text)
    return f"{stem}-{tag}.whl", content.getvalue()


def source_release(name, version, files, requires=()):
    """The file name and bytes of a source release, whose PKG-INFO needs no build to be read."""
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    head = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"
    stem, content = f"{name.replace('-', '_')}-{version}", io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for member, text in {"PKG-INFO": head + needs, **files}.items():
            info = tarfile.TarInfo(f"{stem}/{member}")
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))
    return f"{stem}.tar.gz", content.getvalue()


def publish(site, root, *files):
    """Add these, each a name and its bytes, to the Python index ROOT/simple."""
    for name, content in files:
        site.files[f"{root}/files/{name}"] = content
        link = f"../../files/{name}#sha256={hashlib.sha256(content).hexdigest()}"
        page = f"{root}/simple/{canonicalize_name(name.split('-')[0])}/"
        site.files[page] = site.files.get(page, b"") + f'<a href="{link}">{name}</a>'.encode()


class Channel:
    """Links are root-relative or on another host, spell + as %2B, and on nightlies have no hash."""

    def __init__(self, site, name, other_host=None):
        self.site, self.path, self.other_host = site, f"/whl/{name}", other_host
        self.links = {}

    def add(self, file, content):
        host, path = self.other_host or self.site, f"{self.path}/{file}"
        host.files[path] = content
        link = (host.url if self.other_host else "") + quote(path)
        if "nightly" not in self.path:
            link += f"#sha256={hashlib.sha256(content).hexdigest()}"
        self.links[file] = link
        self._write_page(file)

    def drop(self, part):
        for file in [file for file in self.links if part in file]:
            del self.links[file], (self.other_host or self.site).files[f"{self.path}/{file}"]
            self._write_page(file)

    def _write_page(self, file):
        stem = file.split("-")[0]
        rows = [
            f'<a href="{u}">{f}</a><br/>' for f, u in self.links.items() if f.startswith(f"{stem}-")
        ]
        page = f"<!DOCTYPE html><html><body>{''.join(rows)}</body></html>"
        self.site.files[f"{self.path}/{stem.replace('_', '-')}/"] = page.encode()


def offer(site, root, files):
    """Make ROOT/simple a Python index and ROOT/conda-forge a channel, with a lock's packages.

    Only their names and versions are the real ones, so they lock and fetch but do not build.
    """
    repodata = {"noarch": {}, "linux-64": {}}
    for file in files:
        if file.role == "conda":
            content = site.files[f"{root}/conda-forge/{file.at}/{file.file}"] = file.file.encode()
            repodata.setdefault(file.at, {})[file.file] = {
                "name": file.name,
                "version": file.version,
                "build": file.file.rpartition("-")[2].partition(".")[0],
                "build_number": 0,
                "subdir": file.at,
                "sha256": hashlib.sha256(content).hexdigest(),
                "size": len(content),
            }
        elif file.role == "pypi":
            publish(site, root, wheel(file.name, file.version))
    for subdir, records in repodata.items():
        listing = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        for name, record in records.items():
            listing["packages.conda" if name.endswith(".conda") else "packages"][name] = record
        site.files[f"{root}/conda-forge/{subdir}/repodata.json"] = json.dumps(listing).encode()


@contextmanager
def serving_rocm_channel(torch_versions, python):
    """Yield a value for KILN_TORCH_INDEX."""
    with serving() as site:
        channel = Channel(site, f"rocm{ROCM}")
        for path in (path for each in torch_versions for path in channel_wheels(each, python)):
            channel.add(path.name, path.read_bytes())
        yield f"{site.url}/whl"
