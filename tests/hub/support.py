import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def contents(folder):
    """Every name under the folder, with its bytes if it is a file."""
    found = sorted(folder.rglob("*"))
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in found}


class Repositories(ThreadingHTTPServer):
    """Answers /OWNER/NAME/resolve/REVISION/FILE as Hugging Face does, on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions = {}  # (repository, branch or commit): (commit, files)
        self.sent = []
        self.gated = set()
        self.fault = None  # "drop" hangs up, and "portal" answers all with a page
        self.after_sending = lambda name: None

    def push(self, repository, files, branch="main"):
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        for revision in (branch, commit):
            self.revisions[repository, revision] = commit, files
        return commit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        if server.fault:
            return self._answer(200, {}, b"Log in") if server.fault == "portal" else None
        if repository in server.gated:
            return self._answer(401, {"X-Error-Code": "GatedRepo"})
        if repository not in {known for known, _ in server.revisions}:
            return self._answer(401, {"X-Error-Code": "RepoNotFound"})
        if (repository, revision) not in server.revisions:
            return self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = server.revisions[repository, revision]
        if name not in files:
            return self._answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if self.command == "GET":
            server.sent.append(name)
            server.after_sending(name)
        etag = f'"{hashlib.sha1(files[name]).hexdigest()}"'
        return self._answer(200, {"X-Repo-Commit": commit, "ETag": etag}, files[name])

    do_HEAD = do_GET

    def _answer(self, status, headers, body=b""):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Repositories() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
