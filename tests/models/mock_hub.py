"""A loopback HTTP server with the hub's routes for file lists and files."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRUNCATED = "truncated"


class MockHub(ThreadingHTTPServer):
    """Serves the same commits under every repository name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}
        self.refs = {}
        self.failures = {}
        """For (method, filename), an iterator of (status, headers) to send before the real response."""
        self.requests = []

    def add_commit(self, filenames, commit=None, branch="main"):
        commit = commit or f"{len(self.commits) + 1:040x}"
        self.commits[commit] = {filename: f"content of {filename}".encode() for filename in filenames}
        self.refs[branch] = commit
        return commit


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        route = re.fullmatch(r"/api/models/[^/]+/[^/]+(?:/revision/([^/]+))?()", self.path.partition("?")[0])
        route = route or re.fullmatch(r"/[^/]+/[^/]+/resolve/([^/]+)/(.+)", self.path)
        if not route:
            return self.send(404)
        revision, filename = route[1] or "main", route[2]
        self.server.requests.append((self.command, filename))
        failure = next(self.server.failures.get((self.command, filename), iter(())), None)
        if failure and failure != TRUNCATED:
            return self.send(*failure)
        commit = self.server.refs.get(revision, revision)
        if (files := self.server.commits.get(commit)) is None:
            return self.send(404, {"X-Error-Code": "RevisionNotFound"})
        if not filename:
            info = {"id": "owner/model", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return self.send(200, body=json.dumps(info).encode())
        if filename not in files:
            return self.send(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(files[filename]).hexdigest()}
        return self.send(200, headers, files[filename][: 3 if failure else None])

    do_HEAD = do_GET

    def send(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
