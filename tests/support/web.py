"""A web on loopback. Its resolver asks nobody, and its transport dials only its own two servers."""

import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx2
import trustme

from desktop.tools.builtin.web.client import Network

PUBLIC, OTHER_PUBLIC = "11.0.0.1", "11.0.0.2"  # labels that pass the guard, and are never dialled
NAMES = ("site.test", "other.test", "api.search.brave.com", "api.tavily.com")


class Seen(NamedTuple):
    method: str
    path: str
    headers: object
    body: str


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web = self.server.web
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        web.seen.append(Seen(self.command, self.path, self.headers, body))
        status, headers, content = web.pages.get(self.path.partition("?")[0], (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        try:
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)
        except OSError:
            web.hung_up.set()

    def do_POST(self):
        self.do_GET()

    def do_CONNECT(self):
        """As a proxy, whose every tunnel ends in this web."""
        self.server.web.tunnels.append(self.path)
        self.send_response(200)
        self.end_headers()
        with self.server.web.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def log_message(self, *_):
        pass


class _Transport(httpx2.AsyncHTTPTransport):
    def __init__(self, web, proxy):
        assert proxy in (None, web.proxy)
        super().__init__(verify=web.trust, proxy=proxy)
        self._web, self._has_proxy = web, bool(proxy)

    async def handle_async_request(self, request):
        self._web.dialled.append(request.url.host)
        if request.url.host in self._web.down:
            raise httpx2.ConnectError("It is down.")
        if not self._has_proxy:
            request.url = request.url.copy_with(
                host="127.0.0.1", port=self._web.ports[request.url.scheme]
            )
        return await super().handle_async_request(request)


class Web(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*NAMES).configure_cert(tls)
        self.tls, self.trust, self.ports = tls, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), {}
        authority.configure_trust(self.trust)
        for scheme in ("http", "https"):
            server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
            if scheme == "https":
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.web, self.ports[scheme] = self, server.server_port
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            self.callback(server.shutdown)
        self.network = Network(lambda host: self.resolve(host), lambda via: _Transport(self, via))
        self.proxy = f"http://127.0.0.1:{self.ports['http']}"
        self.reset()

    def reset(self):
        self.names = {name: [PUBLIC] for name in NAMES}
        self.pages, self.seen, self.resolved, self.dialled, self.down = {}, [], [], [], set()
        self.tunnels, self.hung_up = [], threading.Event()
        return self

    def resolve(self, host):
        self.resolved.append(host)
        if host not in self.names:
            raise OSError("There is no such name.")
        return self.names[host]

    def page(self, path, content, kind="text/html", status=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        content = content.encode() if isinstance(content, str) else content
        self.pages[path] = (status, {"Content-Type": kind} | headers, content)

    def json(self, path, value, status=200):
        self.page(path, json.dumps(value), "application/json", status)

    def redirect(self, path, to, **headers):
        self.page(path, "", status=302, Location=to, **headers)
