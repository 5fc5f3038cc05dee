"""PDF, page by page. A page with no text of its own is named, and rendered for vision models."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from desktop.documents.formats import encrypted, images, listed, refusal, too_long
from desktop.documents.formats.outline import Outline
from desktop.store.attachments import LONGEST_TEXT, Reading, Section

MOST_PAGES = 5000
MOST_DRAWN = 8
_RENDERED_PIXELS = 1400  # along the longer side
_STAMP_LENGTH = 120  # characters that a scanner adds to a page, at most
_UNMAPPED = re.compile("[\0-\x08\x0e-\x1f\ufffd\ue000-\uf8ff]")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def read(name: str, data: bytes, with_images: bool) -> Reading:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise encrypted(name) from None
        raise
    with document:
        if len(document) > MOST_PAGES:
            problem = f"has {len(document):,} pages, and the limit is {MOST_PAGES:,}"
            raise refusal(name, problem, "Split it, and attach the parts.")
        return _read_pages(name, document, with_images)


def _read_pages(name: str, document: Any, with_images: bool) -> Reading:
    reading, headings, length = Reading(), _headings(document), 0
    scanned: list[int] = []
    illustrated: list[int] = []
    for number, page in enumerate(document, 1):
        text, cover = _text_of(page), _share_under_images(page)
        heading = next(headings)
        if len(_UNMAPPED.findall(text)) > len(text) / 4:  # its font does not say what letters mean
            text = ""
        is_drawn = not text and raw.FPDFPage_CountObjects(page) > 0
        if is_drawn or (cover > 0.5 and len(text) < _STAMP_LENGTH):
            scanned.append(number)
            if with_images and len(scanned) <= MOST_DRAWN:
                image = page.render(_RENDERED_PIXELS / max(page.get_size())).to_pil()
                reading.images.append((f"page {number}", images.encoded(image, is_photo=True)))
        elif 0.05 < cover < 0.9:  # one that covers it all is a scan, whose text has been read
            illustrated.append(number)
        if text:
            reading.sections.append(
                Section(f"[Page {number}]\n{text}\n\n", f"page {number}", heading)
            )
        if (length := length + len(text)) > LONGEST_TEXT:
            raise too_long(name)
        page.close()
    if scanned:
        reading.left_out.append(f"Scanned, with no text to read: {_pages(scanned)}.")
    if illustrated:
        reading.left_out.append(f"The pictures on {_pages(illustrated)}.")
    if document.get_formtype() != raw.FORMTYPE_NONE:
        reading.left_out.append("What is typed in its form fields. Printing it to PDF keeps that.")
    return reading


def _pages(numbers: list[int]) -> str:
    return f"page{'s' * (len(numbers) > 1)} {listed(numbers)}"


def _text_of(page: Any) -> str:
    text: str = page.get_textpage().get_text_range()
    # PDFium marks a hyphen at the end of a line, which may be part of the word.
    text = re.sub("[\x02\ufffe]", "-", text.translate(_LIGATURES))
    return re.sub(r"\r\n?", "\n", text).strip()


def _share_under_images(page: Any) -> float:
    boxes = [each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], max_depth=3)]
    width, height = page.get_size()
    return float(sum((r - left) * (t - b) for left, b, r, t in boxes) / max(1, width * height))


def _headings(document: Any) -> Iterator[str]:
    """For each page, the part of its bookmarks' paths that holds for the whole page."""
    outline, marks = Outline(), defaultdict[int, list[str]](list)
    for mark in document.get_toc():
        outline.enter(mark.level, mark.get_title())
        if (place := mark.get_dest()) and (index := place.get_index()) is not None:
            marks[index].append(outline.path)
    last = ""
    for index in range(len(document)):
        yield _shared([last, *marks[index]]) or _shared(marks[index])
        last = marks[index][-1] if marks[index] else last


def _shared(paths: list[str]) -> str:
    levels = zip(*(path.split(" > ") for path in paths), strict=False)
    return " > ".join(level[0] for level in takewhile(lambda each: len(set(each)) == 1, levels))
