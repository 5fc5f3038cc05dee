"""The cards of built-in tools: code, tables, charts and web sources."""

import errno
import json
from pathlib import Path

import openpyxl
import pypdfium2
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QDesktopServices, QGuiApplication, QImage
from PySide6.QtWidgets import QFileDialog, QWidget

from backends.protocol.messages import CallPart, Chart, Column, Table
from desktop.tools.charts import canvas
from desktop.ui import preferences, theme
from desktop.ui.history.pdf import as_pdf
from desktop.ui.tools.call_view import Card, CardRow
from tests.support.tool_results import CHART, PAGES, PYTHON, SALES, SQL, chat_with, drawing


@pytest.fixture
def save_as(monkeypatch, tmp_path):
    monkeypatch.setattr(
        QFileDialog, "getSaveFileName", lambda *asked: (str(tmp_path / Path(asked[2]).name), "")
    )
    return tmp_path


def show(person, *steps):
    window = person.window or person.launch()
    window.chat.open(chat_with(window.chats, *steps).id)
    person.pause(20)
    return window


def test_a_query_is_code_and_its_result_a_table_to_copy_save_and_chart(
    person, save_as, monkeypatch
):
    show(person, PYTHON, SQL)
    for view, (call, _) in zip(person.all("Arguments"), (PYTHON, SQL), strict=True):
        assert [view.toPlainText()] == list(call.arguments.values())
        assert view.document().begin().layout().formats()
    grid = person.find("Result table")
    cell = grid.model().index
    assert [cell(1, n).data() for n in range(3)] == ["010", "=1+1", "-340.5"]
    sides = [cell(0, n).data(Qt.ItemDataRole.TextAlignmentRole) for n in (0, 2)]
    assert [bool(side & Qt.AlignmentFlag.AlignRight) for side in sides] == [False, True]
    assert person.sees("4 rows") and person.sees("Note: 03/04 was read")

    grid.setFocus()
    grid.setCurrentIndex(cell(0, 0))
    person.press("Ctrl+C")
    assert QGuiApplication.clipboard().text() == "007"
    person.press("Tab")
    assert person.find("Chart the table").hasFocus()
    person.click("Copy the table")
    assert "010\t'=1+1\t-340.5\n" in QGuiApplication.clipboard().text()
    person.choose("Save the table", "Excel")
    assert openpyxl.load_workbook(save_as / "Table.xlsx").active["A2"].value == "007"

    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    person.choose("Save the table", "CSV")
    assert "The disk is full" in person.cards()[-1] and not (save_as / "Table.csv").exists()
    person.choose("Chart the table", "Bar")
    person.window.chat.transcript.remake_views()
    assert "highest 2900 (" in person.find("Chart").accessibleDescription()


def test_a_chart_follows_the_theme_and_has_its_data_behind_it(person, save_as):
    window = show(person, CHART)
    for name, palette, colours in (
        ("dark", canvas.DARK, theme.DARK),
        ("light", canvas.LIGHT, theme.LIGHT),
    ):
        window.settings.set(preferences.APPEARANCE, name)
        window._restyle()
        person.pause(20)
        image = person.find("Chart").grab().toImage()
        assert image.pixelColor(1, 1) == QColor(colours.card)
        middle = {image.pixelColor(x, image.height() // 2).name() for x in range(image.width())}
        assert palette.series[0] in middle
    assert not person.all("Arguments") and not person.all("Chart data")
    person.click("Details")
    assert person.find("Arguments").toPlainText().startswith("SELECT")
    person.click("Show the chart's data")
    assert person.find("Chart data").model().rowCount() == 4
    person.choose("Save the chart", "PNG")
    person.choose("Save the chart", "SVG")
    assert QImage(str(save_as / "Sales by region.png")).width() == 1440
    assert "東京" in (save_as / "Sales by region.svg").read_text(encoding="utf-8")

    ragged = Table((Column("x", "number"), Column("<b>")), ((), (1e308, "x"), (1, 2, 3)), -1)
    show(person, drawing(Chart("line", ragged)), drawing(Chart("bar", Table((), (), 0))))
    person.click("Show the chart's data")
    assert not person.window.grab().isNull() and len(person.all("Chart")) == 2


def test_a_web_card_shows_what_was_sent_and_opens_only_web_links(person, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()))
    show(person, PAGES)
    assert person.find("Sent from this computer").toPlainText() == PAGES[1].sent[0]
    assert len(person.all("Otters & <b>friends</b>")) == 1 and not opened
    for name in ("A file", "Otters & <b>friends</b>"):
        person.click(name)
    assert opened == ["https://otters.example/a"]
    person.click("What the model was given")
    assert person.find("Result").toPlainText() == PAGES[1].text


def test_an_approval_card_shows_the_whole_address(qtbot):
    url = "https://pages.example/?q=" + "secret" * 500 + "\u202eend"
    call = CallPart("1", "fetch_page", {"url": url, "question": "Why?"})
    qtbot.addWidget(view := CardRow(None).make())
    view.resize(600, 400)
    view.show()
    view.show_data(Card(call, None, "Queued"))
    view.show_data(Card(call, None, "Waiting for you", print))
    shown = {each.accessibleName(): each for each in view.findChildren(QWidget) if each.isVisible()}
    address = shown["Arguments"]
    assert address.toPlainText() == url.replace("\u202e", r"\u202e") + '\nquestion: "Why?"'
    assert address.height() >= address.document().size().height() > 320
    assert "Allow once" in shown and "Always" not in shown


def test_a_pdf_has_the_table_the_chart_and_the_sources(qapp, app):
    pages = pypdfium2.PdfDocument(as_pdf(app.chats.whole(chat_with(app.chats, SQL, CHART, PAGES))))
    text = "".join(page.get_textpage().get_text_range() for page in pages)
    assert all(each in text for each in ("007", SALES.rows[2][1], "Otters & <b>friends</b>"))
    kinds = [each.type for page in pages for each in page.get_objects()]
    assert kinds.count(pypdfium2.raw.FPDF_PAGEOBJ_IMAGE) == 1


def test_a_model_charts_an_attached_table(person, dummy, tmp_path):
    query = "SELECT city, SUM(paid) AS paid FROM orders GROUP BY city"
    call = json.dumps({"name": "chart", "arguments": {"kind": "bar", "query": query}})
    script = {"Chart it": f"<tool_call>\n{call}\n</tool_call>", "The user now sees": "There."}
    (path := tmp_path / "orders.csv").write_text("city,paid\nOslo,2\nRome,4\nOslo,3\n")
    window = person.launch(dummy(script=script, context=8192))
    window.sampling.change(tools=(("", "sql"), ("", "chart")))
    person.drop(path)
    person.settle()
    assert person.ask("Chart it") == "There."
    assert person.find("Chart").accessibleDescription() == (
        "Bar chart of paid by city, with 2 rows. Lowest 4 (Rome), highest 5 (Oslo)."
    )
