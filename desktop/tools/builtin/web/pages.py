"""From a page's bytes to the passages that answer a question. None of it touches the disk."""

import contextlib
import threading
from email.message import Message as Headers
from pathlib import PurePosixPath

import webencodings

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Cancelled, HomespunError
from desktop.documents.library import Documents
from desktop.documents.reader import FileReader
from desktop.documents.search import chunking
from desktop.documents.search.follow_ups import Query
from desktop.store.attachments import Section
from desktop.tools.builtin.web.client import Answer

PATIENCE_S: float = 30
LONGEST_TEXT = 1_000_000  # characters that are searched
_MOST_FOUND = 12
_LONGEST_TITLE = 120
_SUFFIXES = {
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    "application/pdf": ".pdf",
    "text/markdown": ".md",
    "text/csv": ".csv",
    "text/plain": ".txt",
}
_STATUSES = {
    **dict.fromkeys((401, 403, 451), "needs a sign-in, or does not let programs read it"),
    **dict.fromkeys((404, 410), "does not exist"),
    429: "is being asked for too often",
}
_REMEDY = "Use another page."


def read(answer: Answer, cancel: CancelToken) -> list[Section]:
    if not 200 <= answer.status < 300:
        problem = _STATUSES.get(answer.status, "could not be fetched")
        raise HomespunError("network", f"The page {problem} (HTTP {answer.status}).", _REMEDY)
    headers = Headers()
    headers["Content-Type"] = answer.headers.get("Content-Type", "unknown/unknown")
    own_suffix = PurePosixPath(answer.url.path).suffix[:8]
    name = "page" + _SUFFIXES.get(headers.get_content_type(), own_suffix)
    encoding = _encoding(headers.get_content_charset(""), answer.body)
    limit = CancelToken()
    (timer := threading.Timer(PATIENCE_S, limit.cancel)).start()
    try:
        with cancel.on_cancel(limit.cancel), FileReader() as reader:
            sections = reader.read(name, answer.body, limit, encoding, with_images=False).sections
    except Cancelled:
        cancel.check()
        message = f"The page took over {PATIENCE_S:g} s to read."
        raise HomespunError("input", message, _REMEDY) from None
    except HomespunError as error:  # whose remedy is for a file
        message = error.failure.message.replace(name, "The page")
        remedy = f"Pictures, and pages that need JavaScript, cannot be read. {_REMEDY}"
        raise HomespunError("input", message, remedy) from None
    finally:
        timer.cancel()
    return sections


def _encoding(label: str, data: bytes) -> str:
    """What the server declares, if the page is not UTF-8 after all and can be read so."""
    if (known := webencodings.lookup(label)) and not _decodes(data, "utf-8"):
        name = str(known.codec_info.name)
        return name if _decodes(data, name) else ""
    return ""


def _decodes(data: bytes, encoding: str) -> bool:
    with contextlib.suppress(UnicodeError, LookupError):
        data.decode(encoding)
        return True
    return False


def title(sections: list[Section]) -> str:
    heading = next((each.heading for each in sections if each.heading), "")
    return " ".join(heading.partition(" > ")[0].split())[:_LONGEST_TITLE]


def searched(sections: list[Section]) -> list[Section]:
    """Its first `LONGEST_TEXT` characters."""
    kept, room = [], LONGEST_TEXT
    for each in sections:
        if room > 0:
            kept.append(Section(each.text[:room], each.place, each.heading, each.is_menu))
        room -= len(each.text)
    return kept


def passages(
    sections: list[Section],
    query: Query,
    room: int,
    documents: Documents,
    listener: Listener,
    cancel: CancelToken,
) -> tuple[list[str], bool]:
    """As many as fit `room`, in the page's order, and whether they are all of it.

    The best come first in line for that room, and then the page's opening.
    """
    name = "page.html"
    texts = [each.text for each in chunking.passages(name, sections)]
    if sum(map(_cost, texts)) <= room:
        return texts, True
    found = documents.search_unsaved(name, sections, query, _MOST_FOUND, listener, cancel)
    chosen: list[str] = []
    for text in dict.fromkeys([*(each.text for each in found), *texts[:_MOST_FOUND]]):
        if not chosen and _cost(text) > room:
            return [text[: len(text) * room // _cost(text)]], False
        if _cost(text) <= room:
            chosen.append(text)
            room -= _cost(text)
    return sorted(chosen, key=texts.index), False


def _cost(text: str) -> int:
    return chunking.size(text) + 2  # with the blank line after it
