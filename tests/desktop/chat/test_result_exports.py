"""Tables, charts and web sources in spreadsheets, backups and exports."""

import base64
import csv
import io
import json
from contextlib import closing
from datetime import datetime

import lxml.html
import openpyxl
import pytest
from markdown_it import MarkdownIt

from backends.protocol.cancel import CancelToken
from desktop.chat.transfer.exporter import Exporter
from desktop.chat.transfer.importer import import_chats
from desktop.store import backups, restore
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.tools import tables
from desktop.tools.charts.drawing import drawn
from tests.support.tool_results import CHART, PAGES, PYTHON, SALES, SQL, chat_with, table_of

TEXTS = ["007", "123456789012345678", "1E5", "3/4", "=1+1", " @SUM(A1)", "-2+3", "+47 22"]
PLAIN = ["<r>x</r>", "https://a.example", "東京", 'a,"b"\nc', "2024", "2024-01", "-"]


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers():
    numbers = [-3, 0.1 + 0.2, "12.50", 2**60, float("inf")]
    table = table_of(
        "=text n# day@",
        *((text, None, None) for text in TEXTS + PLAIN),
        *((None, n, "2024-02-29") for n in numbers),
        (None, None, "1850-01-01"),
    )
    sheet = openpyxl.load_workbook(io.BytesIO(tables.as_xlsx(table))).active
    texts, figures, days = ([c for c in column if c.value is not None] for column in sheet.columns)
    assert [(c.value, c.data_type) for c in texts] == [(t, "s") for t in ["=text", *TEXTS, *PLAIN]]
    assert [c.value for c in figures[1:]] == [-3, 0.3, 12.5, str(2**60), "inf"]
    assert [c.value for c in days[-2:]] == [datetime(2024, 2, 29), "1850-01-01"]


def test_csv_marks_only_the_text_that_a_spreadsheet_would_run_or_change():
    table = table_of("=text n#", *((text, -1.5) for text in [*TEXTS, *PLAIN, "a;=1+1"]))
    head, *rows = csv.reader(io.StringIO(tables.as_csv(table).decode("utf-8-sig")))
    assert head == ["'=text", "n"]
    assert rows == [[text, "-1.5"] for text in [*(f"'{t}" for t in TEXTS), *PLAIN, "a;'=1+1"]]


def test_the_clipboard_tells_a_spreadsheet_which_cells_are_text():
    cells = lxml.html.fromstring(tables.for_clipboard(SALES)[1]).xpath("//tr[4]/td")
    assert [(cell.text, "@" in cell.get("style", "")) for cell in cells] == [
        ("123456789012345678", True),
        ("<b>a|b</b>", True),
        ("800", False),
    ]


@pytest.mark.parametrize("form", ["md", "html"])
def test_a_readable_export_has_the_code_table_chart_and_sources(app, form):
    text = Exporter(app.chats).text(chat_with(app.chats, PYTHON, SQL, CHART, PAGES), form)
    page = lxml.html.fromstring(
        text if form == "html" else MarkdownIt("commonmark").enable("table").render(text)
    )
    rows = [[cell.text for cell in row] for row in page.xpath("(//table)[1]/tbody/tr")]
    assert rows == [[str(cell) for cell in row] for row in SALES.rows]
    assert len(page.xpath("//table")) == 2 and not page.xpath("//b")
    assert page.xpath("//a/@href") == ["https://otters.example/a"]
    assert base64.b64encode(drawn(CHART[1].chart).svg.encode()).decode() in text
    for kept in ("import math\nprint(math.pi)", "3.14", "Note: 03/04", PAGES[1].sent[0]):
        assert kept in page.text_content()


def test_results_come_back_whole_from_json_and_from_a_backup(app, tmp_path):
    chats = app.chats
    chat = chat_with(chats, SQL, CHART, PAGES)
    before = [saved.message for saved in chats.branch(chat)]
    (path := tmp_path / "chat.json").write_text(Exporter(chats).text(chat, "json"), "utf-8")
    backup = backups.back_up(chats)
    for name, bring_back in (
        ("imported", lambda other: import_chats(other, path, print, CancelToken())),
        ("restored", lambda other: restore.restore(other, backup, CancelToken())),
    ):
        (tmp_path / name).mkdir()
        with closing(Database(tmp_path / name / "chats.db", print)) as database:
            bring_back(other := Chats(database))
            assert [saved.message for saved in other.branch(other.get(chat.id))] == before


def test_odd_values_in_an_import_are_kept_and_can_be_exported(app, tmp_path):
    document = json.loads(Exporter(app.chats).text(chat_with(app.chats, CHART), "json"))
    rows = [[], ["<script>", 1e308, "spare"], [10**30, "NaN"], [None, float("nan")], ["a", 5e-324]]
    document["messages"][1]["parts"][1]["chart"]["data"] |= {"rows": rows, "total": -5}
    document["id"] = "odd"
    (path := tmp_path / "chat.json").write_text(json.dumps(document), "utf-8")
    assert not import_chats(app.chats, path, print, CancelToken()).problems
    page = lxml.html.fromstring(Exporter(app.chats).text(app.chats.get("odd"), "html"))
    assert page.xpath("//td/text()")[:3] == ["<script>", "1e+308", str(10**30)]
    assert len(page.xpath("//img")) == 1 and not page.xpath("//script")
