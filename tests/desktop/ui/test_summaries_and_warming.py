"""The summary's row, and the work that is done ahead for a chat or a project."""

from PySide6.QtCore import Qt

from backends.protocol.cancel import CancelToken
from desktop.models.settings import SPECULATIVE_PREFILL
from desktop.store import cache_folders
from tests.support.rig import FILLER

NOTES = {"": "Fine.", "Stop here": "Notes:\n- a <b>note</b>"}


def rest(person):
    person.wait(lambda: person.window.models.ready)
    person.pause(5)
    person.wait(lambda: not person.window.prefill.busy and person.window.worker.idle)
    person.pause(5)


def test_a_summary_is_written_ahead_shown_edited_and_turned_off(person, dummy):
    window = person.launch(dummy(script=NOTES, context=1024))
    chat_id = person.open_chat(*[FILLER * 2] * 4)
    person.ask(FILLER * 3)
    rest(person)
    assert person.saved()[-1].details.summarised_messages == 0
    window.chat.transcript.go_to(person.saved()[3].id)
    assert person.find("Summary").toPlainText() == "- a <b>note</b>"

    person.click("Edit the summary")
    person.qtbot.keyClicks(person.find("Edited summary"), " of mine")
    person.open_chat("other", "chat")  # with no Done
    window.chat.open(chat_id)
    window.chat.transcript.go_to(person.saved()[3].id)
    assert person.find("Summary").toPlainText().endswith(" of mine")
    person.click("Edit the summary")
    person.qtbot.keyClick(person.find("Edited summary"), Qt.Key.Key_Escape)
    assert person.sees("edited by you") and not person.all("Edited summary")

    person.click("Turn the summary off")
    assert window.chats.get(chat_id).options.summarises is False and not person.all("Summary")
    person.click("Turn the summary on")
    person.ask("go")
    assert person.saved()[-1].details.summarised_messages == 4


def test_a_project_is_warmed_even_with_speculative_prefill_off(person, dummy):
    window = person.launch(dummy())
    window.settings.set(SPECULATIVE_PREFILL, False)
    long = window.chat.service.documents.attach_bytes("a.txt", b"otter " * 2000, CancelToken())
    projects, searched = window.chats.projects, []
    projects.update(projects.create("P").id, system_prompt=FILLER * 5, files=(long,))
    window.prefill.needs_search.connect(searched.extend)
    window.prefill.warm("P")
    rest(person)
    person.wait(lambda: list(cache_folders.root().glob("project-*/*.cache")))
    assert long in searched
    window.new_chat("P")
    assert person.ask("say hi") and person.saved()[-1].details.cached_tokens > 400
