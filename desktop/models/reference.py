"""Reads what a person typed as MODEL: a path, a repository or a link."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from backends.protocol.failure import HomespunError

_HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_NAME = r"\w(?:[\w.-]{0,94}\w)?"
REPOSITORY = re.compile(f"{_NAME}/{_NAME}", re.ASCII)
_mirror = ""


@dataclass(frozen=True)
class LocalReference:
    path: Path
    quantisation: str | None = None


@dataclass(frozen=True)
class RepositoryReference:
    repository: str
    quantisation: str | None = None
    file: str | None = None
    revision: str | None = None


def hub_address() -> str:
    return (os.environ.get("HF_ENDPOINT") or _mirror or "https://huggingface.co").rstrip("/")


def use_mirror(address: str) -> None:
    """For people with no terminal in which to set HF_ENDPOINT, which still comes first."""
    global _mirror
    if address and not re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#]*)?", address):
        remedy = "Give an address that starts with https://, or nothing."
        raise HomespunError("usage", f"“{address}” is not a mirror's address.", remedy)
    _mirror = address


def tidied(text: str) -> str:
    """Without the white space and quotes that come along when a path is pasted."""
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def parse_local(text: str) -> LocalReference | None:
    """A file or folder that exists, with an optional `:Q8_0` after it."""
    if text.startswith("file://"):
        text = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(urlsplit(text).path))
    stem, _, suffix = text.rpartition(":")
    for name, quantisation in ((text, None), (stem, suffix or None)):
        # os.path, because Path's versions raise on a name that is too long or an unknown `~user`.
        if name and os.path.exists(path := os.path.expanduser(name)):  # noqa: PTH110, PTH111
            return LocalReference(absolute(path), quantisation)
    return None


def absolute(path: Path | str) -> Path:
    """Without `..`, but with its links kept: in a cache, only the link has the model's name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def parse_repository(text: str) -> RepositoryReference:
    prefixes = [f"{scheme}{host}/" for host in _HUB_HOSTS for scheme in ("https://", "http://", "")]
    for prefix in (f"{hub_address()}/", "hf://", *prefixes):
        if text.lower().startswith(prefix.lower()):
            return _parse_link(text, re.split("[?#]", text[len(prefix) :])[0])
    repository, _, quantisation = text.partition(":")
    if REPOSITORY.fullmatch(repository) and not repository.lower().endswith(".gguf"):
        return RepositoryReference(repository, quantisation or None)
    if "://" in text and not text.startswith("file://"):
        message = f"{text} is not a Hugging Face link."
        raise HomespunError("not_found", message, "Download the file, then open it in Homespun.")
    if text.lower().endswith(".gguf") or re.search(r"[/\\]", text):
        remedy = "Check the path, or choose another model."
        raise HomespunError("not_found", f"There is no file or folder at {text}.", remedy)
    raise HomespunError(
        "not_found",
        f"There is no model called “{text}”.",
        "Give a .gguf file, a model folder, a Hugging Face repository such as org/repo, or a name "
        "from `homespun models` or `homespun models --catalogue`.",
    )


def _parse_link(link: str, path: str) -> RepositoryReference:
    parts = [unquote(part) for part in path.strip("/").split("/")]
    repository, _, quantisation = "/".join(parts[:2]).partition(":")
    if not REPOSITORY.fullmatch(repository) or parts[0] in ("datasets", "spaces", "collections"):
        remedy = "Use a link such as https://huggingface.co/org/repo."
        raise HomespunError("not_found", f"{link} is not a link to a model.", remedy)
    if len(parts) < 4 or parts[2] not in ("blob", "resolve", "tree"):
        return RepositoryReference(repository, quantisation or None)
    file = "/".join(parts[4:]) if parts[-1].lower().endswith(".gguf") else None
    return RepositoryReference(repository, None, file, None if parts[3] == "main" else parts[3])
