"""A Hugging Face hub on loopback, with the faults that real ones have."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_PAGE = 3
_LFS = (".gguf", ".safetensors")


def commit_of(files):
    return hashlib.sha1(b"".join(files.values())).hexdigest()


class Hub:
    def __init__(self, tls=None):
        self.repositories = {}
        self.refusals = {}  # repository: (status, error code)
        self.gated = set()
        self.requests = []  # (path, headers)
        self.sent = {}  # file: bytes of it served
        self.replacements = {}  # file: (content type, body)
        self.busy_replies = 0
        self.drop_after = None
        self.stall_at = None
        self.ignores_range = False
        self.redirects_to = None
        self.stalled, self.resume = threading.Event(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.address = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.resume.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.requests.append((url.path, self.headers))
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/[^/]+)?", url.path)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", url.path)
        repository = (api or file or [None, None])[1]
        if repository in hub.refusals:
            status, code = hub.refusals[repository]
            self._send(status, headers={"X-Error-Code": code} if code else {})
        elif repository not in hub.repositories:
            self._send(404, headers={"X-Error-Code": "RepoNotFound"})
        elif file:
            self._file(hub, repository, file[2], unquote(file[3]))
        elif api[2] == "tree":
            self._tree(hub, repository, url)
        else:
            self._json({"id": repository, "sha": commit_of(hub.repositories[repository])})

    def _tree(self, hub, repository, url):
        entries = []
        for path, data in hub.repositories[repository].items():
            blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            entries.append({"type": "file", "path": path, "size": len(data), "oid": blob})
            if path.endswith(_LFS):
                sha256 = hashlib.sha256(data).hexdigest()
                entries[-1]["lfs"] = {"oid": sha256, "size": len(data), "pointerSize": 134}
        self._page(entries, url)

    def _page(self, entries, url):
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        query = re.sub(r"&?cursor=\d+", "", url.query)
        scheme = "https" if hasattr(self.connection, "cipher") else "http"
        following = f"{scheme}://{self.headers['Host']}{url.path}?{query}&cursor={start + _PAGE}"
        link = f'<{following}>; rel="next"'
        more = {"Link": link} if start + _PAGE < len(entries) else {}
        self._json(entries[start : start + _PAGE], more)

    def _file(self, hub, repository, revision, name):
        files = hub.repositories[repository]
        if repository in hub.gated:
            return self._send(403, headers={"X-Error-Code": "GatedRepo"})
        if revision != commit_of(files) or name not in files:
            return self._send(404, headers={"X-Error-Code": "EntryNotFound"})
        if hub.redirects_to:
            return self._send(302, headers={"Location": hub.redirects_to + self.path})
        if hub.busy_replies:
            hub.busy_replies -= 1
            return self._send(429, headers={"Retry-After": "0"})

        kind, data = hub.replacements.get(name, ("application/octet-stream", files[name]))
        start, end, headers = 0, len(data), {"Content-Type": kind}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if partial := wanted and not hub.ignores_range:
            start, end = int(wanted[1]), min(end, int(wanted[2] or end) + 1)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        self._send(206 if partial else 200, headers=headers, length=end - start)
        if hub.drop_after and end - start > hub.drop_after:
            end, self.close_connection = start + hub.drop_after, True
        if hub.stall_at and start <= hub.stall_at < end and not hub.resume.is_set():
            self._write(hub, name, data[start : hub.stall_at])
            start = hub.stall_at
            hub.stalled.set()
            hub.resume.wait(60)
        return self._write(hub, name, data[start:end])

    def _write(self, hub, name, data):
        hub.sent[name] = hub.sent.get(name, 0) + len(data)
        self.wfile.write(data)

    def _json(self, value, headers=None):
        body = json.dumps(value).encode()
        self._send(200, {"Content-Type": "application/json", **(headers or {})}, len(body))
        self.wfile.write(body)

    def _send(self, status, headers, length=0):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()
