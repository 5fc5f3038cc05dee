"""Enter during a reply queues the message, and nothing that is queued is lost."""

import pytest
from PySide6.QtCore import Qt

from backends.protocol.failure import HomespunError

SLOW = "say " + "slowly " * 400


def enter(person, text):
    person.qtbot.keyClicks(person.find("Message"), text + "\r")


def queued(person):
    person.look()
    return [card.accessibleDescription() for card in person.all("Queued message")]


def texts(window, chat_id):
    return [each.message.text for each in window.chats.branch(window.chats.get(chat_id))]


@pytest.fixture
def writing(person, dummy):
    window = person.launch(dummy(step_s=0.02, context=16384))
    person.send(SLOW)
    return window


def test_queued_messages_go_in_order_also_in_a_chat_that_was_left(person, dummy):
    window = person.launch(dummy())
    person.send("say one")
    enter(person, "say two")
    enter(person, "say three")
    person.find("Message").insertPlainText("half a thought")
    chat_id = window.chat.chat_id
    assert len(window.chat.drafts.queued) == 2
    window.new_chat()
    assert queued(person) == []
    person.wait(lambda: not window.replies.live)
    assert texts(window, chat_id) == ["say one", "one", "say two", "two", "say three", "three"]
    assert window.chats.get(chat_id).draft == "half a thought"


def test_it_can_be_edited_or_withdrawn_and_stop_returns_the_rest(person, writing):
    composer = writing.chat.composer
    for text in ("a", "b", "c", "d"):
        enter(person, text)
    assert (queued(person), composer.text) == (["a", "b", "c", "d"], "")
    person.qtbot.keyClick(composer.edit, Qt.Key.Key_Up)
    person.qtbot.keyClicks(composer.edit, "!")
    assert (queued(person), composer.text) == (["a", "b", "c"], "d!")
    person.click("Queue this message")
    person.look()
    person.all("Withdraw the queued message")[1].click()
    assert queued(person) == ["a", "c", "d!"]
    person.click("Undo")
    person.all("Edit the queued message")[1].click()
    assert (queued(person), composer.text) == (["a", "d!"], "c\n\nb")
    person.click("Stop")
    assert (queued(person), composer.text) == ([], "a\n\nd!\n\nc\n\nb")
    person.reply()
    assert len(person.saved()) == 2


def test_a_restart_returns_it_with_its_files(person, writing, tmp_path):
    (note := tmp_path / "note.txt").write_text("otters")
    person.drop(note)
    person.wait(lambda: writing.chat.tray.parts)
    enter(person, "with a file")
    person.find("Message").insertPlainText("and more")
    assert (queued(person), writing.chat.tray.parts) == (["with a file · note.txt"], ())
    page = person.launch().chat
    assert (queued(person), page.composer.text) == ([], "with a file\n\nand more")
    assert [part.name for part in page.tray.parts] == ["note.txt"]


def test_a_failure_returns_it_to_its_own_chat(person, dummy):
    window = person.launch(dummy(abort_at=3))
    person.send("say otters")
    enter(person, "next")
    chat_id = window.chat.chat_id
    window.new_chat()
    person.wait(lambda: not window.replies.live)
    assert window.chat.composer.text == ""
    window.chat.open(chat_id)
    assert (queued(person), window.chat.composer.text, len(person.saved())) == ([], "next", 2)


def test_a_refused_first_message_comes_back_with_all_that_was_typed(person, dummy):
    window = person.launch(dummy(context=512))
    page = window.chat
    page.set_system_prompt("Be brief.")
    person.send(long := "x" * 2000)
    enter(person, "queued")
    chat_id = page.chat_id
    window.new_chat()
    page.composer.set_text("for a new chat")
    page.open(chat_id)
    person.wait(lambda: not window.replies.live)
    assert page.composer.text == f"{long}\n\nqueued\n\nfor a new chat"
    assert (page.chat_id, page.system_prompt) == (None, "Be brief.")


def test_a_draft_that_a_full_disk_refuses_is_there_on_coming_back(person, monkeypatch):
    def refuse(*_):
        raise HomespunError("storage", "The disk is full.", "Make room.")

    window = person.launch()
    first, second = person.open_chat("q", "a"), person.open_chat("q", "a")
    monkeypatch.setattr(window.chats, "set_draft", refuse)
    window.chat.composer.set_text("unsaved")
    window.chat.open(first)
    window.chat.open(second)
    assert window.chat.composer.text == "unsaved"


def test_up_edits_the_last_message_only_from_an_empty_composer(person):
    composer = person.launch().chat.composer
    person.open_chat("first", "a", "second", "b")
    composer.set_text("typing")
    person.qtbot.keyClick(composer.edit, Qt.Key.Key_Up)
    assert not person.all("Edited message")
    composer.set_text("")
    person.qtbot.keyClick(composer.edit, Qt.Key.Key_Up)
    assert person.find("Edited message").source == "second"


def test_typing_in_the_transcript_goes_to_the_composer(person):
    page = person.launch().chat
    person.open_chat("q", "a")
    page.transcript.setFocus()
    for keys in ("Ctrl+G", "H", "I"):
        person.press(keys)
    assert (page.composer.text, page.composer.edit.hasFocus()) == ("hi", True)
