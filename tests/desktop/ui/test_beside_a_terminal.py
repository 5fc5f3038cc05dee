"""The window shows a chat while a terminal adds to it."""

import pytest
from PySide6.QtWidgets import QWidget

from backends.protocol.messages import Message
from desktop.store.records import ReplyDetails
from tests.support.cli import start
from tests.support.rig import chat as turns

ENDLESS = "say " + "x" * 1500


def add_elsewhere(app, chat_id, *texts):
    app.chats.add(chat_id, app.chats.get(chat_id).leaf_id, *turns(*texts))


@pytest.mark.slow
def test_the_window_and_a_terminal_wait_for_each_other(person, dummy):
    window = person.launch(dummy("ours", step_s=0.02))
    person.open_chat("hello", "hi", title="S")
    with start("run", dummy("theirs", step_s=0.05), ENDLESS, "--chat", "S") as run:
        try:
            run.stdout.read(1)
            person.click("Regenerate")
            assert "A terminal is writing" in person.cards()[-1]
            assert person.status() == "Being written in a terminal…"
            person.send(ENDLESS)
            person.find("Message").insertPlainText("y")
            assert "Yours goes as soon" not in person.cards()[-1]
            person.click("Send")
            assert len(person.saved()) == 4 and "Yours goes as soon" in person.cards()[-1]
        finally:
            run.kill()
    person.wait(lambda: any(reply.text for reply in window.replies.live.values()))
    with start("run", dummy(), "say last", "--chat", "S") as run:
        assert any(b"Waiting for another reply" in line for line in run.stderr)
        person.click("Stop")
        person.wait(lambda: run.poll() == 0)
    questions = [saved.message.text for saved in person.saved()[::2]]
    assert questions == ["hello", ENDLESS, ENDLESS + "y", "say last"]


@pytest.mark.slow
def test_an_outdated_view_hides_no_turn_unsaid_and_overwrites_none(app, person, dummy):
    window = person.launch(dummy())
    chat_id = person.open_chat("hello", "hi")
    add_elsewhere(app, chat_id, "the code is 12", "Noted.")
    assert person.ask("code?") == "It is 12."
    assert person.cards() == ["This chat gained 2 messages elsewhere."]

    add_elsewhere(app, chat_id, "and now?", "Nothing.")
    person.regenerate()
    assert "What was added is behind the arrows" in person.cards()[0]

    window.sampling.change(max_tokens=2)
    assert person.ask("say otter") == "ot"
    finished = Message.of("assistant", "otters, as a terminal went on")
    app.chats.update_reply(person.saved()[-1].id, finished, ReplyDetails(finish_reason="stop"))
    person.click("Continue")
    assert person.reply() == person.saved()[-1].message.text == finished.text


def test_coming_back_to_the_window_shows_what_was_added(app, person, qtbot):
    window = person.launch()
    chat_id = person.open_chat("hello", "hi")
    qtbot.addWidget(other := QWidget())
    other.show()
    other.activateWindow()
    person.wait(other.isActiveWindow)
    add_elsewhere(app, chat_id, "more", "yes")
    window.activateWindow()
    qtbot.waitUntil(lambda: person.shown() == ["hello", "hi", "more", "yes"])
