"""Decides which Python index a project comes from, where the user has more than one.

pip takes the highest version on any of them, so a public package can stand in for a private one.
uv takes the first that knows the name, so a partial mirror hides newer releases. Here a further
index has a name only if it lists a file that the main one lacks.
"""

import json
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pypi_simple import DistributionPackage

from kernelkiln.common.errors import KilnError
from kernelkiln.inputs.remotes import addresses, simple_index
from kernelkiln.inputs.remotes.addresses import Remote

# Their builds on a further index are for another toolkit, or for none.
_NEVER_PRIVATE = ("torch", "torchvision", "torchaudio", "triton")


class Indexes:
    def __init__(self, extra: Sequence[Remote] = ()) -> None:
        self.main, self.extra = addresses.python_index(), extra
        self._private: dict[str, list[DistributionPackage]] = {}

    def private_files(self, project: str) -> list[DistributionPackage]:
        """Nothing if the project comes from the main index."""
        if project in _NEVER_PRIVATE:
            return []
        if project not in self._private:
            listings = (simple_index.files_of(index, project) for index in self.extra)
            private = (files for files in listings if files and not self._copies(project, files))
            self._private[project] = next(private, [])
        return self._private[project]

    def files(self, project: str) -> list[DistributionPackage]:
        return self.private_files(project) or simple_index.files_of(self.main, project)

    def _copies(self, project: str, files: list[DistributionPackage]) -> bool:
        public = {file.digests.get("sha256") for file in simple_index.files_of(self.main, project)}
        return {file.digests.get("sha256") for file in files} <= public - {None}

    @contextmanager
    def served(self) -> Iterator[str]:
        """Yield the address of an index on loopback, for uv, that has only the private projects."""
        if not self.extra:
            yield ""
            return
        indexes, secret, errors = self, uuid.uuid4().hex, list[KilnError]()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                project = self.path.removeprefix(f"/{secret}/").strip("/")
                try:
                    files = indexes.private_files(project) if secret in self.path else []
                    status = 200 if files else 404
                except KilnError as error:
                    files, status = [], 400  # after a 404, uv would go on to the public package
                    errors.append(error)
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
                self.end_headers()
                self.wfile.write(json.dumps({"files": list(map(_entry, files))}).encode())

            def log_message(self, *_: object) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/{secret}"
            finally:
                server.shutdown()
                if errors:
                    raise errors[0]


def _entry(file: DistributionPackage) -> dict[str, object]:
    return {
        "filename": file.filename,
        "url": file.url,
        "hashes": file.digests,
        "requires-python": file.requires_python,
        "core-metadata": bool(file.has_metadata),
        "yanked": file.is_yanked,
    }
