"""From an empty home to a reply, and the sliders on a real model."""

import pytest
from PySide6.QtCore import QLocale, Qt

from desktop.inference import estimator
from desktop.models import catalogue, model
from tests.support.data import HYBRID_GGUF, WINDOW, WINDOW_GGUF, needs_mlx

GENTLE = {"Temperature": 100, "Top-p": 100, "Min-p": 0, "Top-k": 0}
MOVED = {"Temperature": 20, "Top-p": 20, "Min-p": 60, "Top-k": 2}


@pytest.mark.slow
def test_pick_download_and_get_a_reply(person, hub, monkeypatch):
    monkeypatch.setattr(model, "is_apple_silicon", lambda: False)
    monkeypatch.setattr(estimator, "recommend", lambda *_: catalogue.named("qwen3.5-4b"))
    hub.repositories["unsloth/Qwen3.5-4B-GGUF"] = {"q-Q4_K_M.gguf": HYBRID_GGUF.read_bytes()}
    hub.drop_after = hub.stall_at = 700_000
    window = person.launch()
    person.click("Download Qwen3.5 4B")
    person.wait(lambda: "of 1.4 MB" in person.download_row().figures.text())
    person.send("say Grüße")
    assert "Downloading Qwen3.5 4B." in person.status()
    assert (window.progress.isVisible(), person.shown()) == (True, ["say Grüße", ""])

    hub.resume.set()
    assert person.reply() == "Grüße"
    person.click("Show reasoning")
    assert person.find("Reasoning").toPlainText() == "Let me see."
    assert "Thought for" in person.find("Show reasoning").text()
    assert "tok/s" in person.find("About this reply").text()
    assert window.header.engine.text().startswith("llama.cpp · ")
    assert person.find("Top-k").value() == 20  # the maker's setting

    hub.repositories.clear()
    person.launch()
    assert person.shown() == ["say Grüße", "Grüße"]
    person.click("Think")
    assert (person.ask("say otter"), person.saved()[-1].message.reasoning) == ("otter", "")


def test_a_message_sent_with_no_model_waits_for_a_pasted_one(person, hub):
    hub.repositories["org/tiny"] = {"m-F16.gguf": WINDOW_GGUF.read_bytes()}
    person.launch()
    person.send("say lamp")
    person.click("More models…")
    person.fill("Search Hugging Face", f"{hub.address}/org/tiny")
    person.click("Download F16")
    assert person.reply() == "lamp"


def test_a_recommendation_that_cannot_be_reached_gives_way_to_the_next(person, hub, monkeypatch):
    monkeypatch.setattr(model, "is_apple_silicon", lambda: False)
    monkeypatch.setattr(estimator, "recommend", lambda *_: catalogue.named("qwen3.5-4b"))
    hub.repositories["unsloth/Qwen3.5-2B-GGUF"] = {"q-Q4_K_M.gguf": HYBRID_GGUF.read_bytes()}
    person.launch()
    person.find("Download Qwen3.5 4B")
    assert person.sees("2.7 GB · about 3 words a second")
    person.click("Download Qwen3.5 4B")
    person.send("say otter")
    person.click("Get Qwen3.5 2B")
    assert person.reply() == "otter"


@pytest.mark.slow
def test_each_slider_changes_a_seeded_reply_and_survives_a_relaunch(person, smollm_gguf):
    person.launch(smollm_gguf("Q8_0"))
    person.click("Penalties, seed, length, stop")
    person.fill("Seed", "3")
    person.fill("Length", "24")
    for name, position in GENTLE.items():
        person.find(name).setValue(position)
    baseline = person.ask("Invent a name for a cat, and describe it.")
    for name, position in MOVED.items():
        person.find(name).setValue(position)
        assert person.regenerate() != baseline, name
        person.find(name).setValue(GENTLE[name])
    assert person.regenerate() == baseline

    for name, position in MOVED.items():
        person.find(name).setValue(position - 1)
        person.qtbot.keyClick(person.find(name), Qt.Key.Key_Right)
    moved = person.regenerate()
    person.launch()
    assert {name: person.find(name).value() for name in MOVED} == MOVED
    assert person.regenerate() == moved


def test_zero_is_kept_and_used_after_a_restart(person):
    person.launch(WINDOW_GGUF)
    person.click("Penalties, seed, length, stop")
    for name in ("Temperature value", "Min-p value", "Seed"):
        person.fill(name, "0")
    person.launch()
    person.ask("say otter")
    details = person.saved()[-1].details
    assert (details.sampling["temperature"], details.sampling["min_p"], details.seed) == (0, 0, 0)
    person.click("Reset sampling")
    assert person.find("Temperature value").text() == "0.80"


@pytest.mark.parametrize("typed", ["0,6", "0.6"])
def test_a_german_locale_takes_either_decimal_mark(person, typed):
    QLocale.setDefault(QLocale("de_DE"))
    try:
        window = person.launch()
        person.fill("Temperature value", typed)
        assert window.sampling.options.sampling == {"temperature": 0.6}
        assert person.find("Temperature value").text() == "0,60"
    finally:
        QLocale.setDefault(QLocale.c())


def test_a_value_out_of_range_is_explained_and_not_used(person):
    window = person.launch()
    person.fill("Top-p value", "7")
    person.qtbot.keyClick(person.find("Min-p value"), Qt.Key.Key_Return)  # untouched
    assert "from 0 to 1" in window.sampling.params["top_p"].problem.text()
    assert (person.find("Top-p value").text(), window.sampling.options.sampling) == ("0.95", {})


@pytest.mark.slow
@needs_mlx
def test_five_regenerations_on_mlx_vary(person):
    window = person.launch(WINDOW, "mlx")
    window.sampling.change(sampling={"temperature": 5, "min_p": 0, "top_p": 1}, max_tokens=16)
    replies = {person.ask("hello"), *(person.regenerate() for _ in range(4))}
    assert len(replies) >= 4
    assert window.header.engine.text().startswith("MLX · ")
