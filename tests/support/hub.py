"""A Hugging Face hub on loopback, with the faults that real ones have."""

import hashlib
import json
import re
import threading
import time
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN, REFRESH_TOKEN = "hf_accepted", "renews"
_PAGE = 3
_BLOCK = 1 << 20
_LFS = (".gguf", ".safetensors")


@lru_cache(maxsize=16)
def _digest(kind, data):
    return hashlib.new(
        kind, b"blob %d\0" % len(data) + data if kind == "sha1" else data
    ).hexdigest()


def commit_of(files):
    return hashlib.sha1(
        "".join(_digest("sha1", data) for data in files.values()).encode()
    ).hexdigest()


class Hub:
    def __init__(self, tls=None):
        self.repositories = {}
        self.refusals = {}  # repository: (status, error code)
        self.details = {}  # repository: what search says of it
        self.search_is_down = False
        self.gated = set()
        self.bytes_per_s = None  # for each connection
        self.requests = []  # (path, headers)
        self.sent = {}  # file: bytes of it served
        self.replacements = {}  # file: (content type, body)
        self.busy_replies = 0
        self.busy_listings = 0
        self.busy_headers = {"Retry-After": "0"}
        self.expired_tokens = set()
        self.drop_after = None
        self.stall_at = None
        self.ignores_range = False
        self.redirects_to = None
        self.counting = threading.Lock()
        self.stalled, self.resume = threading.Event(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.address = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        _digest.cache_clear()  # an equal file from before would be compared whole at every request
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
        if url.path == "/api/models":
            self._search(hub, url)
        elif url.path == "/api/whoami-v2":
            known = self.headers["Authorization"] == f"Bearer {TOKEN}"
            self._json({"name": "tester"}) if known else self._send(401, {})
        elif self.headers.get("Authorization", "").removeprefix("Bearer ") in hub.expired_tokens:
            self._send(401, {})
        elif api and hub.busy_listings:
            hub.busy_listings -= 1
            self._send(429, hub.busy_headers)
        elif repository in hub.refusals:
            status, code = hub.refusals[repository]
            self._send(status, headers={"X-Error-Code": code} if code else {})
        elif repository not in hub.repositories:
            self._send(404, headers={"X-Error-Code": "RepoNotFound"})
        elif file:
            self._file(hub, repository, file[2], unquote(file[3]))
        elif api[2] == "tree":
            self._tree(hub, repository, url)
        else:
            commit, is_gated = commit_of(hub.repositories[repository]), repository in hub.gated
            self._json(
                {"id": repository, "sha": commit, "tags": ["license:mit"], "gated": is_gated}
            )

    do_HEAD = do_GET  # noqa: N815

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if (self.path, form.get("refresh_token")) == ("/oauth/token", [REFRESH_TOKEN]):
            self._json({"access_token": TOKEN, "expires_in": 30 * 24 * 3600})
        else:
            self._send(400, {})

    def _search(self, hub, url):
        if hub.search_is_down:
            return self._send(503, {})
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        hits = [
            {"id": name, "downloads": 0, "likes": 0} | hub.details.get(name, {})
            for name, files in hub.repositories.items()
            if query.get("search", "").lower() in name.lower()
            if any(file.endswith(".gguf") for file in files) == (query["filter"] == "gguf")
        ]
        return self._page(sorted(hits, key=lambda hit: -hit.get(query["sort"], 0)), url)

    def _tree(self, hub, repository, url):
        entries = []
        for path, data in hub.repositories[repository].items():
            blob = _digest("sha1", data)
            entries.append({"type": "file", "path": path, "size": len(data), "oid": blob})
            if path.endswith(_LFS):
                sha256 = _digest("sha256", data)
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
        if repository in hub.gated and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._send(403, headers={"X-Error-Code": "GatedRepo"})
        if revision not in ("main", commit_of(files)) or name not in files:
            return self._send(404, headers={"X-Error-Code": "EntryNotFound"})
        if hub.redirects_to:
            return self._send(302, headers={"Location": hub.redirects_to + self.path})
        if hub.busy_replies:
            hub.busy_replies -= 1
            return self._send(429, hub.busy_headers)

        kind, data = hub.replacements.get(name, ("application/octet-stream", files[name]))
        etag = _digest("sha256", files[name])
        headers = {"Content-Type": kind, "ETag": f'"{etag}"', "X-Repo-Commit": commit_of(files)}
        start, end, data = 0, len(data), memoryview(data)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if partial := wanted and not hub.ignores_range:
            start, end = int(wanted[1]), min(end, int(wanted[2] or end) + 1)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        self._send(206 if partial else 200, headers=headers, length=end - start)
        if self.command == "HEAD":
            return None
        if hub.drop_after and end - start > hub.drop_after:
            end, self.close_connection = start + hub.drop_after, True
        if hub.stall_at and start <= hub.stall_at < end and not hub.resume.is_set():
            self._write(hub, name, data[start : hub.stall_at])
            start = hub.stall_at
            hub.stalled.set()
            hub.resume.wait(60)
        return self._write(hub, name, data[start:end])

    def _write(self, hub, name, data):
        for start in range(0, len(data), _BLOCK):
            block = data[start : start + _BLOCK]
            with hub.counting:
                hub.sent[name] = hub.sent.get(name, 0) + len(block)
            self.wfile.write(block)
            if hub.bytes_per_s:
                time.sleep(len(block) / hub.bytes_per_s)

    def _json(self, value, headers=None):
        body = json.dumps(value).encode()
        self._send(200, {"Content-Type": "application/json", **(headers or {})}, len(body))
        self.wfile.write(body)

    def _send(self, status, headers, length=0):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()
