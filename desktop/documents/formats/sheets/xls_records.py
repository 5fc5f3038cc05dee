"""The BIFF records of an XLS file, as [MS-XLS] describes them, where xlrd falls short."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from xlrd.biffh import unpack_string, unpack_unicode

from desktop.documents.formats.sheets.cells import Sheet
from desktop.documents.formats.sheets.margins import margin_texts

_BOFS = (0x09, 0x209, 0x409, 0x809)
_EOF, _FILEPASS, _BOUNDSHEET, _INDEX = 0x0A, 0x2F, 0x85, 0x20B
_FORMULA, _SST, _LABELSST, _HEADER, _FOOTER, _CF = 0x06, 0xFC, 0xFD, 0x14, 0x15, 0x1B1
# Names, notes, objects and their text, links and their tips.
_NOT_FOR_XLRD = (0x18, 0x1C, 0x5D, 0x1B6, 0x1B8, 0x800)
# Conditional formats, tables, pivot tables and a wallpaper.
_REFILLING = (_CF, 0x87A, 0x872, 0x878, 0xB0, 0xE9)
_EMPTY_TEXT = b"\x17\x00"  # in a formula, whose result may then be truly empty
_NO_RESULT = b"\x03\x00\x00\x00\x00\x00\xff\xff"


class Entry(NamedTuple):
    """One sheet in the workbook's list."""

    start: int
    record: bytes

    @property
    def is_worksheet(self) -> bool:
        return self.record[5] == 0

    @property
    def is_chart(self) -> bool:
        return self.record[5] == 2

    def name(self, book: Any) -> str:
        if book.biff_version < 80:
            return str(unpack_string(self.record, 6, book.encoding, lenlen=1))
        return str(unpack_unicode(self.record, 6, lenlen=1))


def is_encrypted(stream: bytes) -> bool:
    return any(code == _FILEPASS for code, _ in records(stream, 0))


def for_xlrd(stream: bytes) -> bytes:
    """xlrd gives up at a flaw in a record that no cell needs, or at a wrong count of strings."""
    mended, at, table, strings = bytearray(stream), 0, None, 0
    while at + 14 <= len(stream):
        code, size, index = struct.unpack_from("<HH6xI", stream, at)
        if code == _LABELSST and size == 10:
            strings = max(strings, index + 1)
        elif code in _NOT_FOR_XLRD:
            mended[at : at + 2] = b"\xff\xff"
        elif code == _SST:
            table = table or at
        at += 4 + size
    if table:
        struct.pack_into("<I", mended, table + 8, strings)
    return bytes(mended)


def entries(stream: bytes) -> list[Entry]:
    listed = [data for code, data in records(stream, 0) if code == _BOUNDSHEET]
    found = [Entry(int.from_bytes(data[:4], "little"), data) for data in listed]
    starts = [each.start for each in found if each.is_worksheet]
    if len(set(starts)) < len(starts):
        raise ValueError("two sheets start at one place")
    return found


def uncalculated(stream: bytes, start: int) -> list[tuple[int, int, bytes]]:
    """Libraries such as xlwt leave every result empty, and write no index, as Excel does."""
    formulas = []
    for code, data in records(stream, start):
        if code == _INDEX or (code == _FORMULA and data[6:14] != _NO_RESULT):
            return []
        if code == _FORMULA:
            row, column, size = struct.unpack_from("<HH16xH", data)
            formulas.append((row, column, data[22 : 22 + size]))
    return [] if all(_EMPTY_TEXT in tokens for *_, tokens in formulas) else formulas


def add_page_and_rules(sheet: Sheet, stream: bytes, start: int) -> None:
    for code, data in records(stream, start):
        sheet.has_known_fills &= code not in _REFILLING
        if code in (_HEADER, _FOOTER) and len(data) > 3:
            sheet.margins += margin_texts(unpack_unicode(data, 0, lenlen=2))
        elif code == _CF and len(data) >= 104:
            has_format, has_font = data[9] & 2, data[9] & 4
            is_struck = has_font and data[80] & 0x80 and not data[100] & 0x80
            sheet.unread["conditional format"] += bool(has_format or is_struck)


def records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Those of one substream, without the charts that are nested in it."""
    depth = 0
    while at + 4 <= len(stream):
        code, size = struct.unpack_from("<HH", stream, at)
        depth += (code in _BOFS) - (code == _EOF)
        if depth <= 0:
            return
        if depth == 1:
            yield code, stream[at + 4 : at + 4 + size]
        at += 4 + size
