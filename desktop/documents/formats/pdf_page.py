"""A page of a PDF as a picture, with the place of a passage on it."""

import ctypes
import io
import re
import unicodedata
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from desktop.documents.formats import refusal
from desktop.store.attachments import RenderedPage

LONGEST_SIDE = 3000  # pixels


def render(data: bytes, page: int, passage: str, width: int) -> RenderedPage:
    with pdfium.PdfDocument(data) as document:
        document.init_forms()
        if not 1 <= page <= len(document):
            raise refusal("This PDF", f"has no page {page}", "Attach it again.")
        sheet = document[page - 1]
        scale = min(max(1, width) / sheet.get_width(), LONGEST_SIDE / max(sheet.get_size()))
        image = sheet.render(scale).to_pil()
        image.save(file := io.BytesIO(), "PNG", compress_level=3)
        boxes = [_pixels(sheet, image.size, box) for box in _lines(sheet, passage)]
        return RenderedPage(file.getvalue(), len(document), boxes)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def _lines(sheet: Any, passage: str) -> list[tuple[float, ...]]:
    text = sheet.get_textpage()
    found = [_letters(chr(raw.FPDFText_GetUnicode(text, i))) for i in range(text.count_chars())]
    owners = [index for index, letters in enumerate(found) for _ in letters]
    wanted = _letters(re.sub(r"\[Page \d+\]", "", passage))
    if not wanted or (start := "".join(found).find(wanted)) < 0:
        return []
    first, last = owners[start], owners[start + len(wanted) - 1]
    return [text.get_rect(n) for n in range(text.count_rects(first, last - first + 1))]


def _pixels(sheet: Any, size: tuple[int, int], box: tuple[float, ...]) -> tuple[int, int, int, int]:
    x, y, corners = ctypes.c_int(), ctypes.c_int(), []
    for corner in (box[:2], box[2:]):
        raw.FPDF_PageToDevice(sheet, 0, 0, *size, 0, *corner, x, y)
        corners.append((x.value, y.value))
    xs, ys = zip(*corners, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
