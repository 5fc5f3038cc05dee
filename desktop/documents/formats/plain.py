"""Text, source code, Markdown, CSV and web pages. All but the last keep their own form."""

import functools
import re
from collections.abc import Iterator
from pathlib import PurePath

from backends.protocol.failure import HomespunError
from desktop.common.text_input import MAX_INPUT_BYTES, decode_text
from desktop.documents.formats import damaged
from desktop.documents.formats.omissions import Omissions
from desktop.documents.formats.outline import Outline
from desktop.documents.formats.web import charsets, markup
from desktop.store.attachments import Reading, Section

_WEB_PAGES = (".html", ".htm", ".xhtml")
_EXPORTS = (".xls", ".doc", ".rtf")  # many programs give these names to web pages and CSV
_WHOLE_PAGE = re.compile(r"\s*+(<\?xml[^>]*>\s*+)?<(!doctype\s+html|html)\b", re.I)
_PART_OF_PAGE = re.compile(r"\s*+(?=<).*?<(html|body|table|div|p)[\s>]", re.I | re.S)
_MARKDOWN_LINE = re.compile(
    r"^(?:(?P<fence> {0,3}(```|~~~))|(?P<marks>#{1,6}) +(?P<title>.+))", re.M
)
_DATA_URI = re.compile(
    r"data:([\w.+-]{1,40}/[\w.+-]{1,80})(?:;[\w=-]{1,40}){0,4};base64,"
    r"[A-Za-z0-9+/=%]{40,}+(?:\r?\n[A-Za-z0-9+/=%]++(?=[\r\n\"')]))*+"
)
# Prose and drawings. In source code, base64 may be what the question is about.
_WITH_BASE64 = (".txt", ".svg", ".mdx", ".rmd", ".qmd", ".vcf", ".ics")
_CARD_FILE = re.compile(
    r"^((PHOTO|LOGO|ATTACH|SOUND);[^:\n]{0,200}?ENCODING=b[^:\n]{0,200}:)"
    r"[A-Za-z0-9+/=]*+(?:\n[ \t]++[A-Za-z0-9+/=]++)*+",
    re.I | re.M,
)


def read(name: str, data: bytes, encoding: str) -> Reading:
    suffix = PurePath(name).suffix.lower()
    is_page = _is_page(suffix, data)
    try:
        if is_page and not encoding:
            text, guess = charsets.decoded(data, name, charsets.of_page(data))
        else:
            text, guess = decode_text(data, name, encoding)
    except HomespunError:
        if suffix in _EXPORTS and not encoding and len(data) <= MAX_INPUT_BYTES:
            raise damaged(name) from None
        raise
    if is_page:
        reading = markup.read(text)
    elif suffix in (".md", ".markdown"):
        text = without_data_uris(text, omitted := Omissions())
        reading = Reading(list(by_heading(text, Outline())), left_out=omitted.notes())
    elif suffix in _WITH_BASE64:
        text = without_data_uris(text, omitted := Omissions())
        text = _CARD_FILE.sub(functools.partial(_without_file, omitted), text)
        reading = Reading([Section(text)], left_out=omitted.notes())
    else:
        is_table = suffix in (".csv", ".tsv", ".xls")
        reading = Reading([Section(text, heading=text[:300].partition("\n")[0] * is_table)])
    reading.encoding = encoding or guess or ""
    if reading.encoding and (count := text.count("\ufffd")):
        reading.left_out.append(f"Damaged characters, shown as \ufffd: {count:,}.")
    return reading


def _is_page(suffix: str, data: bytes) -> bool:
    """Under another name, such as .php or .txt, markup is source code."""
    start = data[:65_536].decode("ascii", "ignore").replace("\0", "")  # whatever its encoding
    if suffix in _EXPORTS:
        return bool(_PART_OF_PAGE.match(start))
    return suffix in _WEB_PAGES or (not suffix and bool(_WHOLE_PAGE.match(start)))


def without_data_uris(text: str, omitted: Omissions) -> str:
    """One picture in base64 can fill a model's context, and tells it nothing."""

    def note(found: re.Match[str]) -> str:
        if found[1].startswith("image/"):
            omitted.pictures += 1
        else:
            omitted.embedded.append(f"a file of type {found[1]}")
        return f"data:{found[1]},…"

    return _DATA_URI.sub(note, text)


def _without_file(omitted: Omissions, found: re.Match[str]) -> str:
    """Of a contact card or a calendar."""
    if found[2].upper() in ("PHOTO", "LOGO"):
        omitted.pictures += 1
    else:
        omitted.embedded.append("a file")
    return found[1] + "…"


def by_heading(text: str, outline: Outline) -> Iterator[Section]:
    start, is_code = 0, False
    for line in _MARKDOWN_LINE.finditer(text):
        is_code ^= bool(line["fence"])
        if line["title"] and not is_code:
            yield Section(text[start : line.start()], heading=outline.path)
            outline.enter(len(line["marks"]), line["title"])
            start = line.start()
    yield Section(text[start:], heading=outline.path)
