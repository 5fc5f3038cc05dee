import shutil

import pytest
from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtGui import QGuiApplication, QImage

from desktop.models.settings import EMBEDDER
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF, WINDOW_GGUF
from tests.support.files import COLOURS, locked_pdf, manual, pdf, picture


@pytest.fixture
def attach(person, tmp_path):
    def drop(name, data, waits=True):
        (path := tmp_path / name).write_bytes(data)
        person.drop(path)
        person.wait(lambda: not (waits and person.window.chat.tray.is_reading))
        return path

    return drop


def viewed(person, name):
    person.click(name)
    return person.find("What the model gets").toPlainText()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_each_colour_is_named_in_chats_that_differ_only_in_the_picture(person, attach, engine):
    window = person.launch(HYBRID if engine == "mlx" else HYBRID_GGUF, engine)
    window.sampling.change(sampling={"temperature": 0})
    for colour in COLOURS:
        person.click("New chat")
        attach("photo.png", picture(colour), waits=False)
        person.find("Message").insertPlainText("colour?")
        window.chat.send()
        person.wait(lambda: window.chat.chat_id)
        assert person.reply() == f"It is {colour}."
    assert person.regenerate() == "It is blue."


@pytest.mark.slow
def test_a_pasted_screenshot_and_a_model_that_cannot_see(person, registry):
    registry.link(HYBRID_GGUF)
    window = person.launch(WINDOW_GGUF)
    window.sampling.change(sampling={"temperature": 0})
    QGuiApplication.clipboard().setImage(QImage.fromData(picture("green")))
    person.find("Message").paste()
    person.find("Use a model that sees")
    person.send("colour?")
    assert (window.chat.chat_id, window.chat.composer.text) == (None, "colour?")
    assert "Pasted picture is a picture, and tiny-window-F16 cannot see." in person.cards()
    person.click("Use a model that sees")
    person.wait(lambda: window.models.ready and window.models.runner.info.supports_vision)
    person.click("Send")
    assert (person.reply(), person.cards()) == ("It is green.", [])


def test_a_bad_file_is_named_and_the_draft_and_the_others_stay(person, attach, dummy):
    window = person.launch(dummy())
    window.chat.composer.set_text("my words")
    attach("good & fine.pdf", pdf("First page", None))
    attach("locked.pdf", locked_pdf())
    attach("empty.txt", b"")
    problems = [card.partition(". ")[0] for card in person.cards()]
    assert problems == ["locked.pdf is protected by a password", "empty.txt is empty"]
    window = person.launch()
    (part,) = window.chat.tray.parts
    assert window.chat.composer.text == "my words"
    person.click(part.name)
    assert "page 2" in person.find("Left out").toPlainText()


def test_the_text_shown_is_the_text_sent_and_its_encoding_can_be_changed(person, attach, dummy):
    window = person.launch(dummy(trims=True))
    person.wait(lambda: window.models.ready)
    attach("note.txt", "Un café à emporter".encode("mac_roman")).unlink()
    person.click("note.txt")
    person.choose("Encoding", "Mac Roman")
    person.wait(lambda: not window.chat.tray.is_reading)
    text = viewed(person, "note.txt")
    person.click("Close")
    assert text == '<file name="note.txt">\nUn café à emporter\n</file>\n\n'
    person.wait(lambda: person.sees(f"{len(text.encode())} tokens"))
    person.wait(lambda: window.worker.idle and not window.prefill.busy)
    person.ask("hi")
    assert person.saved()[-1].details.cached_tokens > len(text)
    window.chat.act_on_last("edit", "user")
    person.click("Save the edit")
    person.reply()
    assert viewed(person, "note.txt") == text


@pytest.mark.slow
def test_a_long_file_is_searched_with_sources_and_then_by_meaning(
    person, attach, dummy, minilm_gguf
):
    window = person.launch(dummy())
    attach("book.pdf", manual())
    person.wait(lambda: person.sees(", searched"))
    person.find("Get the search model")
    person.ask("How do I reset the boiler?")
    assert person.sees("Searched book.pdf by keyword.")

    window.settings.set(EMBEDDER, str(minilm_gguf))
    person.ask("How can the water heater be restarted at home?")
    person.find("Cancel indexing")
    person.settle()
    person.regenerate()
    sources = person.saved()[-1].details.sources
    assert (sources.by_meaning, sources.passages[0].place) == (True, "page 70")


@pytest.mark.slow
def test_a_collection_serves_many_chats_and_pasted_files_attach(person, dummy, tmp_path):
    (folder := tmp_path / "house").mkdir()
    (note := folder / "data.json").write_text('{"bins": "go out on Monday"}')
    window = person.launch(dummy())
    window.chat.attach.keep(folder)
    person.wait(lambda: window.chat.tray.parts)
    person.ask("bins?")
    note.write_text('{"bins": "go out on Friday"}')
    person.click("New chat")
    person.choose("Attach", "house")
    person.wait(lambda: window.chat.tray.parts)
    person.ask("bins?")
    assert "Friday" in person.saved()[-1].details.sources.passages[0].text
    copied = QMimeData()
    copied.setUrls([QUrl.fromLocalFile(note)])
    person.find("Message").insertFromMimeData(copied)
    person.wait(lambda: window.chat.tray.parts)
    person.click("Remove data.json")
    assert (window.chat.tray.parts, window.chat.composer.text) == ((), "")


def test_a_missing_attachment_is_marked_and_named(person, attach, dummy, home, tmp_path):
    window = person.launch(dummy())
    person.wait(lambda: window.models.ready)
    attach("note.txt", b"the code is 263")
    person.ask("code?")
    assert "Missing" not in person.find("note.txt").accessibleDescription()
    shutil.rmtree(home / "attachments")
    person.ask("again?")
    said = "Missing or damaged in the attachments folder: note.txt."
    assert person.cards() == [f"{said} The model answers without that."]
    window.organiser.transfers.export_to(tmp_path / "chat.md", window.chat.chat_id, "md")
    person.wait(lambda: f"Exported to chat.md. {said}" in person.cards())
    person.launch()
    assert "Missing" in person.find("note.txt").accessibleDescription()
