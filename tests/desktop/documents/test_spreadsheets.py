import datetime

import openpyxl

from tests.support.files import saved
from tests.support.reading import text_of


def test_excel_keeps_what_cells_mean():
    book = openpyxl.Workbook()
    book.active.append([0.075, 1234, 0.1 + 0.2, datetime.date(2026, 2, 1), None, "a,b", "=A1*2", 5])
    for cell, shown in (("A1", "0.0%"), ("B1", "00000"), ("H1", "[$€-407]0.00")):
        book.active[cell].number_format = shown
    (hidden := book.create_sheet("Old")).append([True])
    hidden.sheet_state = "hidden"
    assert text_of("a.xlsx", saved(book)) == (
        '[Sheet: Sheet]\n7.5%,01234,0.3,2026-02-01,,"a,b",=A1*2,€5\n\n'
        "[Sheet: Old, hidden]\nTRUE\n\n"
    )
