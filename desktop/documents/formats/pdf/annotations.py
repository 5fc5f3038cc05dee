"""What has been added to a page: typed-on text, comments, form fields' values and files."""

import ctypes
import html
import re
from collections.abc import Callable
from typing import Any

from pypdfium2 import raw

from desktop.documents.formats.pdf import phrases
from desktop.documents.formats.pdf.geometry import Box, Matrix, placed
from desktop.documents.formats.pdf.lines import WordIndex
from desktop.documents.formats.pdf.words import Line, set_in

MOST_ANNOTATIONS = 2000  # on a page
_LONGEST_QUOTE = 200
_MARKUP = (
    raw.FPDF_ANNOT_HIGHLIGHT,
    raw.FPDF_ANNOT_UNDERLINE,
    raw.FPDF_ANNOT_SQUIGGLY,
    raw.FPDF_ANNOT_STRIKEOUT,
)
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_BOXES = raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON
_CHOICES = raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX


def string(getter: Callable[..., int], *arguments: Any) -> str:
    """PDFium gives the length of a string first, and then the string."""
    length = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (length // 2))()
    getter(*arguments, buffer, length)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


class Annotations:
    def __init__(self, page: Any, upright: Matrix, lines: list[Line]) -> None:
        self.words: Line = []  # which take their places among the page's own
        self.comments: Line = []
        self.strikes: list[Box] = []
        self.files: list[str] = []
        self.has_hidden = self.has_drawings = False
        self._upright, self._form = upright, page.formenv
        count = raw.FPDFPage_GetAnnotCount(page)
        self.has_more = count > MOST_ANNOTATIONS
        self._index = WordIndex(lines if count else [])
        for number in range(min(count, MOST_ANNOTATIONS)):
            annotation = raw.FPDFPage_GetAnnot(page, number)
            try:
                self._add(annotation)
            finally:
                raw.FPDFPage_CloseAnnot(annotation)

    def _add(self, annotation: Any) -> None:
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            return
        raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
        box = placed(self._upright, rect.left, rect.bottom, rect.right, rect.top)
        is_field = kind == raw.FPDF_ANNOT_WIDGET
        text = self._value(annotation) if is_field else _contents(annotation)
        if kind == raw.FPDF_ANNOT_FILEATTACHMENT:
            attached = raw.FPDFAnnot_GetFileAttachment(annotation)
            self.files.append(string(raw.FPDFAttachment_GetName, attached))
        if raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
            self.has_hidden |= text not in ("", "☐")
        elif is_field and text:
            self.words.append(set_in(box, self._labelled(annotation, box, text)))
        elif kind == raw.FPDF_ANNOT_FREETEXT and text:
            self.words.append(set_in(box, text))
        elif kind == raw.FPDF_ANNOT_STAMP and (label := text or _stamp_name(annotation)):
            self.comments.append(set_in(box, f"[Stamp: {label}]"))
        elif not is_field:
            self._add_markup(annotation, kind, box, text)

    def _add_markup(self, annotation: Any, kind: int, box: Box, text: str) -> None:
        areas = (self._areas(annotation) or [box]) if kind in _MARKUP else []
        marked = [[w for w in self._index.beside(a) if a.holds(w)] for a in areas] if text else []
        if kind == raw.FPDF_ANNOT_STRIKEOUT:
            self.strikes += filter(None, map(self._strike, areas))
        elif kind == raw.FPDF_ANNOT_LINE:
            self.strikes += [box] * (box.height < 8)
        self.has_drawings |= kind in (raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_STAMP)
        if text:
            quote = " ".join(
                phrases.text_of(sorted(line, key=lambda word: word.x)) for line in marked
            )
            quote = quote[:_LONGEST_QUOTE].strip() + "…" * (len(quote) > _LONGEST_QUOTE)
            by = f" by {author}" if (author := _entry(annotation, b"T")) else ""
            on = f' on "{quote}"' if quote else ""
            self.comments.append(set_in(box, f"[Comment{by}{on}: {text}]"))

    def _strike(self, area: Box) -> Box | None:
        """The rule that it stands for."""
        words = [word for word in self._index.beside(area) if word.gap(area) < 0]
        if not words:
            return None
        level = min(words, key=lambda word: abs(word.y - area.y))
        height = level.baseline + 0.3 * level.style.size
        return Box(area.left, height, area.right, height)

    def _areas(self, annotation: Any) -> list[Box]:
        areas = []
        for index in range(min(raw.FPDFAnnot_CountAttachmentPoints(annotation), 200)):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := raw.FS_QUADPOINTSF())
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            areas.append(placed(self._upright, min(xs), min(ys), max(xs), max(ys)))
        return areas

    def _value(self, widget: Any) -> str:
        form = self._form
        kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
        state = _entry(widget, b"AS")
        if kind in _BOXES or (kind < 0 and state):
            is_ticked = state != "Off" if state else raw.FPDFAnnot_IsChecked(form, widget)
            return "☒" if is_ticked else "☐"
        if kind < 0:  # merging files often loses the form, and keeps its fields
            return _entry(widget, b"V")
        if kind == raw.FPDF_FORMFIELD_SIGNATURE:
            return "[Signed]" if raw.FPDFAnnot_HasKey(widget, b"V") else ""
        value = " ".join(string(raw.FPDFAnnot_GetFormFieldValue, form, widget).split())
        if kind in _CHOICES:
            options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
            chosen = (n for n in options if raw.FPDFAnnot_IsOptionSelected(form, widget, n))
            labels = (string(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen)
            return ", ".join(labels).strip() or value
        if raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
            return "•••" * bool(value)
        return value if kind == raw.FPDF_FORMFIELD_TEXTFIELD else ""

    def _labelled(self, widget: Any, box: Box, value: str) -> str:
        """With the field's own name, unless the page has a label beside it."""
        if any(self._index.beside(box)):
            return value
        getters = raw.FPDFAnnot_GetFormFieldAlternateName, raw.FPDFAnnot_GetFormFieldName
        names = [string(getter, self._form, widget) for getter in getters if self._form]
        name = " ".join(next(filter(None, names), _entry(widget, b"T")).split())
        return f"{name}: {value}" if name else value


def _entry(annotation: Any, key: bytes) -> str:
    return " ".join(string(raw.FPDFAnnot_GetStringValue, annotation, key).split())


def _contents(annotation: Any) -> str:
    """Some programs write only the rich text, which is XHTML."""
    plain = _entry(annotation, b"Contents")
    return plain or " ".join(
        html.unescape(re.sub("<[^<>]*>", " ", _entry(annotation, b"RC"))).split()
    )


def _stamp_name(annotation: Any) -> str:
    """A standard one has a name such as NotApproved, and any other has a code."""
    name = _entry(annotation, b"Name").removeprefix("SB")
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name) if re.fullmatch("([A-Z][a-z]+)+", name) else ""
