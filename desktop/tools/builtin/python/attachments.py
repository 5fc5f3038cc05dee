"""A chat's attachments as files. They reach the sandbox through a pipe, and never the disk."""

import base64
import codecs
import contextlib
from collections.abc import Iterable
from typing import NamedTuple

from backends.protocol.failure import HomespunError
from desktop.store.attachments import File
from desktop.store.blobs import Blobs
from desktop.tools.provider import Attached

_PIECE = 1 << 20
_MARKED = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_NOT_PLAIN = (b"%PDF-", b"PK\x03\x04", rb"{\rtf")


class _Stored(NamedTuple):
    blobs: Blobs
    original: str  # a folder's files have none
    read: File | None  # a picture has none
    encoding: str = ""
    is_plain: bool = False  # known to be text, so a bad byte spoils only itself

    def content(self, as_text: bool) -> bytes:
        """As text, it is in UTF-8, and a PDF or the like is what our reader found in it."""
        if self.original:
            data = self.blobs.get(self.original)
            if not (as_text and self.read):
                return data
            if not data.startswith(_NOT_PLAIN):
                marked = (name for name, marks in _MARKED.items() if data.startswith(marks))
                with contextlib.suppress(UnicodeError, LookupError):
                    errors = "replace" if self.is_plain else "strict"
                    text = data.decode(self.encoding or next(marked, "utf-8"), errors)
                    return text.removeprefix("\ufeff").encode()
        sections = self.blobs.sections(self.read) if self.read else ()
        return "".join(section.text for section in sections).encode()


class Attachments:
    """Of two with one name, the later counts. Nothing is read until the code asks for it."""

    def __init__(self, attached: Iterable[Attached]) -> None:
        self._files: dict[str, _Stored] = {}
        self._held: tuple[tuple[str, bool], bytes] | None = None
        for part, documents in attached:
            blobs = documents.blobs
            with contextlib.suppress(HomespunError):  # a lost file must not stop other code
                contents = blobs.contents(part)
                if part.original:
                    read = next(iter(contents.files), None)
                    is_plain = bool(contents.encoding or contents.start_of)
                    stored = _Stored(blobs, part.original, read, contents.encoding, is_plain)
                    self._files[part.name] = stored
                else:
                    self._files |= {file.name: _Stored(blobs, "", file) for file in contents.files}

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def answer(self, question: str, name: str, as_text: bool = False, offset: int = 0) -> object:
        """For the sandbox's `read` and `size`, whose arguments may be anything."""
        if not self._held or self._held[0] != (name, as_text):
            stored = self._files.get(name)
            self._held = (name, as_text), stored.content(as_text) if stored else b""
        data = self._held[1]
        if question == "size":
            return len(data)
        return base64.b64encode(data[offset : offset + _PIECE]).decode()
