"""Checks before routing: the Host, the Origin, the key, and the body's size and syntax."""

import contextlib
import hmac
import re
from functools import partial

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from backends.common.addresses import is_loopback
from backends.common.units import size_text
from desktop.api.access import Access
from desktop.api.body import MAX_BODY_BYTES, TRANSCRIPTIONS, decode, off_loop, rare_full_collections
from desktop.api.dialect import ErrorHandler
from desktop.api.errors import ApiError

_LARGE_BODY = 500_000  # bytes
_FROM_CONTAINERS = ("host.docker.internal", "host.containers.internal")  # no web site's names


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: Access, errors: ErrorHandler) -> None:
        self._app, self._access, self._errors = app, access, errors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with contextlib.ExitStack() as stack:
            await self._serve(scope, receive, send, stack)

    async def _serve(
        self, scope: Scope, receive: Receive, send: Send, stack: contextlib.ExitStack
    ) -> None:
        request = Request(scope, receive)
        try:
            self._check_sender(request)
            # Ollama's command uploads a whole model there, and the route only refuses it.
            is_upload = scope["path"].startswith("/api/blobs/")
            body = b"" if is_upload else await _read_body(request)
            if len(body) > _LARGE_BODY:
                stack.enter_context(rare_full_collections())
            is_form = scope["path"] == TRANSCRIPTIONS
            if request.method == "POST" and not (is_upload or is_form):
                scope["document"], body = await off_loop(partial(decode, body))
        except ClientDisconnect:
            return
        except ApiError as error:
            response = await self._errors.respond(request, error)
            await response(scope, receive, send)
            return
        # `curl -d` labels JSON as a form. Web pages are kept out by their origin, not by this.
        if not is_form:
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)

    def _check_sender(self, request: Request) -> None:
        headers, access = request.headers, self._access
        # Against DNS rebinding. Beyond loopback the key does that, since a site cannot know it.
        host = re.sub(r":\d*$", "", headers.get("host", "")).strip("[]").lower()
        if is_loopback(access.host) and not (is_loopback(host) or host in _FROM_CONTAINERS):
            raise ApiError(f"The Host “{host[:80]}” is not this computer. Use localhost.", 403)
        origin = headers.get("origin")
        from_a_page = origin is not None or headers.get("sec-fetch-site", "none") != "none"
        if from_a_page and origin not in access.origins:
            raise ApiError(
                f"Web pages may not use this API. If you trust “{(origin or 'it')[:80]}”, allow it "
                "on Homespun's API page, or with `--allow-origin`.",
                403,
            )
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        offered = (bearer.strip() * (scheme.lower() == "bearer"), headers.get("x-api-key", ""))
        has_key = any(hmac.compare_digest(each.encode(), access.key.encode()) for each in offered)
        if access.key and not has_key and request.scope["path"] != "/health":
            message = "The key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise ApiError(message, 401, "invalid_api_key")


async def _read_body(request: Request) -> bytes:
    too_large = ApiError(f"The request is over {size_text(MAX_BODY_BYTES)}. Send less.", 413)
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)
