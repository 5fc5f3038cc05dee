"""How messages look, and their menus."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QContextMenuEvent, QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from backends.common.units import percent_text
from backends.protocol.messages import Message
from desktop.store.records import ReplyDetails
from desktop.ui.chat.footer import model_label
from desktop.ui.chat.message_views import ShadedTokens, TokensView
from desktop.ui.text.documents import span_of
from desktop.ui.text.text_list import Place
from tests.support.history import places_with


def right_click(person, text):
    viewport, point = person.window.chat.transcript.viewport(), person.point_at(text)
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, viewport.mapToGlobal(point))
    QApplication.sendEvent(viewport, event)


def pick(person, label=None):
    """From the menu that is open, whose labels it returns."""
    menu = QApplication.activePopupWidget()
    actions = {action.text(): action for action in menu.actions() if action.text()}
    menu.close()
    if label:
        actions[label].trigger()
    person.pause()
    return list(actions)


def copied(person, text, label):
    right_click(person, text)
    pick(person, label)
    return QGuiApplication.clipboard().text()


def set_details(person, details):
    page = person.window.chat
    page.chats.update_reply(page.transcript.branch[-1], Message.of("assistant", "a"), details)
    page.refresh()


def test_the_menu_copies_what_is_under_the_pointer_and_quotes(person):
    page = person.launch().chat
    reply = "**Bold** [link](https://a.test/x)\n\n```py\nx = 1\n```\n\n- item"
    person.open_chat("question", reply)
    assert copied(person, "ink", "Copy link") == "https://a.test/x"
    assert copied(person, "x = 1", "Copy code") == "x = 1"
    assert copied(person, "item", "Copy as Markdown") == reply
    assert copied(person, "item", "Copy as plain text") == "Bold link\n\nx = 1\n\n• item"
    assert copied(person, "question", "Copy message") == "question"

    page.composer.set_text("typed")
    first, code, _ = (row for row in person.last.rows if row.has_text)
    page.transcript.select(Place(first, 5), Place(code, 1))
    right_click(person, "ink")
    pick(person, "Quote")
    assert page.composer.text == "typed\n\n> link\n>\n> x\n\n"
    page.composer.edit.undo()
    assert page.composer.text == "typed"


def test_the_keyboard_opens_the_menu_of_the_message_in_focus(person):
    window = person.launch()
    chat_id = person.open_chat("question", "answer")
    window.chat.transcript.setFocus()
    person.press("Shift+F10")
    assert "Delete reply" in pick(person)
    person.find("Copy message").setFocus()
    QTest.keyClick(person.find("Copy message"), Qt.Key.Key_Menu)
    assert "Delete message" in pick(person)

    window.chats.delete(chat_id)
    window.chat.open(chat_id)
    person.pause()
    right_click(person, "answer")
    assert pick(person) == ["Copy as Markdown", "Copy as plain text", "Read aloud", "Select all"]


def test_deleting_is_undone_in_turn_and_a_fork_leaves_the_chat_alone(person):
    window = person.launch()
    texts = ["first", "one", "second", "two"]
    chat_id = person.open_chat(*texts)
    right_click(person, "first")
    pick(person, "Delete message")
    assert person.cards() == ["Deleted the message and its reply."]
    person.choose("More for this reply", "Delete")
    assert (person.shown(), bool(person.find("Answer this message"))) == (["second"], True)
    person.click("Undo")
    person.pause()
    person.click("Undo")
    assert (person.shown(), person.cards()) == (texts, [])

    right_click(person, "one")
    pick(person, "Fork into a new chat")
    assert (person.shown(), window.chat.chat_id != chat_id) == (texts[:2], True)
    window.chat.open(chat_id)
    assert person.shown() == texts


def test_a_deleted_message_leaves_the_disk_when_undo_has_passed(person):
    window = person.launch()
    person.open_chat("a", "b", "my password is xyzzy", "xyzzy it is")
    for _ in range(2):
        window.chat.message_actions.delete_last()
    assert places_with("xyzzy", window.chats.database.home)
    person.click("Dismiss")
    person.pause()
    person.settle()
    assert (person.shown(), places_with("xyzzy", window.chats.database.home)) == (["a", "b"], [])


def test_a_temporary_chat_has_no_fork_and_its_question_can_be_answered_again(person, dummy):
    window = person.launch(dummy())
    window.new_temporary_chat()
    answer, chat_id = person.ask("say xyzzy"), window.chat.chat_id
    person.click("More for this reply")
    assert "Fork into a new chat" not in pick(person, "Delete reply")
    window.chat.message_actions.fork_last()
    person.click("Answer this message")
    assert (person.reply(), window.chat.chat_id) == (answer, chat_id)
    window.chat.transcript.begin_edit(window.chat.transcript.branch[-1])
    person.find("Edited message").insertPlainText(" xyzzy")
    person.press("Ctrl+R")
    person.reply()
    assert any("on another branch" in card for card in person.cards())
    window.new_chat()
    assert (person.cards(), places_with("xyzzy", window.chats.database.home)) == ([], [])


def test_a_footer_that_is_used_again_acts_on_its_new_message(person):
    person.launch()
    for text in ("one", "two"):
        person.open_chat("?", text)
        person.click("Copy reply")
        assert QGuiApplication.clipboard().text() == text


def test_jump_to_latest_shows_only_away_from_the_end(person):
    transcript = person.launch().chat.transcript
    person.open_chat(*(f"message {n}" for n in range(40)))
    assert person.all("Jump to latest") == []
    transcript.go_to(transcript.branch[0])
    person.click("Jump to latest")
    person.pause()
    assert transcript.viewport().rect().contains(person.point_at("message 39"))
    assert person.all("Jump to latest") == []


def test_only_the_code_in_a_persons_message_is_marked_up(person):
    person.launch()
    person.open_chat("# 🦦 *Why* <b>`f(x)`</b>?\n```python\ndef f(x): ...\n```")
    assert person.shown() == ["# 🦦 *Why* <b>`f(x)`</b>?\ndef f(x): ..."]
    document = person.find("Your message").document()
    start = document.find("f(x)").selectionStart()
    styles = [span_of(document, at, at + 1).charFormat() for at in (start - 2, start, start + 3)]
    assert [bool(style.fontFamilies()) for style in styles] == [False, True, True]
    person.wait(lambda: person.find("python code").document().begin().layout().formats())


def test_a_long_paste_shows_the_question_at_either_end(person):
    transcript = person.launch().chat.transcript
    code = "\n".join(f"x{n} = {n}" for n in range(300))
    person.open_chat(f"Read this.\n```\n{code}\n```\nWhy does it fail?")
    for text in ("Read this.", "Why does it fail?"):
        assert transcript.viewport().rect().contains(person.point_at(text))
    assert "x150" not in person.shown()[0]
    assert copied(person, "x299", "Copy code") == code
    transcript.go_to(transcript.branch[0], "x150 ")
    assert transcript.viewport().rect().contains(person.point_at("x150 "))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("someone/Otter-1.7B-Instruct-GGUF:Q8_0", "Otter-1.7B-Instruct Q8_0"),
        ("/models/Otter-135M-Instruct-Q8_0.gguf", "Otter-135M-Instruct-Q8_0"),
        ("C:\\models\\otter-Q4_K_M.gguf", "otter-Q4_K_M"),
        ("ollama/otter:8b", "otter:8b"),
        ("ollama/otter:latest", "otter"),
    ],
)
def test_a_models_label_keeps_its_quantisation(name, label):
    assert model_label(name) == label


def test_a_reply_names_its_model_at_any_width(person):
    window = person.launch()
    person.open_chat("?", "a")
    name = "someone/Otter-135M-Instruct-GGUF:Q8_0"
    set_details(person, ReplyDetails(name, finish_reason="stop", edited=True))
    assert person.find("About this reply").text() == "Otter-135M-Instruct Q8_0"
    set_details(person, ReplyDetails(name, finish_reason="stop", tokens=9, tokens_per_s=20))
    assert person.find("About this reply").text().startswith("Otter-135M-Instruct Q8_0 · ")
    window.chat.transcript.setFixedWidth(330)
    person.pause()
    label = person.find("About this reply").text()
    assert (label[:5], label[-4:]) == ("Otter", "Q8_0")


def test_a_character_of_several_tokens_is_as_unlikely_as_all_of_them(qtbot):
    qtbot.addWidget(view := TokensView(print))
    view.show_data(ShadedTokens(0, ["", "兔", "!"], [0.1, 0.5, 0.9], None))
    assert [view.tip(at).split()[-1] for at in (0, 1)] == [percent_text(0.05), percent_text(0.9)]


def test_an_arabic_table_runs_from_the_right_and_is_copied_in_order(person):
    person.launch()
    person.open_chat("?", "| اللغة | السنة |\n|---|---|\n| Python | 1991 |")
    assert person.point_at("Python").x() > person.point_at("1991").x()
    assert person.shown()[-1] == "اللغة\tالسنة\nPython\t1991"
