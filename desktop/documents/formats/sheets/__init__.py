"""Spreadsheets, each sheet as CSV."""

from collections.abc import Iterable

from backends.common.units import count_text
from desktop.documents.formats.omissions import hidden_parts
from desktop.documents.formats.sheets.cells import Budget, Sheet
from desktop.documents.formats.sheets.layout import Layout
from desktop.store.attachments import Reading

_MOST_NOTES = 30  # the model is given them all, whatever its context


def sheets_of(kind: str, data: bytes, budget: Budget) -> Iterable[Sheet]:
    match kind:
        case "xlsx":
            from desktop.documents.formats.sheets.xlsx import sheets
        case "xls":
            from desktop.documents.formats.sheets.xls import sheets
        case "ods":
            from desktop.documents.formats.sheets.ods import sheets
        case _:
            from desktop.documents.formats.sheets.xml_2003 import sheets
    return sheets(data, budget)


def read(kind: str, name: str, data: bytes) -> Reading:
    budget = Budget(name)
    sections, hidden = [], []
    notes: list[str] = []
    for sheet in sheets_of(kind, data, budget):
        layout = Layout(sheet, budget)
        section = layout.section()
        notes += layout.left_out
        if section:
            sections.append(section)
            hidden += [sheet.name] * sheet.is_hidden
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{count_text(len(notes) - _MOST_NOTES, 'more part')} like these."]
    return Reading(sections, left_out=notes, cautions=hidden_parts("sheets", hidden))
