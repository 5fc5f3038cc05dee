"""PDF, page by page. A page with no text of its own is named, and rendered for vision models."""

import re
from collections import defaultdict
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from desktop.documents.formats import encrypted, images, listed, refusal, too_long
from desktop.documents.formats.omissions import named
from desktop.documents.formats.pdf import bookmarks, hyphens
from desktop.documents.formats.pdf.aligned_tables import AlignedTables
from desktop.documents.formats.pdf.annotations import MOST_ANNOTATIONS
from desktop.documents.formats.pdf.layout import lay_out
from desktop.store.attachments import LONGEST_TEXT, Reading, Section

MOST_PAGES = 5000
MOST_DRAWN = 8
_RENDERED_PIXELS = 1400  # along the longer side
_STAMP_LENGTH = 120  # characters that a scanner adds to a page, at most
_UNMAPPED = re.compile("[\ufffd\ue000-\uf8ff]")
_SCANS = "Scanned, with no text to read: {}."
_PICTURES = "The pictures on {}."
_HIDDEN = "Hidden text on {}."
_UNNAMED = "Characters that its fonts give no meaning, on {}."
_DRAWINGS = "What is drawn or stamped on {}."
_CROWDED = f"Comments and fields after the first {MOST_ANNOTATIONS:,} on {{}}."


def read(name: str, data: bytes, with_images: bool) -> Reading:
    with opened(name, data) as document:
        if len(document) > MOST_PAGES:
            problem = f"has {len(document):,} pages, and the limit is {MOST_PAGES:,}"
            raise refusal(name, problem, "Split it, and attach the parts.")
        return _read_pages(name, document, with_images)


def opened(name: str, data: bytes) -> Any:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise encrypted(name) from None
        raise
    document.init_forms()
    if document.formenv:
        raw.FPDF_RemoveFormFieldHighlight(document.formenv)
    return document


def _read_pages(name: str, document: Any, with_images: bool) -> Reading:
    reading, aligned, length = Reading(), AlignedTables(), 0
    texts: list[str] = []
    omitted = defaultdict[str, list[int]](list)
    files = [document.get_attachment(n).get_name() for n in range(document.count_attachments())]
    for number, page in enumerate(document, 1):
        layout = lay_out(page, aligned, document.is_tagged())
        text, cover, added = layout.text, layout.share_under_images, layout.annotations
        if len(_UNMAPPED.findall(text)) > len(text) / 4:  # its font does not say what letters mean
            text, layout.has_graphics, layout.length = "", True, 0
        is_drawn = layout.has_graphics and not layout.length
        is_scan = is_drawn or (cover > 0.5 and layout.length < _STAMP_LENGTH)
        has = {
            _SCANS: is_scan,
            # A picture that covers it all is a scan, whose text has been read.
            _PICTURES: not is_scan and 0.05 < cover < 0.9,
            _HIDDEN: layout.has_hidden_text,
            _UNNAMED: "\ufffd" in text,
            _DRAWINGS: added.has_drawings,
            _CROWDED: added.has_more,
        }
        for what, is_there in has.items():
            omitted[what] += [number] * is_there
        if is_scan and with_images and len(omitted[_SCANS]) <= MOST_DRAWN:
            image = page.render(_RENDERED_PIXELS / max(page.get_size())).to_pil()
            reading.images.append((f"page {number}", images.encoded(image, is_photo=True)))
        texts.append(text)
        files += added.files
        if (length := length + len(text)) > LONGEST_TEXT:
            raise too_long(name)
        page.close()
    reading.sections = _sections(document, texts)
    reading.left_out = [what.format(_pages(pages)) for what, pages in omitted.items() if pages]
    reading.left_out += named("Embedded in it", [file or "a file" for file in files])
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        reading.left_out.append("Its XFA form. Printing it to PDF from Adobe Reader keeps that.")
    return reading


def _sections(document: Any, texts: list[str]) -> list[Section]:
    texts = hyphens.joined(texts)
    pages = enumerate(zip(texts, bookmarks.headings(document), strict=True), 1)
    return [
        Section(f"[Page {number}]\n{text}\n\n", f"page {number}", heading)
        for number, (text, heading) in pages
        if text
    ]


def _pages(numbers: list[int]) -> str:
    return f"page{'s' * (len(numbers) > 1)} {listed(numbers)}"
