"""An edit in progress is kept like a draft."""

from PySide6.QtCore import Qt

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from desktop.ui import preferences


def type_over(person, index, text):
    transcript = person.window.chat.transcript
    transcript.begin_edit(transcript.branch[index])
    edit = transcript.messages[transcript.branch[index]].editor.view.edit
    assert person.window.focusWidget() is edit
    person.qtbot.keyClicks(edit, text)


def typed(person):
    person.pause()
    return sorted(each.source for each in person.all("Edited message"))


def test_several_edits_outlive_a_switch_a_theme_and_a_restart(person):
    window = person.launch()
    chat_id = person.open_chat("q", "a")
    type_over(person, 0, " one")
    person.wait(lambda: window.chats.get(chat_id).edits)
    type_over(person, 1, " two")
    person.open_chat("other", "chat")
    assert typed(person) == []
    window.chat.composer.setFocus()
    window.chat.open(chat_id)
    window.settings.set(preferences.APPEARANCE, "dark")
    assert (typed(person), window.focusWidget()) == (["a two", "q one"], window.chat.composer.edit)
    type_over(person, 1, " three")
    window = person.launch()
    window.chat.open(chat_id)
    assert (typed(person), person.cards()) == (["a two three", "q one"], [])
    person.qtbot.keyClicks(max(person.all("Edited message"), key=lambda e: len(e.source)), "\r")
    assert (person.shown()[-1], typed(person)) == ("a two three", ["q one"])
    assert list(window.chats.get(chat_id).edits.values()) == ["q one"]


def test_an_edit_out_of_sight_is_pointed_to(person):
    window = person.launch()
    page, chat_id = window.chat, person.open_chat(*(f"m{n}" for n in range(240)))
    type_over(person, 0, " far")
    page.transcript.follow_end()
    assert page.transcript.branch[0] not in page.transcript.messages
    page.open(None)
    page.open(chat_id)
    person.pause()
    assert person.cards() == ["There is an unfinished edit further up: “m0 far”"]
    person.click("Show the unfinished edit")
    assert (typed(person), person.cards()) == (["m0 far"], [])

    window.chats.add(chat_id, None, Message.of("user", "from a terminal"))
    page.refresh()
    assert typed(person) == []
    assert person.cards() == ["There is an unfinished edit on another branch: “m0 far”"]
    person.click("Show the unfinished edit")
    assert (typed(person), person.cards()) == (["m0 far"], [])


def test_cancelling_can_be_undone_and_deleting_offers_the_text(person):
    window = person.launch()
    chat_id = person.open_chat("q", "a")
    type_over(person, 1, "")
    person.press("Escape")
    assert (typed(person), person.cards(), window.chat.composer.hasFocus()) == ([], [], True)
    type_over(person, 1, " more")
    person.press("Escape")
    assert (typed(person), window.chats.get(chat_id).edits) == ([], {})
    person.open_chat("other", "chat")
    person.click("Undo")
    assert (window.chat.chat_id, typed(person)) == (chat_id, ["a more"])

    person.choose("More for this message", "Delete")
    person.click("Move to the composer")
    chat = window.chats.get(chat_id)
    assert (window.chat.composer.text, chat.draft, chat.edits) == ("a more", "a more", {})


def test_a_growing_editor_keeps_its_buttons_in_a_small_window(person):
    window = person.launch()
    window.resize(960, 540)
    person.open_chat("q", "a", "q", "a\n\n" * 30)
    type_over(person, 2, "")
    for _ in range(30):
        person.qtbot.keyClick(
            window.focusWidget(), Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier
        )
    person.pause()
    for part in (person.find("Edited message"), person.find("Save the edit")):
        assert part.visibleRegion().boundingRect() == part.rect()


def test_an_edit_stays_while_the_disk_is_full(person, monkeypatch):
    def refuse(*_, **__):
        raise HomespunError("disk", "The disk is full.", "")

    window = person.launch()
    other, chat_id = person.open_chat("other", "chat"), person.open_chat("q", "a")
    with monkeypatch.context() as patch:
        for name in ("add", "set_edits"):
            patch.setattr(window.chats, name, refuse)
        type_over(person, 1, " more")
        person.click("Save the edit")
        window.chat.open(other)
        window.chat.open(chat_id)
        assert typed(person) == ["a more"]
    window.chat.flush()
    assert list(window.chats.get(chat_id).edits.values()) == ["a more"]
