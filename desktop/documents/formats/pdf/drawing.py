"""What a page draws besides text: rules, fills, pictures and check boxes."""

import ctypes
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pypdfium2 import raw

from desktop.documents.formats.pdf.geometry import Box, Matrix, composed, moved, placed

MOST_PATHS = 10_000  # on a page. More make a map or a chart, with no rules worth finding.
_MOST_SEGMENTS = 40_000
_DEEPEST_FORM, _DEEPEST_MARK = 15, 4
_THICKEST_RULE = 3


@dataclass(slots=True, eq=False)
class Shape(Box):
    order: int  # of drawing
    colour: tuple[int, ...] | None = None  # of its fill
    is_stroked: bool = False
    segments: int = 0
    is_slanted: bool = False  # known only for a small one


class Drawing:
    def __init__(self, page: Any, upright: Matrix) -> None:
        self.images: list[Shape] = []
        self.fills: list[Shape] = []
        self.small: list[Shape] = []  # a check box or its tick may be among them
        self.across: list[Box] = []  # rules
        self.down: list[Box] = []
        self.texts: list[Any] = []
        self.order: dict[bytes, int] = {}  # of each text object
        self.layered: set[bytes] = set()  # text objects in a layer, which may be turned off
        self.has_graphics = False
        self._paths_left, self._segments_left = MOST_PATHS, _MOST_SEGMENTS
        self._marks: dict[bytes, bool] = {}  # whether each is a layer
        self._floats = [ctypes.c_float() for _ in range(4)]
        count = raw.FPDFPage_CountObjects(page)
        found = (raw.FPDFPage_GetObject(page.raw, index) for index in range(count))
        for order, (each, kind, matrix, is_layered) in enumerate(self._leaves(found, upright)):
            self.has_graphics |= kind != raw.FPDF_PAGEOBJ_TEXT
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self.texts.append(each)
                self.order[bytes(each)] = order
                if is_layered:
                    self.layered.add(bytes(each))
            elif kind in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING):
                kept = self.images if kind == raw.FPDF_PAGEOBJ_IMAGE else self.fills
                kept.append(Shape(*self._bounds(each, matrix).edges, order))
            elif kind == raw.FPDF_PAGEOBJ_PATH and self._paths_left:
                self._paths_left -= 1
                self._add_path(each, matrix, order)

    def _bounds(self, thing: Any, matrix: Matrix) -> Box:
        raw.FPDFPageObj_GetBounds(thing, *self._floats)
        return placed(matrix, *(each.value for each in self._floats))

    def _add_path(self, path: Any, matrix: Matrix, order: int) -> None:
        raw.FPDFPath_GetDrawMode(path, is_filled := ctypes.c_int(), is_stroked := ctypes.c_int())
        colour = _fill_colour(path) if is_filled else None
        box, count = self._bounds(path, matrix), raw.FPDFPath_CountSegments(path)
        shape = Shape(*box.edges, order, colour, bool(is_stroked), count)
        if min(box.width, box.height) <= _THICKEST_RULE:
            is_glyph = count > 5 and max(box.width, box.height) < 12  # of text drawn as outlines
            if not is_glyph and (is_stroked or (colour and min(colour) < 250)):
                self._add_rule(box)
            return
        if colour:
            self.fills.append(shape)
        if max(box.width, box.height) < 22:
            self.small.append(shape)
            runs = self._strokes(path, composed(_matrix(path), matrix), min(count, 12))
            steps = (step for run in runs for step in pairwise(run))
            shape.is_slanted = any(min(abs(x - u), abs(y - v)) > 1 for (x, y), (u, v) in steps)
        elif (is_stroked or (colour and count > 5)) and count <= self._segments_left:
            self._segments_left -= count
            for points in self._strokes(path, composed(_matrix(path), matrix), count):
                for part in pairwise(points) if is_stroked else [points]:
                    xs, ys = zip(*part, strict=True)
                    self._add_rule(Box(min(xs), min(ys), max(xs), max(ys)))

    def _strokes(self, path: Any, matrix: Matrix, count: int) -> list[list[tuple[float, float]]]:
        """The corners of each run of straight lines."""
        runs: list[list[tuple[float, float]]] = []
        x, y = self._floats[:2]
        for index in range(count):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            if not runs or raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO:
                runs.append([])
            runs[-1].append(moved(matrix, x.value, y.value))
        return runs

    def _add_rule(self, box: Box) -> None:
        if box.height <= _THICKEST_RULE and box.width > max(2, box.height):
            self.across.append(box)
        elif box.width <= _THICKEST_RULE < box.height:
            self.down.append(box)

    def _leaves(
        self, things: Iterable[Any], matrix: Matrix, depth: int = 0, in_layer: bool = False
    ) -> Iterator[tuple[Any, int, Matrix, bool]]:
        for each in things:
            kind = raw.FPDFPageObj_GetType(each)
            is_layered = in_layer or (kind != raw.FPDF_PAGEOBJ_PATH and self._is_in_layer(each))
            if kind != raw.FPDF_PAGEOBJ_FORM:
                yield each, kind, matrix, is_layered
            elif depth < _DEEPEST_FORM:
                count, inside = raw.FPDFFormObj_CountObjects(each), composed(_matrix(each), matrix)
                inner = [raw.FPDFFormObj_GetObject(each, index) for index in range(count)]
                yield from self._leaves(inner, inside, depth + 1, is_layered)

    def _is_in_layer(self, thing: Any) -> bool:
        for index in range(min(raw.FPDFPageObj_CountMarks(thing), _DEEPEST_MARK)):
            mark = raw.FPDFPageObj_GetMark(thing, index)
            if (key := bytes(mark)) not in self._marks:
                name = (ctypes.c_ushort * 3)()
                raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), ctypes.c_ulong())
                self._marks[key] = bytes(name) == "OC\0".encode("utf-16-le")
            if self._marks[key]:
                return True
        return False


def _matrix(thing: Any) -> Matrix:
    raw.FPDFPageObj_GetMatrix(thing, matrix := raw.FS_MATRIX())
    return matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f


def _fill_colour(path: Any) -> tuple[int, ...] | None:
    parts = [ctypes.c_uint() for _ in "rgba"]
    raw.FPDFPageObj_GetFillColor(path, *parts)
    return tuple(part.value for part in parts[:3]) if parts[3].value else None
