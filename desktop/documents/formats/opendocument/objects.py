"""OpenDocument's pictures, equations, charts, embedded files and form controls."""

from urllib.parse import unquote

from desktop.documents.formats import mathml, symbols
from desktop.documents.formats.office.draft import Cell, Draft, Paragraph, paragraph
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    Package,
    attribute,
    child,
    children,
    descendants,
    is_true,
    tag,
    whole,
)


class Objects:
    def __init__(self, package: Package, draft: Draft, content: Element) -> None:
        self._package, self._draft = package, draft
        self._controls = {
            attribute(control, "id"): _answer(control)
            for form in descendants(content, "form")
            for control in form
        }
        self._read: dict[str, list[Paragraph] | None] = {}

    def read(self, shape: Element) -> list[Paragraph]:
        """What a shape shows, other than its own paragraphs."""
        found: list[Paragraph] = []
        if tag(shape) == "control":
            found = paragraph(self._controls.get(attribute(shape, "control"), ""))
        elif tag(shape) == "frame":
            found = self._frame(shape)
        self._draft.repeat(sum(len(each.text) for each in found))
        return found

    def _frame(self, frame: Element) -> list[Paragraph]:
        for each in frame:  # any after the first are stand-ins for it
            match tag(each):
                case "object" | "object-ole":
                    return self._object(each)
                case "plugin":
                    self._draft.clip(unquote(attribute(each, "href")).rpartition("/")[2])
                    break
                case "image":
                    description = child(frame, "desc").text or child(frame, "title").text
                    return paragraph(self._draft.picture(description or ""))
        return []

    def _object(self, element: Element) -> list[Paragraph]:
        path = attribute(element, "href") + "/content.xml"
        if (inline := child(element, "math")) is not NOTHING:
            found = self._shown(inline)
        elif path in self._read:
            found = self._read[path]
        else:
            found = self._read[path] = self._shown(self._package.xml(path))
        if found is None:
            self._draft.embedded("", self._package.embedded_name(attribute(element, "href")))
        return found or []

    def _shown(self, root: Element) -> list[Paragraph] | None:
        if tag(root) == "math":
            return paragraph(mathml.linear(root))
        if (chart := child(root, "body", "chart", "chart")) is NOTHING:
            return None
        rows = [
            [Cell(paragraph(_words(cell).replace("NaN", ""))) for cell in row]
            for row in descendants(chart, "table-row")
        ]
        return self._draft.chart(map(_words, descendants(chart, "title")), rows)


def _words(element: Element) -> str:
    return " ".join("".join(map(str, each.itertext())) for each in descendants(element, "p"))


def _answer(control: Element) -> str:
    label = attribute(control, "label")
    match tag(control):
        case "checkbox":
            state = attribute(control, "current-state") or attribute(control, "state")
            return f"{symbols.box(state == 'checked')} {label}"
        case "radio":
            return f"{symbols.box(is_true(control, 'current-selected'))} {label}"
        case "listbox":
            options = (e for e in children(control, "option") if is_true(e, "current-selected"))
            return ", ".join(attribute(each, "label") for each in options)
        case "password" | "hidden":
            return ""
    return attribute(control, "current-value") or attribute(control, "value") or label


def form_field(mark: Element) -> str:
    """Word's check boxes and drop-downs, as LibreOffice keeps them."""
    pairs = [(attribute(each, "name"), attribute(each, "value")) for each in mark]
    if attribute(mark, "type").endswith("FORMCHECKBOX"):
        return symbols.box(dict(pairs).get("Checkbox_Checked") == "true")
    entries = dict(enumerate(text for name, text in pairs if name == "Dropdown_ListEntry"))
    return entries.get(whole(dict(pairs).get("Dropdown_Selected", "")), "")
