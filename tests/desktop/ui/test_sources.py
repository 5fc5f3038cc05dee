"""Long files in the window: the choice of how they are read, and sources that can be checked."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFileDialog

from desktop.documents.settings import STARTERS
from tests.support.files import manual, pdf
from tests.support.reading import INPUTS

pytestmark = pytest.mark.slow


def with_long_file(person, model, path, data):
    window = person.launch(model)
    path.write_bytes(data)
    person.drop(path)
    person.wait(lambda: person.sees(", searched"))
    return window


def test_a_source_opens_marked_on_its_page_and_in_its_text(
    person, dummy, tmp_path, qtbot, monkeypatch
):
    with_long_file(person, dummy(), tmp_path / "book.pdf", data := manual())
    person.ask("How do I reset the boiler?")
    chip = person.find("book.pdf, page 70").parentWidget()
    qtbot.mouseClick(chip, Qt.MouseButton.LeftButton, pos=QPoint(chip.width() - 3, 9))
    page = person.find("The page, with the passage marked").pixmap().toImage()
    rows = [y for y in range(0, page.height(), 2) if page.pixelColor(60, y).name() == "#ffe27a"]
    assert rows and all(abs(y / page.height() - 0.49) < 0.05 for y in rows)

    person.click("Switch between page and text")
    (mark,) = (text := person.find("What the model gets")).extraSelections()
    assert "nine seconds" in mark.cursor.selectedText() and "[Page 69]" in text.toPlainText()
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url) or True)
    person.click("Open file")
    person.wait(lambda: opened)
    with open(opened[0].toLocalFile(), "rb") as copy:  # noqa: PTH123
        assert (opened[0].fileName(), copy.read()) == ("book.pdf", data)


def test_passages_from_one_page_share_a_chip(person, dummy, tmp_path):
    page = f"<h1>Boiler</h1><p>{'The boiler hums 🔥 all day. ' * 60}</p>"
    rest = f"<h1>Shelves</h1><p>{'Apples lie in rows. ' * 4000}</p>"
    with_long_file(person, dummy(), tmp_path / "a.html", (page + rest).encode())
    person.ask("What does the boiler do?")
    passages = person.saved()[-1].details.sources.passages
    assert len(person.all("a.html, Boiler")) == 1 < len(passages)
    person.click("a.html, Boiler")
    marks = person.find("What the model gets").extraSelections()
    shown = {each.cursor.selectedText().replace("\u2029", "\n") for each in marks}
    assert shown == {each.text for each in passages}


def test_reading_it_all_is_chosen_shows_progress_and_stops(person, dummy, tmp_path):
    pages = [f"Room {n} has lamps in rows. " * 12 for n in range(60)]
    model = dummy(trims=True, prefill_s=0.00005)
    window = with_long_file(person, model, tmp_path / "rooms.pdf", pdf(*pages))
    person.choose("Long files", "Long files: read it all")
    person.send("Which rooms have lamps?")
    person.wait(lambda: person.sees("part 2 of"))
    person.click("Stop")
    person.wait(lambda: not window.replies.live)
    assert person.sees("% of rooms.pdf: ")
    person.regenerate()
    assert person.sees("Read all of rooms.pdf")
    notes = person.saved()[-1].details.sources.notes[0]
    person.click(f"rooms.pdf, {notes.place}")
    assert person.find("What the model gets").toPlainText() == notes.text
    person.click("Close")
    person.click("New chat")
    assert (person.all("Long files"), window.chat.options.long_files) == ([], None)


def test_the_offer_stays_in_its_chat_and_fetches_both_models(person, dummy, tmp_path, monkeypatch):
    window = with_long_file(person, dummy(), tmp_path / "book.pdf", manual())
    person.ask("boiler?")
    person.find("Get the search model")
    chat_id = window.chat.chat_id
    person.click("New chat")
    assert not any("Long files" in card for card in person.cards())
    window.chat.open(chat_id)
    monkeypatch.setattr(window.manager.downloads, "add", (wanted := []).append)
    person.click("Get the search model")
    assert [each.text for each in wanted] == [each[0].name for each in STARTERS.values()]


def test_the_dialog_remembers_its_folder_and_the_chip_names_what_is_left_out(
    person, dummy, monkeypatch
):
    def choose(owner, title, start):
        starts.append(start)
        return [str(INPUTS / "notebook-base64-a.ipynb")], ""

    starts = []
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", choose)
    window = person.launch(dummy())
    window.chat.attach.ask_for_files()
    person.wait(lambda: window.chat.tray.parts)
    assert "Left out: 1 picture" in person.find("notebook-base64-a.ipynb").accessibleDescription()
    person.launch().chat.attach.ask_for_files()
    assert starts[0] != starts[1] == str(INPUTS)
