"""A project's page: its instructions, files, starting settings and chats."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from backends.protocol.failure import HomespunError
from desktop.chat import settings
from desktop.chat.presets import Preset
from desktop.store.projects import Projects
from desktop.ui.projects import chats as project_chats

NAME = "R&D <b>"


def shown_project(person, name=NAME):
    window = person.window
    if not window.chats.projects.get(name):
        window.chats.projects.create(name)
    window.show_project(name)
    person.pause()
    return lambda: person.window.chats.projects.get(name)


def test_a_new_chat_starts_with_all_that_the_page_shows(person, dummy, tmp_path):
    script = {"": "No idea.", "PELICAN": "From the instructions."}
    window = person.launch(model := dummy(script=script))
    person.settle()
    window.settings.put(settings.PRESETS, "Bird", Preset({"top_k": 7}, model=str(model)))
    project = shown_project(person)
    person.qtbot.keyClicks(person.find("Instructions"), "Mind the PELICAN.")
    assert project().system_prompt == "Mind the PELICAN."
    person.choose("Preset", "Bird")
    person.find("Temperature").setValue(33)
    (short := tmp_path / "short.txt").write_text("Ten geese.")
    (long := tmp_path / "long.txt").write_text("A line about nothing much.\n" * 400)
    person.drop(short), person.drop(long)
    person.wait(lambda: person.sees("One is too long to go in whole"))
    assert person.sees("tokens, searched") and not window.chat.tray.parts
    person.find("Add files").setFocus()
    person.press("Tab")
    assert window.focusWidget().accessibleName() in ("short.txt", "long.txt")

    person.click("Remove short.txt")
    assert [part.name for part in project().files] == ["long.txt"]
    shown_project(person, "Another")
    person.click("Undo")
    assert {part.name for part in project().files} == {"short.txt", "long.txt"}
    assert window.chats.projects.get("Another").files == ()

    shown_project(person)
    person.click("New chat in project")
    assert person.sees("Project instructions come first.")
    assert person.ask("Well?") == "From the instructions."
    chat = window.chats.get(window.chat.chat_id)
    assert (chat.folder, chat.model) == (NAME, str(model))
    assert chat.options.sampling == {"top_k": 7, "temperature": 0.33}
    assert window.settings.get(settings.REPLY_OPTIONS).sampling == {}


def test_instructions_outlast_a_full_disk_a_preset_a_rename_and_a_restart(person, monkeypatch):
    def refuse(*_, **__):
        raise HomespunError("disk", "The disk is full.", "Free some space.")

    window = person.launch()
    window.settings.put(settings.PRESETS, "Other", Preset(system_prompt="Other.", model="a/b:Q8_0"))
    project = shown_project(person)
    with monkeypatch.context() as full:
        full.setattr(Projects, "update", refuse)
        person.find("Instructions").insertPlainText("Mine.")
        shown_project(person, "Another")
        assert person.find("Instructions").toPlainText() == ""
        shown_project(person)
        assert person.find("Instructions").toPlainText() == "Mine."
    person.click("Save again")
    assert (project().system_prompt, person.cards()) == ("Mine.", [])

    person.choose("Preset", "Other")
    assert project().system_prompt == "Other."
    assert person.all("Download the model") and not window.manager.downloads.queue
    person.click("Undo")
    person.choose("Project actions", "Rename")
    person.fill("Name of the project", "Renamed")
    person.find("Instructions").appendPlainText("More.")
    person.launch()
    assert shown_project(person, "Renamed")().system_prompt == "Mine.\nMore."
    person.choose("Project actions", "Remove")
    assert person.all("Message") and not person.all("Instructions")


def test_all_its_chats_can_be_reached_in_a_small_window(person, monkeypatch):
    monkeypatch.setattr(project_chats, "_PAGE", 20)
    window = person.launch()
    window.resize(960, 540)
    oldest, *_ = [window.chats.create(f"Chat {n}", project=NAME) for n in range(30)]
    window.chats.create("Elsewhere")
    shown_project(person)
    for area in window.project_page.findChildren(QScrollArea):
        assert not area.isVisible() or area.widget().width() <= area.viewport().width()
    listed = person.find("Chats in this project")
    assert listed.count() == 20
    for key in (Qt.Key.Key_Home, Qt.Key.Key_End, Qt.Key.Key_End, Qt.Key.Key_Return):
        person.qtbot.keyClick(listed, key)
        person.look()
    assert (listed.count(), window.chat.chat_id) == (30, oldest.id)
