from collections import Counter

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from desktop.ui.commands import commands
from desktop.ui.palette.view import Palette
from tests.support.data import WINDOW_GGUF


def look_up(person, text):
    person.press("Ctrl+Shift+P")
    QTest.keyClicks(QApplication.focusWidget(), text)
    palette = person.window.findChild(Palette)
    person.wait(lambda: not palette.busy)
    return [choice.title for choice in palette.shown]


def test_commands_chats_and_projects_are_reached_from_the_keyboard(person):
    window = person.launch()
    assert window.findChild(Palette) is None
    window.chats.projects.create("Lighthouse & <b>co</b>")
    wanted = person.open_chat("Hello", "Hi", title="Lighthouse keepers")
    window.chats.delete(person.open_chat("Hello", "Hi", title="Lighthouse in the bin"))
    assert look_up(person, "new chat")[0] == "New chat"
    assert person.find("Matches").item(0).text().startswith("New chat, ")  # with its keys
    person.press("Return")
    assert window.chat.chat_id is None and not person.all("Command palette")

    assert look_up(person, "lihgthouse") == ["Lighthouse & <b>co</b>", "Lighthouse keepers"]
    person.press("Down")
    person.press("Return")
    assert window.chat.chat_id == wanted and person.find("Message").hasFocus()
    look_up(person, "light proj")
    person.press("Return")
    assert not window.chat.isVisible()


def test_a_model_is_chosen_by_name(person):
    window = person.launch()
    window.app.registry.link(WINDOW_GGUF)
    window.manager.installed.refresh()
    person.wait(window.manager.usable_models)
    (model,) = window.manager.usable_models()
    look_up(person, f"model {model.quantisation}")
    person.press("Return")
    assert window.models.choice == model.choice


def test_the_focus_goes_back_so_that_editing_commands_have_their_field(person):
    window = person.launch()
    person.find("Message").insertPlainText("my draft")
    assert look_up(person, "zzzz") == []
    person.press("Return")
    person.press("Esc")
    look_up(person, "select all")
    person.press("Return")
    assert person.find("Message").textCursor().selectedText() == "my draft"
    look_up(person, "")
    QTest.mouseClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=QPoint(640, 600))
    assert not person.all("Command palette")
    look_up(person, "")
    person.press("Ctrl+K")
    assert window.sidebar.search.hasFocus() and not person.all("Command palette")


def test_commands_that_do_not_apply_are_disabled_and_not_offered(person, dummy):
    def enabled():
        asked = ("Regenerate", "Duplicate", "Restore from the bin", "System prompt…")
        found = {each.title: each.action.isEnabled() for each in commands(window.menuBar())}
        return [title for title in asked if found[title]]

    window = person.launch(dummy())
    assert enabled() == ["System prompt…"] and "Duplicate" not in look_up(person, "dupl")
    person.press("Esc")
    person.ask("Hello")
    assert enabled() == ["Regenerate", "Duplicate", "System prompt…"]
    assert "Export this chat as: Markdown…" in look_up(person, "export mark")
    person.press("Esc")
    chat_id = window.chat.chat_id
    person.menu("Move to the bin")
    window.chat.open(chat_id)
    assert enabled() == ["Restore from the bin"]
    person.menu("Restore from the bin")
    assert "Duplicate" in enabled()
    person.press("Ctrl+Shift+N")
    person.ask("Hello")
    assert enabled() == ["Regenerate", "System prompt…"]


def test_keys_step_through_the_chats_and_none_is_given_twice(person):
    window = person.launch()
    older, newer = (person.open_chat("Hello", "Hi", title=title) for title in "ab")
    by_title = {each.title: each for each in commands(window.menuBar())}
    steps = zip(
        *(by_title[f"{way} chat"].action.shortcuts() for way in ("Next", "Previous")), strict=True
    )
    for forward, back in steps:
        person.press(forward)
        assert window.chat.chat_id == older
        person.press(back)
        assert window.chat.chat_id == newer
    keys = Counter(key for each in by_title.values() for key in each.keys)
    assert max(keys.values()) == 1
