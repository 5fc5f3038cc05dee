"""Text, source code, Markdown, CSV and web pages. All but the last are passed on as they are."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import PurePath

from backends.protocol.failure import HomespunError
from desktop.common.text_input import decode_text
from desktop.documents.formats import markup
from desktop.documents.formats.outline import Outline
from desktop.store.attachments import Reading, Section

_WEB_PAGES = (".html", ".htm", ".xhtml")
_MARKDOWN_LINE = re.compile(
    r"^(?:(?P<fence> {0,3}(```|~~~))|(?P<marks>#{1,6}) +(?P<title>.+))", re.M
)


def read(name: str, data: bytes, encoding: str) -> Reading:
    suffix = PurePath(name).suffix.lower()
    text, guess = decode_text(data, name, encoding)
    declared = re.search(rb"""(?i)<meta[^>]+charset=["']?([\w-]+)""", data[:4096])
    if guess and declared and suffix in _WEB_PAGES:
        with contextlib.suppress(HomespunError):
            own = re.sub("(?i)^(iso-8859-1|latin-?1)$", "windows-1252", declared[1].decode())
            text, guess = decode_text(data, name, own)[0], own
    if suffix in _WEB_PAGES:
        reading = markup.read(text)
    elif suffix in (".md", ".markdown"):
        reading = Reading(list(_by_heading(text)))
    else:
        is_table = suffix in (".csv", ".tsv")
        reading = Reading([Section(text, heading=text[:300].partition("\n")[0] * is_table)])
    reading.encoding = encoding or guess or ""
    if guess and (count := text.count("\ufffd")):
        reading.left_out.append(f"Damaged characters, shown as \ufffd: {count:,}.")
    return reading


def _by_heading(text: str) -> Iterator[Section]:
    outline, start, is_code = Outline(), 0, False
    for line in _MARKDOWN_LINE.finditer(text):
        is_code ^= bool(line["fence"])
        if line["title"] and not is_code:
            yield Section(text[start : line.start()], heading=outline.path)
            outline.enter(len(line["marks"]), line["title"])
            start = line.start()
    yield Section(text[start:], heading=outline.path)
