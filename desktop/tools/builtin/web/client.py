"""One HTTP request, to an address that was checked, within limits of size and time.

It goes straight to a transport: a client would add cookies, and follow redirects unchecked.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio
import anyio.to_thread
import httpx2
from socksio import SOCKSError

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from desktop import __version__
from desktop.common.proxies import proxy_for
from desktop.tools.builtin.web import addresses

LARGEST = 10_000_000  # bytes, once decompressed
PATIENCE_S: float = 30  # for all the requests of one call
MOST_REDIRECTS = 5
_CONNECT_S = 6
_NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, SOCKSError)
_HEADERS = {
    "User-Agent": f"Mozilla/5.0 (compatible; Homespun/{__version__})",
    "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
    "Accept-Encoding": "gzip, deflate",
}


def _resolve(host: str) -> list[str]:
    return [str(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def _transport(proxy: str | None) -> httpx2.AsyncBaseTransport:
    return httpx2.AsyncHTTPTransport(proxy=proxy)


class Network(NamedTuple):
    """All that reaches out, so that tests can supply their own."""

    resolve: Callable[[str], list[str]] = _resolve
    transport: Callable[[str | None], httpx2.AsyncBaseTransport] = _transport


class Answer(NamedTuple):
    url: httpx2.URL
    status: int
    headers: httpx2.Headers
    body: bytes


@dataclass
class Client:
    """For one call of a tool."""

    network: Network
    cancel: CancelToken
    sent: list[str] = field(default_factory=list)  # each request, without its headers

    def get(self, url: httpx2.URL) -> Answer:
        """Follows redirects, each to a public address."""
        left = PATIENCE_S
        for _ in range(MOST_REDIRECTS + 1):
            answer, left = anyio.run(self._timed, _request("GET", url), False, left)
            if not _is_redirect(answer.status, answer.headers):
                return answer
            try:
                url = addresses.public_url(str(url.join(answer.headers["Location"])))
            except (httpx2.InvalidURL, ValueError):
                raise _failed(url, "redirected to a malformed address") from None
        raise _failed(answer.url, f"redirected more than {MOST_REDIRECTS} times")

    def ask(
        self, url: httpx2.URL, headers: Mapping[str, str], body: str = "", is_own: bool = False
    ) -> Answer:
        """Follows no redirect, which would take the key along. The user's own may be private."""
        request = _request("POST" if body else "GET", url, headers, body)
        return anyio.run(self._timed, request, is_own, PATIENCE_S)[0]

    async def _timed(
        self, request: httpx2.Request, is_own: bool, seconds: float
    ) -> tuple[Answer, float]:
        """With the seconds that are left."""
        self.cancel.check()
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.call_soon_threadsafe(scope.cancel)

        with anyio.move_on_after(seconds) as scope, self.cancel.on_cancel(stop):
            return await self._send(request, is_own), scope.deadline - anyio.current_time()
        if self.cancel.cancelled:
            raise Cancelled
        raise _failed(request.url, f"did not finish answering within {PATIENCE_S:g} s")

    async def _send(self, request: httpx2.Request, is_own: bool) -> Answer:
        url, host = request.url, addresses.host_of(request.url)
        self.sent.append(f"{request.method} {url}\n{request.content.decode()}".strip())
        found = await self._addresses_of(url)
        if not is_own:
            try:
                addresses.require_public(host, found)
            except HomespunError:
                self.sent[-1] = f"DNS {host}"
                raise
        is_public = all(map(addresses.is_public, found))
        proxy = proxy_for(url.scheme, host) if is_public else None
        # Two of each family, since a network often has a broken route for one of them.
        *others, last = [a for a in found if ":" not in a][:2] + [a for a in found if ":" in a][:2]
        try:
            async with self.network.transport(proxy) as transport:
                for address in others:
                    try:
                        return await _exchange(transport, request, address)
                    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                        if _is_untrusted(error):
                            raise
                return await _exchange(transport, request, last)
        except (httpx2.RequestError, SOCKSError, OSError) as error:
            raise _explained(url, error, bool(proxy)) from None

    async def _addresses_of(self, url: httpx2.URL) -> list[str]:
        if addresses.literal(host := addresses.host_of(url)):
            return [host]
        try:
            resolve = self.network.resolve
            found = await anyio.to_thread.run_sync(resolve, host, abandon_on_cancel=True)
        except (OSError, UnicodeError):
            found = []
        if not found:
            self.sent[-1] = f"DNS {host}"
            raise _failed(url, "was not found", "Check the address, and that you are online.")
        return list(dict.fromkeys(found))


def _request(
    method: str, url: httpx2.URL, headers: Mapping[str, str] | None = None, body: str = ""
) -> httpx2.Request:
    return httpx2.Request(method, url, headers={**_HEADERS, **(headers or {})}, content=body)


async def _exchange(
    transport: httpx2.AsyncBaseTransport, request: httpx2.Request, address: str
) -> Answer:
    """Only the Host header and TLS get the name, so nothing can resolve it a second time."""
    url = request.url
    pinned = httpx2.Request(
        request.method,
        url.copy_with(host=address),
        headers=request.headers,
        content=request.content,
        extensions={
            "sni_hostname": addresses.host_of(url).removesuffix("."),
            "timeout": {"connect": _CONNECT_S},
        },
    )
    response, body = await transport.handle_async_request(pinned), bytearray()
    try:
        if not _is_redirect(response.status_code, response.headers):
            # Nested, a few bytes can keep the decoders busy without yielding any.
            if len(response.headers.get_list("Content-Encoding", split_commas=True)) > 1:
                raise _failed(url, "sent an answer that is compressed more than once")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > LARGEST:
                    remedy = "Use a smaller page, or download this one and attach it."
                    raise _failed(url, f"sent more than {size_text(LARGEST)}", remedy)
    finally:
        await response.aclose()
    return Answer(url, response.status_code, response.headers, bytes(body))


def _is_redirect(status: int, headers: httpx2.Headers) -> bool:
    return status in (301, 302, 303, 307, 308) and "Location" in headers


def _is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _explained(url: httpx2.URL, error: Exception, has_proxy: bool) -> HomespunError:
    """Never in the error's own words, which may quote a header or the proxy's password."""
    if _is_untrusted(error):
        remedy = "If it is yours, add its authority to the system's certificates."
        return _failed(url, "has a certificate that cannot be trusted", remedy)
    if not isinstance(error, _NOT_CONNECTED):
        return _failed(url, "sent a broken answer")
    if has_proxy:
        remedy = "Check the proxy, and that it allows connections by IP address."
        return _failed(url, "could not be reached through the proxy", remedy)
    return _failed(url, "could not be reached", "Check the address, and that you are online.")


def _failed(url: httpx2.URL, problem: str, remedy: str = "") -> HomespunError:
    remedy = remedy or "Try again later, or use another source."
    return HomespunError("network", f"{addresses.host_of(url)} {problem}.", remedy)
