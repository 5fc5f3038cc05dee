"""Real MCP servers on loopback, in this process: open ones, and one behind the SDK's OAuth."""

import contextlib
import json
import secrets
import socket
import sys
import threading
import time
from pathlib import Path

import httpx2
import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken
from starlette.datastructures import Headers
from starlette.responses import Response

from desktop.tools.mcp.servers import McpServerConfig
from tests.support.cli import wait_until


def plain_server(**answers):
    """See `plain_mcp_server.py`. In a method's name, `_` stands for `/`."""
    script = Path(__file__).with_name("plain_mcp_server.py")
    given = json.dumps({key.replace("_", "/"): value for key, value in answers.items()})
    return McpServerConfig((sys.executable, "-I", "-S", str(script), given))


def browse(url):
    """As a person who agrees to everything."""
    return httpx2.get(url, follow_redirects=True, trust_env=False)


class Accounts:
    """An authorization server's records. A refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.denies = [], False

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        back, code = str(params.redirect_uri), secrets.token_hex(8)
        if self.denies:
            return construct_redirect_uri(back, error="access_denied", state=params.state)
        asked = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **asked
        )
        return construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        return self._issue(client, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, scopes):
        # As long as a large JWT, and so too long for one of Windows' credentials.
        access, refresh = "access-" + secrets.token_hex(1500), "refresh-" + secrets.token_hex(8)
        whose = {"client_id": client.client_id, "scopes": scopes}
        self.access[access] = AccessToken(token=access, **whose)
        self.refresh[refresh] = RefreshToken(token=refresh, **whose)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


class Site(contextlib.AbstractContextManager):
    """`intercept` is given each request's scope, and may return a response of its own."""

    def __init__(self, sse_path="", signs_in=False, registers=True):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.url = self.origin + (sse_path or "/mcp")
        self.accounts, self.requests, self.intercept = Accounts(), [], lambda _: None
        settings = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(
                enabled=registers, default_scopes=["write"]
            ),
            revocation_options=RevocationOptions(enabled=True),
        )
        guard = {"auth": settings, "auth_server_provider": self.accounts} if signs_in else {}
        self.server = server = MCPServer("library", **guard)
        _stock(server)
        self._app = server.sse_app(sse_path=sse_path) if sse_path else server.streamable_http_app()
        options = {"log_config": None, "timeout_graceful_shutdown": 1, "interface": "asgi3"}
        self._uvicorn = uvicorn.Server(uvicorn.Config(self._serve, **options))
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=[[self._socket]], daemon=True
        )
        self._thread.start()
        wait_until(lambda: self._uvicorn.started)

    def __exit__(self, *_):
        self._uvicorn.should_exit = True
        self._thread.join()

    def refuse(self, status, challenge="", unless=lambda token: False):
        def intercept(scope):
            token = Headers(scope=scope).get("authorization", "").removeprefix("Bearer ")
            if scope["path"] == "/mcp" and not unless(token):
                return Response("", status, {"WWW-Authenticate": challenge})
            return None

        self.intercept = intercept

    async def _serve(self, scope, receive, send):
        if is_request := scope["type"] == "http":
            self.requests.append((scope["path"], scope["query_string"], Headers(scope=scope)))
        await ((is_request and self.intercept(scope)) or self._app)(scope, receive, send)


def _stock(server):
    @server.tool()
    def add(a: int, b: int) -> str:
        return str(a + b)

    @server.tool()
    def complain(about: str) -> str:
        raise ToolError(about)

    @server.resource("notes://shelf/otters.md", title="<b>Otters", description="<i>On rivers")
    def otters():
        return "# Otters\n\nThey hold hands."

    @server.resource("notes://page", name="page", mime_type="text/html")
    def page():
        return "<meta charset=latin1><h1>Café</h1><script>hidden()</script>"

    @server.resource("notes://animal/{kind}{?mood}", name="animal")
    def animal(kind: str, mood: str = "calm"):
        return f"The {kind} is {mood}."

    @server.prompt(description="Looks over <b>code")
    def review(code: str, tone: str = "kindly"):
        return f"Review <b>{code}</b> {tone}."

    @server.prompt()
    def sum_up():
        notes = {
            "type": "resource",
            "resource": {"uri": "notes://x/minutes.txt", "text": "We met."},
        }
        return ["Sum this up.", {"role": "user", "content": notes}]
