"""A loopback web server that can misbehave on request."""

import os
import re
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from support.needs import need_program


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


class GitHandler(Handler):
    """git's own server, for the repositories in a folder. Their paths may start with a token."""

    def __init__(self, *arguments, folder):
        self.folder = folder
        super().__init__(*arguments)

    def do_GET(self):
        address = urlsplit(self.path)
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": re.sub("^/t/[^/]+", "", address.path),
            "QUERY_STRING": address.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        done = subprocess.run(["git", "http-backend"], input=sent, env=env, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), headers, len(body))
        self.wfile.write(body)

    do_POST = do_GET


def serving_git(folder, tls=None):
    return serving(partial(GitHandler, folder=folder), tls)


def own_certificate(folder):
    """A server's side of it. A client must be told to trust FOLDER/site.pem."""
    made = "req -x509 -newkey rsa:2048 -nodes -subj /CN=site -addext subjectAltName=IP:127.0.0.1"
    command = [need_program("openssl"), *made.split(), "-keyout", "site.key", "-out", "site.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "site.pem", folder / "site.key")
    return context


class FolderHandler(SimpleHTTPRequestHandler):
    log_message = Handler.log_message


@contextmanager
def serving(handler=Handler, tls=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.site = Site()
    server.site.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server.site
    finally:
        server.shutdown()
        server.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        outage = self.server.outage
        with suppress(OSError), socket.create_connection(self.server.behind) as behind:
            threading.Thread(target=self.pass_back, args=(behind,), daemon=True).start()
            while chunk := self.request.recv(1 << 16):
                fault = outage(chunk)
                if isinstance(fault, int):
                    head = f"HTTP/1.1 {fault} Busy\r\nRetry-After: 3\r\nContent-Length: 0"
                    self.request.sendall(f"{head}\r\nConnection: close\r\n\r\n".encode())
                if fault:
                    behind.shutdown(socket.SHUT_RDWR)
                    return
                behind.sendall(chunk)
            behind.shutdown(socket.SHUT_RDWR)

    def pass_back(self, behind):
        with suppress(OSError):
            while chunk := behind.recv(1 << 16):
                self.request.sendall(chunk)
            self.request.shutdown(socket.SHUT_WR)


@contextmanager
def relaying(url, outage):
    """Yield the address of a relay to a real server.

    `outage` sees each piece that a client sends. It may stall, and it returns a status to answer
    with, "drop" to hang up, or None to pass the piece on.
    """
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as relay:
        relay.daemon_threads, relay.outage = True, outage
        relay.behind = ("127.0.0.1", urlsplit(url).port)
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}"
        finally:
            relay.shutdown()


def failing(*faults, at=b""):
    """An outage in which the first requests that start with `at` meet these faults."""
    left = list(faults)
    return lambda chunk: left.pop(0) if left and chunk.startswith(at) else None


class Outage:
    """Once it is armed, it begins with a request that starts with `at`, and then affects all."""

    def __init__(self, kind, seconds, at):
        self.kind, self.seconds, self.at = kind, seconds, at
        self.armed, self.began = False, None

    def __call__(self, chunk):
        if self.armed and self.began is None and chunk.startswith(self.at):
            self.began = time.monotonic()
        passed = time.monotonic() - self.began if self.began else self.seconds
        if passed >= self.seconds:
            return None
        if self.kind == "stall":
            return time.sleep(self.seconds - passed)
        return (429, 503, "drop")[int(3 * passed / self.seconds)]


def serving_folder(folder):
    """As any plain web server would."""
    return serving(partial(FolderHandler, directory=folder))
