"""Outlook's .msg files: a message's properties, each in a stream of an OLE container."""

import datetime
import io
import struct
from typing import Any

from desktop.common.text_input import decode_text
from desktop.documents.formats.omissions import Omissions
from desktop.documents.formats.web import charsets, markup
from desktop.store.attachments import Reading, Section

_SUBJECT, _BODY, _HTML, _RTF = "0037", "1000", "1013", "1009"
_SENDER, _SENDER_SMTP, _SENDER_ADDRESS = "0C1A", "5D01", "0C1F"
_RECIPIENTS = {"To": "0E04", "Cc": "0E03", "Bcc": "0E02"}
_FILE_NAMES = ("3707", "3704", "3001")  # long, short, and as shown
_SENT_AT, _CODE_PAGE, _HTML_CODE_PAGE = 0x00390040, 0x3FFD0003, 0x3FDE0003
_PROPERTIES = "__properties_version1.0"


def read(name: str, data: bytes) -> Reading:
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as container:
        return _Message(name, container).read()


class _Message:
    def __init__(self, name: str, container: Any) -> None:
        self._name, self._container = name, container
        table = self._stream(_PROPERTIES)[32:]
        rows = struct.iter_unpack("<I4xQ", table[: len(table) // 16 * 16])
        self._numbers: dict[int, int] = dict(rows)

    def read(self) -> Reading:
        subject, address = (
            self._text(_SUBJECT),
            self._text(_SENDER_SMTP) or self._text(_SENDER_ADDRESS),
        )
        sender = self._text(_SENDER) + f" <{address}>" * ("@" in address)
        fields = {"Subject": subject, "From": sender}
        fields |= {field: self._text(tag) for field, tag in _RECIPIENTS.items()}
        if ticks := self._numbers.get(_SENT_AT):
            sent = datetime.datetime(1601, 1, 1) + datetime.timedelta(seconds=ticks // 10**7)
            fields["Date"] = f"{sent} UTC"
        head = "".join(f"{field}: {text.strip()}\n" for field, text in fields.items() if text)
        omitted = Omissions()
        for entry in self._container.root.kids:
            if entry.name.startswith("__attach"):
                names = (self._text(tag, f"{entry.name}/") for tag in _FILE_NAMES)
                omitted.attachments.append(next(filter(None, names), "an unnamed file"))
        body = self._body(omitted)
        is_unread = not body and self._stream(f"__substg1.0_{_RTF}0102")
        notes = ["Its text, which is in Outlook's rich text only."] if is_unread else []
        texts = [head + "\n", *(section.text for section in body)]
        sections = [Section(text, heading=subject[:120]) for text in texts]
        return Reading(sections, left_out=notes + omitted.notes())

    def _body(self, omitted: Omissions) -> list[Section]:
        data = self._stream(f"__substg1.0_{_HTML}0102")
        declared = self._codec(_HTML_CODE_PAGE) or charsets.of_page(data)
        html = charsets.decoded(data, self._name, declared)[0] or self._text(_HTML)
        if sections := markup.sections(html, omitted, with_title=False):
            return sections
        return [Section(text + "\n")] if (text := self._text(_BODY).rstrip()) else []

    def _stream(self, path: str) -> bytes:
        return (
            bytes(self._container.openstream(path).read()) if self._container.exists(path) else b""
        )

    def _codec(self, tag: int) -> str:
        page = self._numbers.get(tag, 0) & 0xFFFF
        return "utf-8" if page == 65001 else charsets.codec(f"windows-{page}")

    def _text(self, tag: str, folder: str = "") -> str:
        if wide := self._stream(f"{folder}__substg1.0_{tag}001F"):
            return wide.decode("utf-16-le", "replace").replace("\r\n", "\n").rstrip("\0")
        narrow = self._stream(f"{folder}__substg1.0_{tag}001E").rstrip(b"\0")
        return decode_text(narrow, self._name, self._codec(_CODE_PAGE))[0]
