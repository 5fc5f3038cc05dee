"""Reads the release feed and a fresh catalogue. Only ever on request, and it installs nothing."""

from typing import Annotated
from urllib.parse import urljoin, urlsplit

import httpx2
import msgspec

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop import __version__
from desktop.common import edition
from desktop.common.versions import VERSION_PATTERN, is_newer
from desktop.models import catalogue
from desktop.models.hub import api

LARGEST_FILE = 1 << 20
_TRY_LATER = "Try again later. This version goes on working."


class _File(msgspec.Struct):
    name: str  # beside the feed, or a whole address


class _Feed(msgspec.Struct):
    version: Annotated[str, msgspec.Meta(pattern=VERSION_PATTERN)]
    downloads: dict[str, list[_File]] = {}  # by edition, the usual form first


class Updates(msgspec.Struct):
    version: str
    latest: str
    download: str | None  # where a newer version of this edition is
    catalogue_changed: bool
    catalogue_problem: str | None = None

    @property
    def summary(self) -> str:
        text = f"Homespun {self.version} is the newest version."
        if self.download:
            text = f"Homespun {self.latest} is out; you have {self.version}."
            text += " Installing it keeps your chats and models."
        elif is_newer(self.latest, self.version):
            text = f"Homespun {self.latest} is out, but has no download for this computer yet."
        if self.catalogue_changed:
            return f"{text} The starter models were updated."
        if self.catalogue_problem:
            return f"{text} The starter models stay as they are. {self.catalogue_problem}"
        return text


def check(cancel: CancelToken) -> Updates:
    this = edition.current()
    if not this.updates:
        raise HomespunError(
            "unsupported",
            "This copy of Homespun was built without an address for updates.",
            "Get a newer one from where you got this one.",
        )
    base = this.updates.rstrip("/") + "/"
    try:
        feed = msgspec.json.decode(_fetch(base + "release.json", cancel), type=_Feed)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        message = f"{base}release.json is not a release feed ({error})."
        remedy = "If this network has a sign-in page, sign in first. " + _TRY_LATER
        raise HomespunError("network", message, remedy) from error
    links = [urljoin(base, file.name) for file in feed.downloads.get(this.name, [])]
    safe = [link for link in links if urlsplit(link).scheme in ("https", urlsplit(base).scheme)]
    newer = safe[0] if safe and is_newer(feed.version, __version__) else None
    try:
        changed = catalogue.adopt(_fetch(base + "catalogue.toml", cancel))
    except HomespunError as error:
        return Updates(__version__, feed.version, newer, False, error.failure.message)
    return Updates(__version__, feed.version, newer, changed)


def _fetch(address: str, cancel: CancelToken) -> bytes:
    def read() -> bytes:
        # Not `api.get_json`, which would send the person's Hugging Face token.
        with api.new_client() as client, client.stream("GET", address) as response:
            content = b""
            for block in response.raise_for_status().iter_bytes():
                if len(content := content + block) > LARGEST_FILE:
                    message = f"{address} is over the limit of {size_text(LARGEST_FILE)}."
                    raise HomespunError("network", message, _TRY_LATER)
            return content

    try:
        return cancel.wait_for(read)
    except httpx2.HTTPStatusError as error:
        message = f"{address} answered with HTTP {error.response.status_code}."
        raise HomespunError("network", message, _TRY_LATER) from error
    except (httpx2.HTTPError, OSError) as error:
        message = f"Could not reach {urlsplit(address).netloc} ({error})."
        raise HomespunError("network", message, "Check your connection, then try again.") from error
