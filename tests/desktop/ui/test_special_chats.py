"""A temporary chat leaves nothing on disk, and one in the bin can be read."""

import tempfile

from desktop.documents.settings import FOLDER
from tests.support.data import WINDOW_GGUF


def files_in(*folders):
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_nothing_of_a_temporary_chat_reaches_the_disk(person, home, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    (note := tmp_path / "secret-name.txt").write_text("secret contents")
    window = person.launch(WINDOW_GGUF)
    person.wait(lambda: window.models.ready)
    person.settle()
    before = files_in(home)
    window.new_temporary_chat()
    page = window.chat
    page.set_system_prompt("secret prompt")
    window.sampling.change(stop=("secret stop",), max_tokens=8)
    person.drop(note)
    person.wait(lambda: page.tray.parts)
    person.send("a secret question, and one that is long enough to be given a title")
    person.qtbot.keyClicks(person.find("Message"), "secret queued\rsecret draft")
    person.reply()
    page.act_on_last("edit", "user")
    person.find("Edited message").insertPlainText(" secret edit")
    chat_id = page.chat_id
    window.new_chat()
    assert (page.composer.text, page.system_prompt, page.options.stop) == ("", "", ())
    page.open(chat_id)
    assert (page.composer.text, len(person.shown())) == ("secret draft", 4)
    person.settle()

    def leaks():
        found = files_in(home, scratch)
        words = (b"secret", chat_id.encode())
        return [path for path in found if any(word in path.read_bytes() for word in words)]

    assert leaks() == []
    assert (window.chats.recent(), window.settings.get(FOLDER)) == ([], "")
    person.quit()
    assert (leaks(), files_in(home, scratch) - before) == ([], set())
    assert not person.launch().chat.is_temporary


def test_discarding_can_be_undone_and_saving_keeps_its_files(person, dummy, tmp_path):
    (note := tmp_path / "note.txt").write_text("otters")
    window = person.launch(dummy())
    window.new_temporary_chat()
    person.drop(note)
    person.wait(lambda: window.chat.tray.parts)
    person.ask("hello")
    window.chat.composer.set_text("draft")
    person.click("Discard this chat")
    assert (window.chat.is_temporary, window.chat.has_temporary, person.shown()) == (
        False,
        False,
        [],
    )
    person.click("Undo")
    assert (len(person.shown()), window.chat.composer.text) == (2, "draft")
    person.click("Save this chat")
    window = person.launch()
    question, _ = person.saved()
    assert window.chats.blobs.get(question.message.attachments[0].original) == b"otters"
    assert (question.message.text, window.chat.composer.text) == ("hello", "draft")


def test_a_chat_in_the_bin_is_read_only_until_it_is_restored(person):
    window = person.launch()
    chat_id = person.open_chat("q", "a")
    window.chat.composer.set_text("draft")
    window.organiser.delete(chat_id)
    window.chat.open(chat_id)
    for act in ("regenerate", "edit", "continue"):
        window.chat.act_on_last(act)
    window.chat.send()
    person.look()
    assert (person.shown(), person.all("Message"), window.replies.live) == (["q", "a"], [], {})
    person.click("Restore")
    assert (person.find("Message").source, window.chats.binned()) == ("draft", [])
