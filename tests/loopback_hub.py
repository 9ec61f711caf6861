"""Enough of the Hub, on 127.0.0.1, for the real client to push a model and load it back."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKEN = "hf_loopback"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.files, self.visibility, self.refuses_commits = {}, {}, False


def sha(value):
    return hashlib.sha1(repr(value).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/validate-yaml":
            return self.reply({})
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "bad token"}, 401)
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization'] or 'me'}/{asked['name']}"
            hub.files.setdefault(repo, {})
            hub.visibility.setdefault(repo, asked.get("visibility"))
            return self.reply({"url": f"{hub.url}/{repo}"})
        repo, action = re.match(r"/api/models/([^/]+/[^/]+)/(\w+)", self.path).groups()
        if action == "preupload":
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply({"files": [{"path": file["path"]} | modes for file in json.loads(body)["files"]]})
        if hub.refuses_commits:
            return self.reply({"error": "over quota"}, 403)
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                hub.files[repo][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del hub.files[repo][line["value"]["path"]]
        commit = sha(hub.files[repo])
        return self.reply({"commitUrl": f"{hub.url}/{repo}/commit/{commit}", "commitOid": commit})

    def do_GET(self):
        path = unquote(urlparse(self.path).path)
        if path == "/api/whoami-v2":
            return self.reply({"name": "me"}, 200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
        found = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/[^/]+/?(.*))?", path)
        if not found or found[1] not in self.server.files:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        (repo, action, name), files = found.groups(), self.server.files[found[1]]
        if action in (None, "revision"):
            return self.reply({"id": repo, "sha": sha(files), "siblings": [{"rfilename": name} for name in files]})
        if action == "tree" and not name:
            return self.reply([{"type": "file", "path": n, "size": len(c), "oid": sha(c)} for n, c in files.items()])
        if name not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha(files))
        return self.reply(files[name], X_Repo_Commit=sha(files), ETag=f'"{sha(files[name])}"')

    do_HEAD = do_GET
