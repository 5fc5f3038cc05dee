"""Dictation and conversation through a virtual microphone, and reading aloud by Qt's test voice."""

from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QApplication, QFileDialog, QMenu

from benchmarks.speech_clips import silence, words
from desktop.speech.dictation import Heard
from desktop.speech.models import STARTERS
from desktop.speech.settings import MICROPHONE, READS_REPLIES, VOICE
from desktop.ui.chat.composer import MessageEdit
from desktop.ui.models import manager
from desktop.ui.speech import microphone as microphones
from desktop.ui.speech import speaker
from desktop.ui.speech.dictated_text import DictatedText
from tests.support import speech
from tests.support.speech import HIMSELF, YOUNG_MAN, clip

CONTROL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def model(registry, whisper_gguf):
    return speech.install(registry, whisper_gguf)


@pytest.fixture
def microphone(sound_server, person):
    made = sound_server.plug_in("Desk")
    person.wait(lambda: microphones.names() == ["Desk"])
    yield made
    made.unplug()
    person.wait(lambda: not microphones.names())


@pytest.fixture
def spoken(sound_server, monkeypatch):
    said, say = [], speaker.QTextToSpeech.say
    monkeypatch.setattr(speaker, "engine_names", lambda: ["mock"])
    monkeypatch.setattr(speaker.QTextToSpeech, "say", lambda *a: (said.append(a[1]), say(*a)))
    return said


def speak(person, microphone, samples):
    person.wait(lambda: microphone.is_open)
    microphone.say(samples)
    person.wait(lambda: microphone.is_quiet)
    person.pause(300)  # through the sound server, on a busy computer


def test_a_model_is_deleted_from_settings_with_a_chance_to_undo(person, model, monkeypatch):
    def delete():
        person.choose("Speech model", f"Delete {model.title}")
        person.click("Delete the model")
        assert person.find("Speech model").accessibleDescription() == "None"

    window = person.launch()
    window.show_settings()
    delete()
    person.click("Undo")
    assert person.find("Speech model").accessibleDescription() == model.title
    monkeypatch.setattr(manager, "UNDO_MS", 0)
    delete()
    person.wait(lambda: not Path(model.path).exists())
    assert window.app.registry.auxiliary() == []


def test_a_draft_is_replaced_but_what_the_person_changed_stays(qtbot):
    qtbot.addWidget(edit := MessageEdit("Message"))
    edit.set_source("Dear Ann,")
    text = DictatedText(edit)
    text.show(Heard("I scream", False))
    text.show(Heard("Ice cream is 😀 god", False))
    assert edit.source == "Dear Ann, Ice cream is 😀 god"
    edit.moveCursor(QTextCursor.MoveOperation.Left)
    qtbot.keyClicks(edit, "o")
    text.show(Heard("I scream is 😀 god for you.", True))
    assert edit.source == "Dear Ann, Ice cream is 😀 good for you."
    edit.moveCursor(QTextCursor.MoveOperation.End)
    text.show(Heard("Hm", False))
    text.show(Heard("", True))
    text.show(Heard("你好。", True))
    assert edit.source == "Dear Ann, Ice cream is 😀 good for you.你好。"


def test_words_appear_while_one_speaks_and_enter_waits_for_the_last(
    person, dummy, model, microphone, home
):
    window = person.launch(dummy(reply="Noted."))
    assert not microphone.is_open
    person.click("Dictate")
    sound = clip(YOUNG_MAN).samples()
    speak(person, microphone, sound[:50_000])
    person.wait(lambda: "was not" in window.chat.composer.text)
    assert person.find("Microphone level").value() > 0 and not window.app.pool.idle.is_busy
    speak(person, microphone, sound[50_000:] + silence(0.1))
    person.press("Return")
    person.wait(lambda: window.chat.chat_id)
    assert person.reply() == "Noted." and not microphone.is_open
    assert words(person.saved()[0].message.text)[-2:] == ["young", "man"]
    assert window.chat.composer.text == "" and not person.all("Microphone level")
    files = (file for file in home.rglob("*") if file.is_file() and "db" not in file.name)
    assert not any(sound[40_000:40_064] in file.read_bytes() for file in files)


def test_the_microphone_closes_with_the_key_the_page_or_the_chat(person, dummy, model, microphone):
    window = person.launch(dummy())
    first = person.open_chat("Hi", "Hello")
    person.wait(window.isActiveWindow)
    person.qtbot.keyPress(window.chat.composer.edit, Qt.Key.Key_D, CONTROL)
    speak(person, microphone, silence(2.2))
    person.qtbot.keyRelease(window.chat.composer.edit, Qt.Key.Key_D, CONTROL)
    person.wait(lambda: not microphone.is_open)
    person.settle()
    person.click("Dictate")
    person.wait(lambda: microphone.is_open)
    window.show_settings()
    person.wait(lambda: not microphone.is_open)
    person.settle()
    window.show_chat()
    person.click("Dictate")
    speak(person, microphone, clip(HIMSELF).samples())
    person.click("New chat")
    person.settle()
    assert not microphone.is_open and window.chat.composer.text == ""
    window.chat.open(first)
    assert words(window.chat.composer.text)[-1] == "himself"


def test_each_trouble_with_a_microphone_is_named_and_the_words_stay(
    person, dummy, model, microphone
):
    window = person.launch(dummy())
    window.settings.set(MICROPHONE, "Headset")
    person.click("Dictate")
    assert "Headset is not plugged in" in person.cards()[0] and not microphone.is_open
    window.show_settings()
    person.choose("Microphone", "Desk")
    window.show_chat()
    person.click("Dictate")
    speak(person, microphone, silence(4.2))
    assert "gives no sound" in person.cards()[0]
    # What is still on its way is lost with the microphone, so that must not be a word.
    speak(person, microphone, clip(HIMSELF).samples() + silence(1))
    microphone.unplug()
    person.settle()
    assert "Desk was unplugged" in person.cards()[0] and not microphone.is_open
    assert words(window.chat.composer.text)[-1] == "himself"
    person.click("Dictate")
    assert "There is no microphone" in person.cards()[0] and not person.find("Dictate").isChecked()


def test_a_recording_waits_for_a_model_and_its_transcript_is_saved(
    person, dummy, hub, whisper, tmp_path, monkeypatch
):
    files = {file.name: file.read_bytes() for file in whisper.glob("[!.]*")}
    hub.repositories |= {starter.name.partition(":")[0]: files for starter in STARTERS}
    window, path = person.launch(dummy()), tmp_path / "talk.srt"
    person.drop(clip(HIMSELF).path)
    person.click("Get the speech model")
    person.wait(lambda: window.chat.tray.parts)
    assert person.cards() == ["You can now dictate, and attach recordings."]
    window.chat.transcript.viewed.emit(window.chat.tray.parts[0])
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    person.choose("Save transcript", "SRT")
    assert path.read_text().startswith("1\n00:00:00,000 --> ") and "He might" in path.read_text()


def test_a_reply_is_read_while_it_streams_and_again_when_asked(person, dummy, spoken):
    reply = "<think>Hidden.</think>**One.** Two:\n\n```\nx = 1\n```\n\n" + "so " * 3 + "on."
    window = person.launch(dummy(reply=reply, step_s=0.01))
    window.show_settings()
    person.choose("Read every reply aloud", "On")
    person.choose("Speed of the voice", "Fastest")
    window.show_chat()
    person.send("Go")
    person.wait(lambda: spoken)
    assert window.replies.live and window.settings.get(READS_REPLIES)
    person.wait(lambda: not (window.replies.live or person.all("Stop reading")))
    assert spoken == ["One.", "Two:", "Code block.", "so so so on."]
    assert window.speech.controller.speaker.engine.rate() == window.settings.get(VOICE).rate > 0
    person.click("Read aloud")
    person.click("Stop reading")
    person.pause(200)
    assert spoken[4:] == ["One."]


def test_the_chosen_voice_is_used(person, dummy, spoken):
    window = person.launch(dummy())
    person.open_chat("Hi", "Hello")
    window.show_settings()
    person.click("Voice")
    menu = QApplication.activePopupWidget()
    (last := menu.findChildren(QMenu)[-1]).aboutToShow.emit()
    (chosen := last.actions()[-1]).trigger()
    name = chosen.text()
    menu.close()
    window.show_chat()
    person.click("Read aloud")
    assert window.speech.controller.speaker.engine.voice().name() == name and spoken == ["Hello"]


def test_with_no_voice_it_says_how_to_get_one(person, dummy, model, microphone, monkeypatch):
    monkeypatch.setattr(speaker, "engine_names", list)
    person.launch(dummy())
    person.open_chat("Hi", "Hello")
    person.click("Read aloud")
    assert "no voice" in person.cards()[0] and speaker._HOW_TO_GET_ONE in person.cards()[0]
    person.click("Conversation")
    person.wait(lambda: person.cards() and not microphone.is_open)
    assert "no voice" in person.cards()[0]


def test_a_conversation_takes_turns_and_a_key_interrupts(person, dummy, model, microphone, spoken):
    script = {"young man": "Was he?", "himself": "Indeed, " + "very " * 100 + "much. Never said."}
    window = person.launch(dummy(script=script))
    person.click("Conversation")
    speak(person, microphone, clip(YOUNG_MAN).samples() + silence(1.3))
    person.wait(lambda: spoken)
    speak(person, microphone, clip(HIMSELF).samples() + silence(1.3))
    person.wait(lambda: spoken[1:])
    assert not microphone.is_open  # so it cannot hear itself
    person.press("X")
    person.wait(lambda: microphone.is_open)
    person.press("Escape")
    person.settle()
    assert not microphone.is_open and not person.all("End conversation")
    assert spoken[0] == "Was he?" and len(spoken) == 2 and window.chat.composer.text == ""
    assert [each.message.role for each in person.saved()] == ["user", "assistant"] * 2
