"""The SDK's errors as sentences with a remedy."""

from collections.abc import Callable

import httpx2
from mcp import MCPError, types
from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
)
from pydantic import ValidationError
from socksio import SOCKSError

from backends.protocol.failure import HomespunError
from desktop.tools.mcp.crash_line import crash_line
from desktop.tools.mcp.servers import DEFAULT_REDIRECT_URI

_CHECK = "Check its settings on the Tools page."
_AS_HEADER = "give its key as a header, such as Authorization=Bearer KEY."
_AGAIN = "Press Sign in to try again."
_BY_REASON = {
    "access_denied": ("was not given your permission", _AGAIN),
    "expired": ("was not signed in to in time", _AGAIN),
    "insecure_server_url": ("cannot be signed in to without HTTPS", "Use its https:// address."),
    "metadata_not_found": ("offers no sign-in", f"Under Edit, {_AS_HEADER}"),
    "port_unavailable": (
        "cannot be signed in to: the port of its redirect address is in use",
        "Close the program that uses it, or register another address and give it under Edit.",
    ),
    "issuer_not_listed": (
        "now signs in somewhere else, so your OAuth client was not sent there",
        "If you expected that, remove the server and add it again.",
    ),
}


class Refused(OAuthError):
    """A 401 or 403 that no sign-in mends. As an `OAuthError`, it fails only its own request."""


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    is_wrapper = is_closed(error) or isinstance(error, OAuthUnavailableError)
    known = (httpx2.TransportError, HomespunError)
    return error.__cause__ if is_wrapper and isinstance(error.__cause__, known) else error


def is_closed(error: BaseException) -> bool:
    return isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED


def explained(
    name: str, error: BaseException, scrub: Callable[[str], str], stderr: str = ""
) -> HomespunError:
    if isinstance(error := innermost(error), HomespunError):
        return error
    if isinstance(error, AuthorizationRequiredError):
        again = " again, to allow more" * (error.reason == "insufficient_scope")
        remedy = "Press Sign in on the Tools page, then try again."
        if error.challenge and not error.challenge.resource_metadata_url:
            remedy += f" If it has no sign-in, {_AS_HEADER}"
        message = f"The server {name} needs you to sign in{again}."
        return HomespunError("access", message, remedy, sign_in=name)
    stderr = scrub(stderr)
    problem, remedy = _described(error, scrub(str(error))[:500], crash_line(stderr))
    details = stderr or scrub(repr(error))
    return HomespunError("network", f"The server {name} {problem}.", remedy, details)


def _described(error: BaseException, words: str, crash: str) -> tuple[str, str]:
    match error:
        case TimeoutError():
            return f"did not answer within {words}", "It starts afresh at the next call."
        case FileNotFoundError():
            return f"cannot start: {words} was not found", "Install it, or give its whole path."
        case Refused():
            return f"refused us ({words})", f"Check what your account may do, or {_AS_HEADER}"
        case PreRegistrationRequiredError():
            return "takes only apps that were registered with it", (
                f"Register one with the redirect address {DEFAULT_REDIRECT_URI}, "
                "and give its client ID under Edit."
            )
        case OAuthError():
            # What follows the SDK's first sentence is advice for programmers.
            said = f"could not be signed in to ({words.partition('. ')[0]})"
            return _BY_REASON.get(error.reason, (said, f"Try again later. {_CHECK}"))
        case httpx2.ProxyError() | SOCKSError():
            remedy = "Check HTTPS_PROXY and ALL_PROXY, or name the server in NO_PROXY."
            return "cannot be reached through the proxy", remedy
        case httpx2.HTTPStatusError():
            return f"answered with HTTP {error.response.status_code}", "Check its address."
        case httpx2.SSEError():
            return "did not answer as an MCP server", "Check its address."
        case httpx2.TransportError():
            return "cannot be reached", "Check that it is running, and its address."
        case MCPError(message="Not Found"):  # the SDK's words for a 404
            return "was not found", "Check its address."
        case ValidationError():
            return "gave an answer that breaks MCP's rules", "Look for a newer version of it."
    if is_closed(error):
        return f"stopped ({crash})" if crash else "stopped", _CHECK
    return f"failed ({words})", _CHECK
