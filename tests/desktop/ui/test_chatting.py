import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QAction, QGuiApplication, QInputMethodEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QLineEdit,
    QPlainTextEdit,
    QSlider,
    QTextEdit,
)

from backends.protocol.options import LoadOptions
from desktop.models.model import ModelChoice
from desktop.ui import theme
from desktop.ui.text_view import TextView
from desktop.ui.windows import make_window
from tests.support.data import WINDOW_GGUF
from tests.support.rig import chat as turns

LONG = "say " + "word " * 100


def test_markup_stays_text_in_message_reply_and_title(person, dummy):
    text = "<draft> Vec<u8> in /srv/<name>/ & <img src=x>"
    window = person.launch(dummy(reply=text))
    person.ask(text)
    assert person.shown() == [text, text]
    assert window.sidebar.list.currentItem().text() == text
    person.click("Copy reply")
    assert QGuiApplication.clipboard().text() == text
    reader = QAccessible.queryAccessibleInterface(person.find("Reply"))
    assert reader.text(QAccessible.Text.Value) == text


def test_stop_inside_a_code_fence_then_send_at_once(person, dummy):
    person.launch(dummy(step_s=0.005))
    person.send("say ```python\n" + "x = 1\n" * 300)
    person.wait(lambda: "x = 1\nx" in person.shown()[-1])
    stopped = person.last
    person.click("Stop")
    assert person.ask("say **otter**") == "otter"
    (code,) = [row.block for row in stopped.rows if row.has_text and not row.block.joined]
    assert (code.language, stopped.footer.data.status) == ("python", "Stopped.")
    assert person.saved()[1].message.text.removesuffix("\n") == "```python\n" + person.shown()[1]


def test_enter_sends_but_not_with_shift_or_an_input_method(person, dummy):
    window = person.launch(dummy())
    edit = person.find("Message")
    person.qtbot.keyClicks(edit, "say a")
    person.qtbot.keyClick(edit, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    QApplication.sendEvent(edit, QInputMethodEvent("とう", []))
    person.qtbot.keyClick(edit, Qt.Key.Key_Return)
    assert window.chat.chat_id is None
    commit = QInputMethodEvent()
    commit.setCommitString("東")
    QApplication.sendEvent(edit, commit)
    person.qtbot.keyClick(edit, Qt.Key.Key_Return)
    person.reply()
    assert person.saved()[0].message.text == "say a\n東"


@pytest.mark.slow
def test_the_view_follows_a_reply_until_scrolled_up(person, dummy):
    window = person.launch(dummy(reply="line\n\n" * 300, step_s=0.002))
    bar = window.chat.transcript.verticalScrollBar()
    person.send("go")
    person.wait(lambda: bar.maximum() > 300)
    assert bar.value() == bar.maximum()
    bar.setValue(100)
    person.wait(lambda: bar.maximum() > 900)
    person.click("Stop")
    person.settle()
    assert bar.value() == 100


@pytest.mark.slow
def test_a_reply_goes_on_in_its_own_chat_after_a_switch(person, dummy):
    window = person.launch(dummy(step_s=0.002))
    person.send(LONG)
    first = window.chat.chat_id
    person.wait(lambda: person.shown()[-1])
    person.click("New chat")
    assert person.ask("say otter") == "otter"
    assert person.shown() == ["say otter", "otter"]
    window.sidebar.list.setCurrentRow(2)
    assert (window.chat.chat_id, person.saved()[1].message.text) == (first, LONG[4:])


def test_a_chat_deleted_mid_reply_stays_deleted_unless_undone(person, dummy):
    window = person.launch(dummy(step_s=0.01))
    person.send(LONG)
    person.wait(lambda: person.shown()[-1])
    window.organiser.delete(window.chat.chat_id)
    person.settle()
    assert (window.chats.recent(), person.shown()) == ([], [])
    person.click("Undo")
    assert person.shown()[0] == LONG
    window.organiser.delete(window.chat.chat_id)
    assert person.launch().chats.recent() == []


@pytest.mark.slow
def test_changing_model_lets_a_running_reply_finish(person, dummy):
    window = person.launch(dummy(step_s=0.002))
    person.send(LONG)
    person.wait(lambda: person.shown()[-1])
    window.models.select(ModelChoice(str(dummy("other", reply="new"))))
    assert person.reply().split() == ["word"] * 100
    assert person.ask("hi") == "new"


def test_regenerating_keeps_the_earlier_reply_within_reach(person, dummy):
    window = person.launch(dummy())
    person.ask("say otter")
    window.sampling.change(max_tokens=2)
    assert (person.regenerate(), person.status()) == (
        "ot",
        "Cut off at the length limit.",
    )
    person.click("Previous reply")
    assert person.shown() == ["say otter", "otter"]


def test_the_system_prompt_and_drafts_belong_to_their_chat_and_survive(person):
    window = person.launch(WINDOW_GGUF)
    person.ask("say otter")
    first, plain = window.chat.chat_id, person.saved()[-1].details.prompt_tokens
    person.find("System prompt").setPlainText("Be brief.")
    person.regenerate()
    assert person.saved()[-1].details.prompt_tokens > plain
    assert person.saved()[0].message.text == "say otter"  # folded for the prompt only
    person.find("Message").insertPlainText("old draft")
    person.click("New chat")
    person.find("System prompt").setPlainText("Be kind.")
    person.find("Message").insertPlainText("new draft")
    window = person.launch()
    assert (window.chat.composer.text, window.chat.system_prompt) == ("new draft", "Be kind.")
    window.chat.open(first)
    assert (window.chat.composer.text, person.find("System prompt").toPlainText()) == (
        "old draft",
        "Be brief.",
    )


def test_messages_that_no_longer_fit_are_marked(person, dummy):
    window = person.launch()
    window.models.select(ModelChoice(str(dummy())), LoadOptions(context=128))
    for word in ("a" * 30, "b" * 30):
        person.ask(f"say {word}")
    messages = window.chat.transcript.messages.values()
    assert [message.footer.data.unseen for message in messages] == [True, True, False, False]
    assert person.sees("Left out")
    assert "did not see the first 2 messages" in person.status()


def test_a_long_chat_opens_at_its_end_and_scrolls_back_to_its_start(person):
    window = person.launch()
    chat = window.chats.create("long")
    window.chats.add(chat.id, None, *turns(*(f"message {n}" for n in range(100))))
    window.chat.open(chat.id)
    assert (len(person.shown()) < 40, person.shown()[-1]) == (True, "message 99")
    bar = window.chat.transcript.verticalScrollBar()
    person.wait(lambda: bar.setValue(0) or len(person.shown()) == 100)
    assert person.shown() == [f"message {n}" for n in range(100)]


@pytest.mark.parametrize(("appearance", "expected"), [("dark", theme.DARK), ("light", theme.LIGHT)])
def test_the_theme_is_painted_and_remembered(person, appearance, expected):
    person.launch()
    person.click("Settings")
    person.choose("Appearance", appearance.capitalize())
    assert person.launch().grab().toImage().pixelColor(3, 400).name() == expected.panel


@pytest.mark.slow
def test_every_control_has_a_name_and_tab_reaches_it(person, dummy):
    window = person.launch(dummy(reply="```\nx\n```"))
    person.ask("hi")
    person.click("Penalties, seed, length, stop")
    for name in ("Message", "Send", "New chat", "Search chats", "Models", "Temperature", "Top-k"):
        assert len(person.all(name)) == 1
    kinds = (QAbstractButton, QAbstractItemView, QLineEdit, QSlider, QTextEdit, QPlainTextEdit)
    for show in (
        window.show_chat,
        window.find_in_chat,
        window.show_models,
        window.show_installed,
        window.show_settings,
    ):
        show()
        person.settle()
        controls = [
            each for kind in kinds for each in window.findChildren(kind) if each.isVisible()
        ]
        assert [each for each in controls if not each.accessibleName()] == []
        reached = set()
        for _ in range(2 * len(controls)):
            window.focusNextChild()
            reached.add(window.focusWidget())
        wanted = [each for each in controls if each.isEnabled() and not isinstance(each, TextView)]
        assert [each.accessibleName() for each in wanted if each not in reached] == []


def test_no_shortcut_is_given_twice(person):
    keys = [
        key.toString()
        for action in person.launch().findChildren(QAction)
        for key in action.shortcuts()
    ]
    assert ("Ctrl+N" in keys, len(set(keys))) == (True, len(keys))


def test_a_screen_reader_is_told_when_a_reply_has_finished(person, dummy, monkeypatch):
    heard = []
    monkeypatch.setattr(QAccessible, "isActive", lambda: True)
    monkeypatch.setattr(
        QAccessible, "updateAccessibility", lambda event: heard.append(event.message())
    )
    person.launch(dummy())
    person.ask("say otter")
    assert heard == ["The reply has finished."]


def test_geometry_and_text_size_are_remembered(person):
    window = person.launch()
    person.open_chat("hello", "there")
    usual = person.find("Reply").height()
    for _ in range(3):
        person.press("Ctrl+=")
    window.setGeometry(0, 30, 800, 600)
    person.quit()
    person.window = make_window()
    person.window.show()
    assert (person.window.height(), person.find("Reply").height() > 1.4 * usual) == (600, True)
    person.press("Ctrl+0")
    assert person.find("Reply").height() == usual
