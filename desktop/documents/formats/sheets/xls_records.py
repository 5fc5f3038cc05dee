"""The BIFF records of an XLS file that xlrd passes over, as [MS-XLS] describes them."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from xlrd.biffh import unpack_string, unpack_unicode

from desktop.documents.formats.sheets.cells import CheckBox, Sheet

_BOF, _EOF, _FILEPASS, _BOUNDSHEET, _CONTINUE = 0x809, 0x0A, 0x2F, 0x85, 0x3C
_FORMULA, _DRAWING, _OBJ, _TXO, _INDEX = 0x06, 0xEC, 0x5D, 0x1B6, 0x20B
_CLIENT_ANCHOR = b"\x10\xf0\x12\x00\x00\x00"  # its type and length
_NO_RESULT = b"\x03\x00\x00\x00\x00\x00\xff\xff"
_PICTURE_FORMULA, _CHECK_BOX_DATA = 0x09, 0x12
_CHART, _PICTURE, _CHECK_BOX, _OPTION_BUTTON = 5, 8, 11, 12
_SHAPES = (2, 3, 6, 9, 30)
_CONTROLS = (7, 13, 14, 16, 17, 18, 19, 20)
_FILTER_ARROW = 0x100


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
    return any(code == _FILEPASS for code, _ in _records(stream, 0))


def entries(stream: bytes) -> list[Entry]:
    listed = [data for code, data in _records(stream, 0) if code == _BOUNDSHEET]
    found = [Entry(int.from_bytes(data[:4], "little"), data) for data in listed]
    starts = [each.start for each in found if each.is_worksheet]
    if len(set(starts)) < len(starts):
        raise ValueError("two sheets start at one place")
    return found


def uncalculated(stream: bytes, start: int) -> list[tuple[int, int, bytes]]:
    """Libraries such as xlwt leave every result empty, and write no index, as Excel does."""
    formulas = []
    for code, data in _records(stream, start):
        if code == _INDEX or (code == _FORMULA and data[6:14] != _NO_RESULT):
            return []
        if code == _FORMULA:
            row, column, size = struct.unpack_from("<HH16xH", data)
            formulas.append((row, column, data[22 : 22 + size]))
    return formulas


def add_floating(sheet: Sheet, stream: bytes, start: int, version: int) -> None:
    for drawing, record, text in _objects(stream, start):
        kind, _, flags = struct.unpack_from("<3H", record.ljust(10), 4)
        parts = dict(_parts(record)) if version >= 80 else {}
        at = drawing.rfind(_CLIENT_ANCHOR)
        if kind in (_CHECK_BOX, _OPTION_BUTTON) and 0 <= at <= len(drawing) - 24:
            column, _, top, down, _, _, bottom, up = struct.unpack_from("<8H", drawing, at + 8)
            # A box often starts a little above its row, so go by its middle.
            row = int((top + down / 256 + bottom + up / 256) / 2)
            is_ticked = parts.get(_CHECK_BOX_DATA, b"")[:1] == b"\x01"
            sheet.check_boxes.append(CheckBox(row, column, is_ticked, text))
        elif kind == _CHART:
            sheet.unread["chart"] += 1
        elif kind == _PICTURE:
            is_embedded = len(parts.get(_PICTURE_FORMULA, b"")) > 2
            sheet.unread["embedded file" if is_embedded else "picture"] += 1
        elif kind in _SHAPES:
            sheet.text_boxes.append(text)
            sheet.unread["drawing"] += version < 80 and kind == 6
        elif kind in (*_CONTROLS, _CHECK_BOX, _OPTION_BUTTON) and not flags & _FILTER_ARROW:
            sheet.unread["form control"] += 1


def _objects(stream: bytes, start: int) -> Iterator[tuple[bytes, bytes, str]]:
    """Each OBJ record, with the drawing record before it and the text after it."""
    drawing, held, text, length = b"", None, "", 0
    for code, data in _records(stream, start):
        if code == _OBJ:
            if held:
                yield *held, text
            drawing, held, text, length = b"", (drawing, data), "", 0
        elif code == _TXO:
            length = int.from_bytes(data[10:12], "little")
        elif code == _CONTINUE and length > 0:
            is_wide = data[:1] == b"\x01"
            text += data[1:].decode("utf-16-le" if is_wide else "latin-1", "replace")
            length -= len(data[1:]) // (1 + is_wide)
        elif code in (_DRAWING, _CONTINUE):
            drawing = data
    if held:
        yield *held, text


def _parts(record: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(record):
        kind, size = struct.unpack_from("<HH", record, at)
        yield kind, record[at + 4 : at + 4 + size]
        at += 4 + size


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Those of one substream, without the charts that are nested in it."""
    depth = 0
    while at + 4 <= len(stream):
        code, size = struct.unpack_from("<HH", stream, at)
        depth += (code == _BOF) - (code == _EOF)
        if depth <= 0:
            return
        if depth == 1:
            yield code, stream[at + 4 : at + 4 + size]
        at += 4 + size
