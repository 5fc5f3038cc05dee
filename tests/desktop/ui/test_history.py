"""The sidebar, the bin, backups, import and export, and a full disk."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

from benchmarks.kills import kill_once
from desktop.common import paths
from desktop.store import layout
from desktop.ui.dialogs import file_name_for
from tests.support.exports import chatgpt_chat


def listed(window):
    return [entry.text for entry in window.sidebar.list.entries]


def click_entry(person, text):
    chats = person.window.sidebar.list
    place = chats.visualItemRect(chats.item(listed(person.window).index(text))).center()
    person.qtbot.mouseClick(chats.viewport(), Qt.MouseButton.LeftButton, pos=place)


def test_a_search_result_opens_at_its_message_even_on_another_branch(person):
    window = person.launch()
    chat_id = person.open_chat("q", "Un CAFÉ à 東京都", *["filler"] * 60, title="Trip")
    window.chats.add(chat_id, None, person.saved()[0].message)
    person.open_chat("nothing", title="Other")
    person.fill("Search chats", "cafe 京都")
    person.wait(lambda: listed(window) == ["Trip"])
    assert window.sidebar.list.entries[0].found.snippet == "Un CAFÉ à 東京都"
    click_entry(person, "Trip")
    assert window.chat.transcript.viewport().rect().contains(person.point_at("CAFÉ"))


def test_pin_rename_and_projects_survive_a_restart(person):
    person.launch()
    person.open_chat("a", title="one")
    person.menu("Pin or unpin")
    person.menu("Rename…")
    person.fill("Title of the chat", "<b>first</b>")
    person.open_chat("b", title="two")
    person.window.organiser.ask_for_project(person.window.chat.chat_id)
    person.fill("Name of the project", "Work")
    person.open_chat("c", title="three")
    assert listed(person.launch()) == [
        "Pinned",
        "<b>first</b>",
        "Projects",
        "Work",
        "two",
        "Today",
        "three",
    ]


def test_a_long_history_is_listed_as_it_is_scrolled(person):
    window = person.launch()
    for n in range(200):
        window.chats.create(f"chat {n}")
    window.sidebar.refresh()
    assert len(listed(window)) < 100
    bar = window.sidebar.list.verticalScrollBar()
    person.wait(lambda: bar.setValue(bar.maximum()) or listed(window)[-1] == "chat 0")


@pytest.mark.slow
def test_the_bin_keeps_a_chat_and_a_backup_outlasts_the_bin(person):
    window = person.launch()
    person.open_chat("keep me", "kept", title="one")
    window.organiser.transfers.tidy()
    person.settle()
    person.menu("Move to the bin")
    window = person.launch()
    person.click("Bin")
    click_entry(person, "one")
    assert (person.shown(), len(window.chats.binned())) == (["keep me", "kept"], 1)
    window.organiser.restore(window.chat.chat_id)
    assert (person.shown(), person.all("Bin")) == (["keep me", "kept"], [])

    person.menu("Move to the bin")
    person.click("Bin")
    person.click("Empty the bin…")
    person.click("Delete for good")
    person.settle()
    assert (window.chats.binned(), listed(window)) == ([], [])
    assert "1 backup still holds things that were deleted" in person.cards()[0]
    person.click("Dismiss")
    person.click("Settings")
    person.choose("Restore", f"{layout.backups_in(paths.home())[0].made_at:%d %B %Y}")
    person.settle()
    assert (person.cards(), listed(window)) == (
        ["Restored 1 chat and 2 messages."],
        ["Today", "one"],
    )


def test_an_import_names_what_it_left_out(person, tmp_path, monkeypatch):
    (path := tmp_path / "c.json").write_text(
        json.dumps([chatgpt_chat("good"), {"title": "bad", "mapping": 3}])
    )
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
    window = person.launch()
    person.menu("Import chats…")
    person.settle()
    (card,) = person.cards()
    assert ("Imported 1 chat" in card, "(“bad”)" in card, listed(window)[-1]) == (
        True,
        True,
        "good",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "name", "start"),
    [
        ("Markdown…", "out.md", b"# a/b"),
        ("Web page…", "out.html", b"<!doctype"),
        ("PDF…", "out.pdf", b"%PDF"),
        ("JSON, with every branch…", "out.json", b"{"),
    ],
)
def test_each_export_is_written(person, tmp_path, monkeypatch, entry, name, start):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "out"), ""))
    person.launch()
    person.open_chat("q", "a $x^2$", title="a/b")
    person.menu(entry)
    person.settle()
    assert ((tmp_path / name).read_bytes().startswith(start), person.cards()) == (
        True,
        [f"Exported to {name}."],
    )


def test_a_title_never_becomes_a_path():
    assert [file_name_for(t) for t in ("../../a/b", "CON", "...", "東京: 1")] == [
        "a b",
        "Chat CON",
        "Chat",
        "東京 1",
    ]


@pytest.mark.slow
def test_a_full_disk_says_so_and_loses_nothing(person, dummy):
    window = person.launch(dummy(reply=" ".join(words := [f"w{n}" for n in range(700)])))
    database = window.chats.database
    person.open_chat("saved", "before")
    person.settle()
    person.send("go")
    database.read(f"PRAGMA max_page_count = {database.read('PRAGMA page_count')[0][0]}")
    assert person.reply().split() == words
    assert ["The disk is full" in card for card in person.cards()] == [True]
    person.send(draft := "x" * 20000)
    assert window.chat.composer.text == draft
    assert len(person.saved()) == 4

    database.read("PRAGMA max_page_count = 100000")
    person.click("Save this reply")
    window = person.launch()
    assert (person.shown()[:3], len(person.shown()[3].split())) == (["saved", "before", "go"], 700)
    assert window.chat.composer.text == draft


@pytest.mark.slow
def test_a_killed_window_keeps_every_sent_message_and_its_reply(tmp_path):
    outcomes = [kill_once(tmp_path, after_s) for after_s in (0, 0.05, 0.9, 1.6)]
    assert [outcome.lost_messages for outcome in outcomes] == [0] * 4
    assert all(outcome.is_prefix for outcome in outcomes)
    assert sum(outcome.saved_characters for outcome in outcomes) > 0
