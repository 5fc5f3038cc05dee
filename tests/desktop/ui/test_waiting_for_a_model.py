"""A message that is sent with no model is never lost, and always says what it waits for."""

import pytest

from backends.protocol.messages import Message
from desktop.inference import estimator
from desktop.models import catalogue, model
from desktop.store.records import ReplyDetails
from desktop.ui.models import progress_strip
from tests.support.data import WINDOW_GGUF


@pytest.fixture(autouse=True)
def starter(hub, monkeypatch):
    monkeypatch.setattr(model, "is_apple_silicon", lambda: False)
    monkeypatch.setattr(estimator, "recommend", lambda *_: catalogue.named("qwen3.5-4b"))
    hub.repositories["unsloth/Qwen3.5-4B-GGUF"] = {"q-Q4_K_M.gguf": WINDOW_GGUF.read_bytes()}


def says(person, text):
    person.wait(lambda: person.sees(f"{text} This message is answered as soon as"))


@pytest.mark.slow
def test_the_starter_is_offered_in_place_through_a_cancel_a_pause_and_restarts(
    person, hub, monkeypatch
):
    monkeypatch.setattr(progress_strip, "UNDO_MS", 0)
    hub.stall_at = 600_000
    window = person.launch()
    person.send("say otter")
    assert window.chat.isVisible()
    says(person, "No model is chosen yet.")
    person.click("Download Qwen3.5 4B")
    says(person, "Downloading Qwen3.5 4B.")
    assert not person.all("Download Qwen3.5 4B")
    person.click("Cancel download")
    says(person, "No model is chosen yet.")
    person.settle()

    person.launch()
    person.click("Download Qwen3.5 4B")
    says(person, "Downloading Qwen3.5 4B.")
    person.click("Pause")
    says(person, "The download of Qwen3.5 4B is paused.")

    hub.stall_at = None
    person.launch()
    says(person, "The download of Qwen3.5 4B is paused.")
    person.click("Resume")
    assert (person.reply(), len(person.saved())) == ("otter", 2)


@pytest.mark.slow
def test_offline_it_says_why_and_the_next_start_answers(person, monkeypatch):
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        person.launch()
        person.send("say lamp")
        person.click("Download Qwen3.5 4B")
        person.wait(person.cards)
        assert not person.all("Download Qwen3.5 4B") + person.all("Get Qwen3.5 2B")
        says(person, "No model is chosen yet.")
        person.click("Dismiss")
        person.find("Download Qwen3.5 4B")
        person.quit()
    person.launch()
    assert person.reply() == "lamp"


def test_a_model_that_is_here_is_offered_before_a_download(person, registry):
    registry.link(WINDOW_GGUF)
    person.launch()
    person.send("say stone")
    person.click(f"Use {WINDOW_GGUF.stem}")
    assert person.reply() == "stone"


def test_after_a_cancelled_download_the_unloaded_model_is_offered(person, hub, dummy):
    hub.stall_at = 600_000
    window = person.launch(dummy())
    person.wait(lambda: window.models.ready)
    window.models.unload()
    window.models.select(model.ModelChoice("qwen3.5-4b"))
    person.send("say moss")
    person.click("Cancel download")
    says(person, "model.dummy is not loaded.")
    person.click("Use model.dummy")
    assert person.reply() == "moss"


@pytest.mark.parametrize("meanwhile", ["stopped", "deleted", "answered", "went on"])
def test_a_restart_takes_up_only_what_still_waits(person, app, meanwhile):
    window = person.launch()
    person.send("say otter")
    chat_id, reply_id = window.chat.chat_id, person.saved()[-1].id
    if meanwhile == "stopped":
        person.click("Stop")
    elif meanwhile == "deleted":
        window.organiser.delete(chat_id)
    person.quit()
    if meanwhile == "answered":
        app.chats.update_reply(reply_id, Message.of("assistant", "hi"), ReplyDetails())
    elif meanwhile == "went on":
        app.chats.add(chat_id, reply_id, Message.of("user", "and?"))
    assert person.launch().replies.live == {}
