"""A loopback web server that can misbehave on request."""

import socket
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def closed_url():
    return f"http://127.0.0.1:{free_port()}"


class Site:
    def __init__(self):
        self.url = ""
        self.files = {}  # path: bytes, or a function of the handler that returns them or None
        self.requests = []  # (method, path, headers)
        self.cut_after = {}  # path: bytes to send of each answer before hanging up
        self.honours_ranges = True

    def gets(self, path):
        return [
            headers for method, asked, headers in self.requests if (method, asked) == ("GET", path)
        ]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server.site, unquote(urlsplit(self.path).path)
        site.requests.append((self.command, path, dict(self.headers)))
        if path not in site.files:
            self.answer(404)
            return
        body = site.files[path](self) if callable(site.files[path]) else site.files[path]
        if body is None:
            return
        wanted = self.headers.get("Range") if site.honours_ranges else None
        start = int(wanted[6:-1]) if wanted else 0
        if wanted and start >= len(body):
            self.answer(416)
            return
        kind = "text/html" if path.endswith("/") else "application/octet-stream"
        self.answer(206 if wanted else 200, {"Content-Type": kind}, len(body) - start)
        if self.command == "GET":
            self.wfile.write(body[start:][: site.cut_after.get(path)])

    do_HEAD = do_GET

    def answer(self, status, headers=None, length=0):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class FolderHandler(SimpleHTTPRequestHandler):
    log_message = Handler.log_message


@contextmanager
def serving(handler=Handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.site = Site()
    server.site.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server.site
    finally:
        server.shutdown()
        server.server_close()


def serving_folder(folder):
    """As any plain web server would."""
    return serving(partial(FolderHandler, directory=folder))
