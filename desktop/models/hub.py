"""Talking to the Hugging Face hub. Slow to import, so it is imported on first use."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

# Before the import, or the client reports on itself.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import httpx2
import huggingface_hub
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.hf_api import RepoFile

from backends.cancel import CancelToken
from backends.failure import HomespunError
from desktop.models.reference import hub_address
from desktop.models.variants import ModelFile

_TIMEOUT = httpx2.Timeout(30, connect=10)
_LOOPBACK = ("all://localhost", "all://127.0.0.1", "all://[::1]")
_SIGN_IN = "Sign in with `hf auth login`, or set HF_TOKEN to a token from huggingface.co."


@dataclass(frozen=True)
class Listing:
    repository: str
    revision: str  # a commit, so that every file comes from the same version
    files: tuple[ModelFile, ...]

    def url(self, file: ModelFile) -> str:
        return huggingface_hub.hf_hub_url(
            self.repository, file.path, revision=self.revision, endpoint=hub_address()
        )


def new_client() -> httpx2.Client:
    """Uses the proxy variables and the system's certificates, and drops the token on a redirect."""
    return httpx2.Client(
        follow_redirects=True,
        timeout=_TIMEOUT,
        mounts=dict.fromkeys(_LOOPBACK),
        event_hooks={"request": [_prepare]},
    )


def _prepare(request: httpx2.Request) -> None:
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise OfflineModeIsEnabled("HF_HUB_OFFLINE is set")
    request.extensions["timeout"] = _TIMEOUT.as_dict()  # the hub client asks to wait for ever


def headers() -> dict[str, str]:
    token = huggingface_hub.get_token()
    return {"User-Agent": "homespun"} | ({"Authorization": f"Bearer {token}"} if token else {})


def list_files(repository: str, revision: str | None, cancel: CancelToken) -> Listing:
    def fetch() -> Listing:
        huggingface_hub.set_client_factory(new_client)
        api = huggingface_hub.HfApi(endpoint=hub_address(), library_name="homespun")
        commit = api.model_info(repository, revision=revision).sha or revision or "main"
        files = tuple(
            ModelFile(entry.path, entry.size, sha256=entry.lfs.sha256)
            if entry.lfs
            else ModelFile(entry.path, entry.size, git_sha1=entry.blob_id)
            for entry in api.list_repo_tree(repository, recursive=True, revision=commit)
            if isinstance(entry, RepoFile)
        )
        return Listing(repository, commit, files)

    try:
        return cancel.wait_for(fetch)
    except (httpx2.HTTPError, OSError, ValueError, KeyError, TypeError) as error:
        raise explain(error, repository) from error


def explain(error: Exception, repository: str) -> HomespunError:
    """Say what went wrong. The hub client calls most refusals a connection problem."""
    host = urlsplit(hub_address()).netloc or hub_address()
    if isinstance(response := getattr(error, "response", None), httpx2.Response):
        return refusal(response, repository)
    remedy = "Check your connection and any proxy, then try again. Installed models work offline."
    if isinstance(error, OfflineModeIsEnabled):
        message = f"{repository} is not on this computer, and HF_HUB_OFFLINE forbids fetching it."
        remedy = "Unset HF_HUB_OFFLINE, or choose an installed model."
    elif "certificate" in str(error).lower():
        message = f"The connection to {host} is not trusted, so {repository} was not fetched."
        remedy = "If a proxy inspects it, install the proxy's certificate or set SSL_CERT_FILE."
    elif isinstance(error, httpx2.HTTPError | OSError):
        message = f"Could not reach {host} to fetch {repository}."
    else:
        message = f"{host} gave an answer about {repository} that makes no sense."
        remedy = (
            "If this network has a sign-in page, open it first. Check HF_ENDPOINT if it is set."
        )
    return HomespunError("network", message, remedy, repr(error))


def refusal(response: httpx2.Response, repository: str) -> HomespunError:
    status, code = response.status_code, response.headers.get("X-Error-Code")
    details = f"HTTP {status} {code or ''} {response.headers.get('X-Error-Message', '')}".strip()
    if code == "GatedRepo":
        remedy = f"Accept its terms at {hub_address()}/{repository}. {_SIGN_IN}"
        return HomespunError("access", f"{repository} is gated by its publisher.", remedy, details)
    if status == 404 or code == "RepoNotFound":
        message = f"{repository} was not found on the hub."
        remedy = "Check the spelling. If it is private, sign in with `hf auth login`."
        return HomespunError("not_found", message, remedy, details)
    if status == 401:
        message = f"The hub wants a valid token for {repository}, or has no such model."
        return HomespunError("access", message, f"Check the spelling. {_SIGN_IN}", details)
    if status == 403:
        message = f"The hub refused access to {repository}."
        remedy = "Check that your token and your network allow it, or choose another model."
        return HomespunError("access", message, remedy, details)
    message = f"The hub is busy or down (HTTP {status}), so {repository} was not fetched."
    return HomespunError("network", message, "Try again in a few minutes.", details)
