"""What floats over an XLS sheet: comments, check boxes, text boxes, charts and pictures."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from xlrd.biffh import unpack_unicode

from desktop.documents.formats.sheets import activex
from desktop.documents.formats.sheets.cell_text import runs_text
from desktop.documents.formats.sheets.cells import CheckBox, Comment, Run, Sheet
from desktop.documents.formats.symbols import box

_NOTE, _CONTINUE, _OBJ, _DRAWING, _TXO = 0x1C, 0x3C, 0x5D, 0xEC, 0x1B6
_CLIENT_ANCHOR = b"\x10\xf0\x12\x00\x00\x00"  # its type and length
_PICTURE_FLAGS, _PICTURE_FORMULA, _CHECK_BOX, _CHECK_BOX_DATA = 0x08, 0x09, 0x0A, 0x12
_CHART, _TEXT_BOX, _PICTURE = 5, 6, 8
_BOXES = (11, 12)  # check boxes and option buttons
_SHAPES = (2, 3, _TEXT_BOX, 9, 30)
_CONTROLS = (7, *_BOXES, 13, 14, 16, 17, 18, 19, 20)
_IS_ACTIVEX, _FILTER_ARROW, _LONGEST_CONTROL = 0x10, 0x100, 4096

Records = Iterable[tuple[int, bytes]]
RichText = Callable[[str, list[tuple[int, int]]], Iterable[Run]]


@dataclass
class _Object:
    drawing: bytes  # the record before it, which places it
    record: bytes
    units: bytearray = field(default_factory=bytearray)  # its text, in UTF-16
    changes: list[tuple[int, int]] = field(default_factory=list)  # of font


def add_floating(sheet: Sheet, records: Records, runs: RichText, controls: bytes) -> None:
    """`controls` is the stream that holds the state of ActiveX controls."""
    kept = [each for each in records if each[0] in (_NOTE, _CONTINUE, _OBJ, _DRAWING, _TXO)]
    texts = {}
    for each in _objects(kept):
        kind, number, flags = struct.unpack_from("<3H", each.record.ljust(10), 4)
        text = runs_text(runs(each.units.decode("utf-16-le", "replace"), each.changes))
        texts[number], parts = text, dict(_parts(each.record))
        at = each.drawing.rfind(_CLIENT_ANCHOR)
        is_activex = int.from_bytes(parts.get(_PICTURE_FLAGS, b""), "little") & _IS_ACTIVEX
        state = None
        if is_activex:
            state = _activex_state(parts.get(_PICTURE_FORMULA, b""), controls)
        elif kind in _BOXES:  # LibreOffice writes only the second of these
            tick = parts.get(_CHECK_BOX_DATA) or parts.get(_CHECK_BOX, b"")
            state = tick[:1] == b"\x01", text
        if state and 0 <= at <= len(each.drawing) - 24:
            column, _, top, down, _, _, bottom, up = struct.unpack_from("<8H", each.drawing, at + 8)
            # A box often starts a little above its row, so go by its middle.
            row = int((top + down / 256 + bottom + up / 256) / 2)
            sheet.check_boxes.append(CheckBox(row, column, *state))
        elif state and state[1].strip():  # one in a group has no cell of its own
            sheet.text_boxes.append(" ".join([box(state[0]), *state[1].split()]))
        elif is_activex or (kind in _CONTROLS and not flags & _FILTER_ARROW):
            sheet.unread["form control"] += 1
        elif kind == _CHART:
            sheet.unread["chart"] += 1
        elif kind == _PICTURE:
            is_embedded = len(parts.get(_PICTURE_FORMULA, b"")) > 2
            sheet.unread["embedded file" if is_embedded else "picture"] += 1
        elif kind in _SHAPES:
            sheet.text_boxes.append(text)
    for code, data in kept:
        if code == _NOTE and len(data) >= 10:
            row, column, _, number = struct.unpack_from("<4H", data)
            author = unpack_unicode(data, 8, lenlen=2).strip()
            sheet.comments.append(Comment(row, column, author, texts.pop(number, "")))


def count_floating(sheet: Sheet, records: Records) -> None:
    """Before Excel 97 these records had another form, and are only named."""
    for code, data in records:
        if code == _NOTE and data[:2] != b"\xff\xff":
            sheet.unread["comment"] += 1
        elif code == _OBJ:
            nouns = {_CHART: "chart", _TEXT_BOX: "drawing", _PICTURE: "picture"}
            if noun := nouns.get(int.from_bytes(data[4:6], "little")):
                sheet.unread[noun] += 1


def _activex_state(formula: bytes, controls: bytes) -> tuple[bool, str] | None:
    after = 2 + int.from_bytes(formula[:2], "little")
    start = int.from_bytes(formula[after : after + 4], "little")
    return activex.check_box(controls[start : start + _LONGEST_CONTROL])


def _objects(records: Records) -> list[_Object]:
    found: list[_Object] = []
    drawing, letters, changes = b"", 0, 0
    for code, data in records:
        if code == _OBJ:
            found.append(_Object(drawing, data))
            drawing, letters, changes = b"", 0, 0
        elif code == _TXO and found and len(data) >= 14:
            letters, changes = struct.unpack_from("<HH", data, 10)
        elif code == _CONTINUE and letters > 0:
            is_wide = data[:1] == b"\x01"
            units = data[1:] if is_wide else data[1:].decode("latin-1").encode("utf-16-le")
            found[-1].units += units
            letters -= len(units) // 2
        elif code == _CONTINUE and changes > 0:
            found[-1].changes += struct.iter_unpack("<HH4x", data[: len(data) // 8 * 8])
            changes -= len(data)
        elif code in (_DRAWING, _CONTINUE):
            drawing = data
    return found


def _parts(record: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(record):
        kind, size = struct.unpack_from("<HH", record, at)
        yield kind, record[at + 4 : at + 4 + size]
        at += 4 + size
