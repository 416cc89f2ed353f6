"""A stand-in for GitHub's releases: the four calls that kiln makes, and downloads."""

import json
from urllib.parse import parse_qs, unquote, urlsplit

from support.server import Handler
from support.wheelhouse import sha256

TOKEN = "a-token-for-the-tests"


class GitHub(Handler):
    def reply(self, status, value=None):
        body = json.dumps(value).encode() if value else b""
        self.answer(status, length=len(body))
        self.wfile.write(body)

    def release(self, tag):
        site, folder = self.server.site, f"/o/r/releases/download/{tag}/"
        assets = [
            {
                "name": path[len(folder) :],
                "url": site.url + path,
                "digest": f"sha256:{sha256(data)}",
            }
            for path, data in site.files.items()
            if path.startswith(folder)
        ]
        return {"upload_url": f"{site.url}{folder}{{?name,label}}", "assets": assets}

    def do_GET(self):
        if "/releases/tags/" not in self.path:
            return super().do_GET()
        tag = self.path.rpartition("/")[2]
        return (
            self.reply(200, self.release(tag)) if tag in self.server.site.files else self.reply(404)
        )

    def do_POST(self):
        body, url = self.rfile.read(int(self.headers["Content-Length"])), urlsplit(self.path)
        files = self.server.site.files
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401)
        if url.path == "/repos/o/r/releases":
            files[tag := json.loads(body)["tag_name"]] = b""
            return self.reply(201, self.release(tag))
        (name,) = parse_qs(url.query)["name"]
        if url.path + name in files:
            return self.reply(422)
        files[url.path + name] = body
        return self.reply(201, {"name": name})

    def do_DELETE(self):
        del self.server.site.files[unquote(self.path)]
        self.reply(204)


def settings(site):
    return {"GITHUB_API_URL": site.url, "GITHUB_SERVER_URL": site.url, "GITHUB_TOKEN": TOKEN}
