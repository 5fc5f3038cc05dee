"""Talking to the Hugging Face hub. Slow to import, so it is imported on first use."""

import contextlib
import os
import re
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlsplit

import httpcore2
import httpx2
import huggingface_hub
import msgspec
from huggingface_hub.errors import OfflineModeIsEnabled, OIDCError
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]
from socksio import SOCKSError

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError
from desktop.common.proxies import prepare_proxies
from desktop.models.reference import hub_address
from desktop.models.variants import ModelFile

# At the usual 64 KiB, a mirror on a fast network is limited by Python.
httpcore2.HTTP11Connection.READ_NUM_BYTES = 1 << 20

T = TypeVar("T")
_TIMEOUT = httpx2.Timeout(30, connect=10)
_LOOPBACK = ("all://localhost", "all://127.0.0.1", "all://[::1]")
_LONGEST_WAIT_S = 301  # the hub counts requests in windows of five minutes
_MOST_WINDOWS = 3  # that a listing waits for
_SIGN_IN = "Sign in on the Models page or with `homespun login`, or set HF_TOKEN."


class _ModelInfo(msgspec.Struct):
    sha: str | None = None
    tags: list[str] | None = None
    gated: bool | str | None = False  # if so, "auto" or "manual"


class _LargeFile(msgspec.Struct):
    oid: str  # its sha256


class _FileEntry(msgspec.Struct, tag="file"):
    path: str
    size: Annotated[int, msgspec.Meta(ge=0)]
    oid: str  # git's blob id
    lfs: _LargeFile | None = None

    def model_file(self) -> ModelFile:
        if self.lfs:
            return ModelFile(self.path, self.size, sha256=self.lfs.oid)
        return ModelFile(self.path, self.size, git_sha1=self.oid)


class _FolderEntry(msgspec.Struct, tag="directory"):
    pass


@dataclass(frozen=True)
class RepositoryListing:
    repository: str
    revision: str  # a commit, so that every file comes from the same version
    files: tuple[ModelFile, ...]
    licence: str | None = None
    gated: bool = False

    def url(self, file: ModelFile) -> str:
        return huggingface_hub.hf_hub_url(
            self.repository, file.path, revision=self.revision, endpoint=hub_address()
        )


class Sent(NamedTuple):
    position: int  # 0 from a server that ignores ranges and sends everything
    blocks: Iterator[bytes]
    is_range: bool


class _MalformedAnswer(httpx2.HTTPError):
    pass


class Busy(httpx2.HTTPError):
    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code}")
        self.response = response
        self.wait_s = _asked_wait_s(response)


def _asked_wait_s(response: httpx2.Response) -> int:
    # Every answer has RateLimit, so it gives the wait only once it is used up.
    limit = parse_ratelimit_headers(response.headers)
    if response.status_code == 429 and limit and not limit.remaining:
        return min(limit.reset_in_seconds + 1, _LONGEST_WAIT_S)  # the hub rounds down
    wait = response.headers.get("Retry-After", "")
    return min(int(wait), _LONGEST_WAIT_S) if wait.isdecimal() else 0


class _Client(httpx2.Client):
    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return super().send(request, **options)
        except SOCKSError as error:  # which httpx lets through, also if the proxy just hangs up
            raise httpx2.ProxyError("it gave no SOCKS5 answer", request=request) from error


def new_client() -> httpx2.Client:
    """Uses the proxy variables and the system's certificates, and drops the token on a redirect."""
    prepare_proxies()
    return _Client(
        follow_redirects=True,
        timeout=_TIMEOUT,
        mounts=dict.fromkeys(_LOOPBACK),
        event_hooks={"request": [_refuse_if_offline]},
    )


def _refuse_if_offline(_: httpx2.Request) -> None:
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise OfflineModeIsEnabled("HF_HUB_OFFLINE is set")


def _current_token() -> str | None:
    """HF_TOKEN, else the saved one. One from `hf auth login` is renewed as it expires."""
    with contextlib.suppress(OSError, ValueError, OIDCError):  # public models need none
        return (huggingface_hub.get_token() or "").removeprefix("\ufeff") or None
    return None


def _headers(token: str | None = None) -> dict[str, str]:
    token = token or _current_token()
    if token and not (token.isascii() and token.isprintable()):
        raise HomespunError("access", "The Hugging Face token is damaged.", _SIGN_IN)
    return {"User-Agent": "homespun"} | ({"Authorization": f"Bearer {token}"} if token else {})


def _get(
    client: httpx2.Client,
    address: str,
    headers: dict[str, str],
    token: str | None = None,
    stream: bool = False,
) -> httpx2.Response:
    """Blocks, and renewing a token uses the network too."""
    request = client.build_request("GET", address, headers=_headers(token) | headers)
    response = client.send(request, stream=stream)
    # A login that has expired must not shut a person out of public models.
    if response.status_code == 401 and not token and "Authorization" in request.headers:
        del request.headers["Authorization"]
        response.close()
        return client.send(request, stream=stream)
    return response


def get_json(
    client: httpx2.Client,
    address: str,
    kind: type[T],
    cancel: CancelToken,
    token: str | None = None,
) -> tuple[T, str | None]:
    """The answer, checked against `kind`, and the address of its next page."""
    response = cancel.wait_for(lambda: _get(client, address, {}, token))
    response.raise_for_status()
    try:
        answer = msgspec.json.decode(response.content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _MalformedAnswer(str(error)) from error
    # Only the query is taken, so that the token never goes where a header points.
    query = response.links.get("next", {}).get("url", "").partition("?")[2]
    return answer, f"{address.partition('?')[0]}?{query}" if query else None


def _within_limit(ask: Callable[[], T], listener: Listener | None, cancel: CancelToken) -> T:
    for _ in range(_MOST_WINDOWS):
        try:
            return ask()
        except httpx2.HTTPStatusError as error:
            if not (listener and (wait_s := _asked_wait_s(error.response))):
                raise
        listener(Progress("find", note=f"the server is busy; waiting {wait_s} s to retry"))
        cancel.sleep(wait_s)
    return ask()


def list_files(
    repository: str, revision: str | None, cancel: CancelToken, listener: Listener | None = None
) -> RepositoryListing:
    """Not through `HfApi`, which meets a malformed answer with a KeyError or a TypeError.

    It waits for a rate limit to end only if it has a `listener` to tell.
    """
    base = f"{hub_address()}/api/models/{repository}"
    files: list[ModelFile] = []
    with explained(repository), new_client() as client:
        address = f"{base}/revision/{quote(revision, safe='')}" if revision else base
        ask_info = partial(get_json, client, address, _ModelInfo, cancel)
        info, _ = _within_limit(ask_info, listener, cancel)
        commit = info.sha or revision or "main"
        page: str | None = f"{base}/tree/{quote(commit, safe='')}?recursive=true"
        while page:
            ask_page = partial(get_json, client, page, list[_FileEntry | _FolderEntry], cancel)
            entries, page = _within_limit(ask_page, listener, cancel)
            files += [each.model_file() for each in entries if isinstance(each, _FileEntry)]
    licences = [tag.partition(":")[2] for tag in info.tags or () if tag.startswith("license:")]
    return RepositoryListing(
        repository, commit, tuple(files), ", ".join(licences) or None, bool(info.gated)
    )


@contextlib.contextmanager
def open_range(
    client: httpx2.Client,
    listing: RepositoryListing,
    file: ModelFile,
    start: int,
    end: int,
    cancel: CancelToken,
) -> Iterator[Sent]:
    wanted = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    response = cancel.wait_for(lambda: _get(client, listing.url(file), wanted, stream=True))
    with contextlib.closing(response), cancel.on_cancel(lambda: _hang_up(response)):
        if response.status_code in (408, 429) or response.is_server_error:
            raise Busy(response)
        if not response.is_success:
            raise refusal(response, listing.repository)
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise corrupt(listing, file, "the server sent a web page in its place")
        is_range = response.status_code == 206
        sent_from = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        if is_range and (not sent_from or int(sent_from[1]) != start):
            raise corrupt(listing, file, "the server sent the wrong part of it")
        yield Sent(start if is_range else 0, response.iter_bytes(), is_range)


def _hang_up(response: httpx2.Response) -> None:
    """Wake a read that is blocked on a stalled connection."""
    with contextlib.suppress(OSError, KeyError, AttributeError):
        response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def corrupt(listing: RepositoryListing, file: ModelFile, reason: str) -> HomespunError:
    return HomespunError(
        "corrupt_download",
        f"{file.name} from {listing.repository} did not arrive whole: {reason}.",
        "Try again. If it keeps happening, check for a proxy or a network sign-in page.",
    )


@contextlib.contextmanager
def explained(subject: str) -> Iterator[None]:
    """Puts the network's faults into words. Anything else is our bug, and passes through."""
    try:
        yield
    # A UnicodeError is how a name lookup refuses a malformed host name.
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        raise explain(error, subject) from error


def explain(error: Exception, repository: str) -> HomespunError:
    host = urlsplit(hub_address()).netloc or hub_address()
    if isinstance(response := getattr(error, "response", None), httpx2.Response):
        return refusal(response, repository)
    remedy = "Check your connection and any proxy, then try again. Installed models work offline."
    if isinstance(error, OfflineModeIsEnabled):
        message = f"{repository} is not on this computer, and HF_HUB_OFFLINE forbids fetching it."
        remedy = "Unset HF_HUB_OFFLINE, or choose an installed model."
    elif isinstance(error, _MalformedAnswer):
        message = f"{host} gave an answer about {repository} that makes no sense."
        remedy = (
            "If this network has a sign-in page, open it first. Check HF_ENDPOINT if it is set."
        )
    elif isinstance(error, httpx2.ProxyError):
        message = f"The proxy did not connect to {host} for {repository}: {str(error).rstrip('.')}."
        remedy = "Check its address, kind and password in HTTPS_PROXY or ALL_PROXY."
    elif "certificate" in str(error).lower():
        message = f"The connection to {host} is not trusted, so {repository} was not fetched."
        remedy = "If a proxy inspects it, install the proxy's certificate or set SSL_CERT_FILE."
    else:
        message = f"Could not reach {host} to fetch {repository}."
    return HomespunError("network", message, remedy, repr(error))


def refusal(response: httpx2.Response, repository: str) -> HomespunError:
    status, code = response.status_code, response.headers.get("X-Error-Code")
    said = response.headers.get("X-Error-Message", "")
    details = f"HTTP {status} {code or ''} {said}".strip()
    if code == "GatedRepo":
        remedy = f"Accept its terms at {hub_address()}/{repository}. {_SIGN_IN}"
        return HomespunError("access", f"{repository} is gated by its publisher.", remedy, details)
    if code == "EgressLimitReached":
        message = f"Your Hugging Face download allowance is used up, so {repository} must wait."
        remedy = f"{said[:300]} Try again once it has renewed, or raise it in your account."
        return HomespunError("access", message, remedy.strip(), details)
    if code == "RevisionNotFound":
        named = re.search(
            r"/(?:revision|tree|resolve)/([^/?]+)", str(response.url).partition(repository)[2]
        )
        revision = f" “{unquote(named[1])}”" if named else " of that name"
        message = f"{repository} has no branch, tag or commit{revision}."
        remedy = f"Check the link, or give just {repository} for its newest version."
        return HomespunError("not_found", message, remedy, details)
    if code == "EntryNotFound":
        message = f"{repository} lists a file that the hub does not have."
        return HomespunError("not_found", message, "Try again, or choose another model.", details)
    if status == 404 or code == "RepoNotFound":
        message = f"{repository} was not found on the hub."
        remedy = "Check the spelling. If it is private, sign in first."
        return HomespunError("not_found", message, remedy, details)
    if status == 401:
        message = f"The hub wants a valid token for {repository}, or has no such model."
        return HomespunError("access", message, f"Check the spelling. {_SIGN_IN}", details)
    if status == 403:
        message = f"The hub refused access to {repository}."
        remedy = "Check that your token and your network allow it, or choose another model."
        return HomespunError("access", message, remedy, details)
    if status == 429 and (wait_s := _asked_wait_s(response)):
        message = f"The hub has had too many requests from here, so {repository} was not fetched."
        remedy = f"Try again in {wait_s} s. Signing in raises the limit."
        return HomespunError("network", message, remedy, details)
    message = f"The hub is busy or down (HTTP {status}), so {repository} was not fetched."
    return HomespunError("network", message, "Try again in a few minutes.", details)
