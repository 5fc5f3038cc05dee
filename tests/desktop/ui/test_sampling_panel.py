"""The chart, the token view, presets and saved prompts."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from desktop.models.model import ModelChoice
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF, WINDOW_GGUF


def charted(window):
    return {bar.word: bar.figure for bar in window.sampling.chart.bars if bar.isVisibleTo(window)}


@pytest.mark.slow
def test_the_chart_follows_each_slider_at_once_and_names_the_filter(person, smollm_gguf):
    window = person.launch(smollm_gguf("Q8_0"))
    person.wait(lambda: charted(window))
    assert "there was a" in window.sampling.chart.lead.text()
    window.models.runner.process.close()  # moving a slider asks the model nothing
    for name, position in (("Temperature", 100), ("Top-p", 100), ("Min-p", 0)):
        person.find(name).setValue(position)
    free = list(charted(window).values())
    assert (
        all(figure.endswith("%") for figure in free),
        person.sees("49,152 of 49,152"),
    ) == (
        True,
        True,
    )
    for name, position, said in (
        ("Top-k", 1, "top-k"),
        ("Top-p", 1, "top-p"),
        ("Min-p", 99, "min-p"),
        ("Temperature", 0, "temperature"),
    ):
        before = person.find(name).value()
        person.find(name).setValue(position)
        assert list(charted(window).values()) == ["100%", *[said] * 6]
        person.find(name).setValue(before)
    assert list(charted(window).values()) == free


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_token_is_charted_by_a_click_and_an_alternative_starts_a_branch(person, engine):
    window = person.launch(HYBRID if engine == "mlx" else HYBRID_GGUF, engine)
    window.sampling.change(sampling={"temperature": 0}, think=False)
    person.ask("say 4711")
    person.launch()
    person.settle()
    person.click("Tokens")
    window = person.window
    QTest.mouseClick(
        window.chat.transcript.viewport(), Qt.MouseButton.LeftButton, pos=person.point_at("11")
    )
    person.settle()
    assert window.sampling.chart.lead.text() == "after “47”"
    best, *others = window.sampling.chart.bars
    assert (best.word, best.was_drawn) == ("1", True)
    other = next(bar for bar in others if bar.word.isdigit())
    word = other.word
    other.click()
    assert person.reply().startswith(f"47{word}")
    trace = window.chats.trace(person.saved()[-1].id)
    assert (trace.probs[0] > 0.9, trace.probs[2] < 0.1) == (True, True)
    person.click("Previous reply")
    assert person.shown()[-1] == "4711"


def test_the_chart_stops_quoting_a_chat_that_is_deleted(person):
    window = person.launch(HYBRID_GGUF)
    window.sampling.change(sampling={"temperature": 0}, think=False)
    person.ask("say 4711")
    person.wait(lambda: window.inspector.spot and window.inspector.spot.saved)
    person.menu("Move to the bin")
    person.wait(lambda: "there was a" in window.sampling.chart.lead.text())
    assert window.inspector.spot.saved is None


def test_a_reply_is_not_charted_by_another_model(person):
    window = person.launch(HYBRID_GGUF)
    person.ask("say otter")
    window.models.select(ModelChoice(str(WINDOW_GGUF)))
    person.settle()
    person.click("Tokens")
    assert (person.sees("Choose tiny-hybrid-F16 to chart"), charted(window)) == (
        True,
        {},
    )


def test_settings_belong_to_their_chat_and_presets_can_be_saved(person, dummy):
    window = person.launch(dummy())
    person.choose("Preset", "Precise")
    person.ask("say a")
    first = window.chat.chat_id
    person.click("New chat")
    person.find("Temperature").setValue(133)
    assert person.find("Preset").text() == "Your own settings"
    person.choose("Preset", "Save this preset")
    person.fill("Name for this preset", "R&D <b>")
    window = person.launch()
    assert (person.find("Preset").accessibleDescription(), person.find("Temperature").value()) == (
        "R&D <b>",
        133,
    )
    window.chat.open(first)
    assert (person.find("Preset").text(), person.find("Temperature").value()) == ("Precise", 20)
    person.choose("Preset", "R&&D")
    person.choose("Preset", "Delete")
    assert person.find("Preset").text() == "Your own settings"
    person.click("Undo")
    assert person.find("Preset").accessibleDescription() == "R&D <b>"


def test_a_system_prompt_is_saved_by_name(person):
    window = person.launch()
    person.find("System prompt").setPlainText("Be brief.")
    person.choose("Saved prompts", "Save this prompt")
    person.fill("Name for this prompt", "Terse")
    person.find("System prompt").clear()
    window = person.launch()
    person.choose("Saved prompts", "Terse")
    assert window.chat.system_prompt == "Be brief."
