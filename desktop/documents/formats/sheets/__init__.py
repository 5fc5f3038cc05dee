"""Spreadsheets, each sheet as CSV."""

from collections.abc import Iterable

from backends.common.units import count_text
from desktop.documents.formats.omissions import hidden_parts
from desktop.documents.formats.sheets.cells import Budget, Sheet
from desktop.documents.formats.sheets.layout import Layout
from desktop.store.attachments import Reading

_MOST_NOTES = 30  # the model is given them all, whatever its context


def read_xlsx(name: str, data: bytes) -> Reading:
    from desktop.documents.formats.sheets.xlsx import sheets

    return _reading(sheets(data, budget := Budget(name)), budget)


def read_xls(name: str, data: bytes) -> Reading:
    from desktop.documents.formats.sheets.xls import sheets

    return _reading(sheets(data, budget := Budget(name)), budget)


def read_ods(name: str, data: bytes) -> Reading:
    from desktop.documents.formats.sheets.ods import sheets

    return _reading(sheets(data, budget := Budget(name)), budget)


def read_xml_2003(name: str, data: bytes) -> Reading:
    from desktop.documents.formats.sheets.xml_2003 import sheets

    return _reading(sheets(data, budget := Budget(name)), budget)


def _reading(sheets: Iterable[Sheet], budget: Budget) -> Reading:
    sections, hidden = [], []
    notes: list[str] = []
    for sheet in sheets:
        layout = Layout(sheet, budget)
        notes += layout.left_out
        if layout.section:
            sections.append(layout.section)
            hidden += [sheet.name] * sheet.is_hidden
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{count_text(len(notes) - _MOST_NOTES, 'more part')} like these."]
    return Reading(sections, left_out=notes, cautions=hidden_parts("sheets", hidden))
