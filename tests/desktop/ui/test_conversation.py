"""Editing, continuing, branching, comparing, titles and loops."""

import pytest

from desktop.models.model import ModelChoice
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF


def edit(person, button, text):
    person.click(button)
    person.find("Edited message").setPlainText(text)
    person.click("Save the edit")


@pytest.mark.slow
def test_an_edited_question_is_answered_and_both_branches_stay(person):
    window = person.launch(HYBRID_GGUF)
    window.sampling.change(sampling={"temperature": 0})
    person.ask("the code is 263")
    person.ask("code?")
    person.all("Edit message")[0].click()
    person.find("Edited message").setPlainText("the code is 517")
    person.press("Return")
    assert (person.reply(), person.ask("code?")) == ("Noted.", "It is 517.")
    person.click("Previous version")
    assert person.shown() == ["the code is 263", "Noted.", "code?", "It is 263."]
    person.launch()
    assert person.shown()[-1] == "It is 263."


def test_escape_leaves_an_edit_and_an_edited_reply_can_be_continued(person):
    window = person.launch(HYBRID_GGUF)
    window.sampling.change(sampling={"temperature": 0})
    person.ask("say 4711")
    person.press("Ctrl+Shift+E")
    person.press("Escape")
    assert (person.all("Edited message"), person.shown()) == ([], ["say 4711", "4711"])
    edit(person, "Edit reply", "47")
    assert (person.reply(), person.status()) == ("47", "Edited by you.")
    person.click("Continue")
    assert (person.reply(), person.saved()[-1].message.reasoning) == ("4711", "Let me see.")


@pytest.mark.slow
def test_a_cut_off_reply_goes_on_as_if_it_had_never_stopped(person, smollm_gguf):
    window = person.launch(smollm_gguf("Q8_0"))
    window.sampling.change(seed=5, max_tokens=24)
    whole = person.ask("Tell me about otters.")
    window.sampling.change(max_tokens=12)
    assert whole.startswith(half := person.regenerate())
    person.launch()
    person.window.sampling.change(seed=None)
    person.click("Continue")
    assert (person.reply(), half != whole, person.saved()[-1].details.tokens) == (whole, True, 24)
    assert None not in person.window.chats.trace(person.saved()[-1].id).probs


@pytest.mark.slow
def test_another_model_carries_on_a_chat_and_each_reply_names_its_own(person):
    window = person.launch(HYBRID_GGUF)
    window.sampling.change(sampling={"temperature": 0}, seed=9)
    person.ask("the code is 263")
    window.sampling.change(max_tokens=3, think=False)
    window.models.select(ModelChoice(str(WINDOW_GGUF)))
    person.ask("code?")
    window.models.select(ModelChoice(str(HYBRID_GGUF)))
    window.sampling.change(max_tokens=None)
    person.click("Continue")
    assert person.reply() == "It is 263."
    assert [saved.details.seed for saved in person.saved()[1::2]] == [9, 9]
    person.click("Reset sampling")
    person.choose("About this reply", "Use these settings")
    assert (window.chat.options.seed, person.find("Temperature").value()) == (9, 0)


@pytest.mark.slow
def test_a_reply_that_loops_offers_to_stop_and_retry(person, dummy):
    person.launch(dummy(reply="I am not sure. " * 200, step_s=0.002))
    person.send("hello")
    person.click("Stop and retry")
    person.wait(lambda: person.shown()[-1] and len(person.window.replies.live) == 1)
    person.click("Stop")
    person.reply()
    assert person.saved()[-1].details.sampling["repetition_penalty"] == 1.15
    assert (person.sees("2 / 2"), person.window.chat.options.sampling) == (True, {})


QUESTION = "Please tell me everything about sea otters and their habits"


def test_a_title_is_written_while_idle_and_leaves_the_chat_cached(person, dummy):
    window = person.launch(dummy(reply="Title: Sea otter habits", trims=True))
    person.ask(QUESTION)
    person.wait(lambda: window.sidebar.list.current.text == "Sea otter habits")
    person.ask("more")
    first, second = (saved.details for saved in person.saved()[1::2])
    assert second.cached_tokens >= first.prompt_tokens


@pytest.mark.slow
def test_a_title_gives_way_to_a_reply_and_to_the_persons_own(person, dummy):
    window = person.launch(dummy(reply="Title: Sea otter habits", prefill_s=0.003, trims=True))
    person.ask(QUESTION)
    person.ask("more")
    assert window.sidebar.list.current.text == QUESTION
    window.chats.rename(window.chat.chat_id, "Mine")
    person.settle()
    assert window.chats.recent()[0].title == "Mine"


def sides(person):
    return [person.shown(side)[-1] for side in person.window.chat.comparison.sides]


@pytest.mark.slow
def test_two_presets_answer_side_by_side_and_either_is_kept(person, smollm_gguf):
    window = person.launch(smollm_gguf("Q8_0"))
    window.sampling.change(sampling={"temperature": 0}, max_tokens=12)
    person.choose("Compare", "With Creative")
    person.send("Name a cat.")
    person.wait(lambda: min(map(len, sides(person))) > 20 or not window.replies.live)
    if window.replies.live:
        person.click("Stop")
    person.reply()
    left, right = sides(person)
    assert (person.sees("Creative"), bool(left and right)) == (True, True)
    person.click("Keep the right reply")
    assert (person.shown()[-1], person.saved()[-1].details.sampling["temperature"]) == (right, 1.2)
    person.click("Previous reply")
    assert (person.shown()[-1], person.saved()[-1].details.sampling["temperature"]) == (left, 0)


@pytest.mark.slow
@pytest.mark.parametrize("both_fit", [True, False])
def test_two_models_answer_together_or_in_turn(person, dummy, registry, monkeypatch, both_fit):
    if not both_fit:
        monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "2GB")
    registry.link(WINDOW_GGUF)
    window = person.launch(
        dummy(reply="x" * (2000 if both_fit else 100), step_s=0.01, weight_bytes=1_700_000_000)
    )
    window.sampling.change(sampling={"temperature": 0})
    person.settle()
    first_engine = window.models.runner.process
    person.choose("Compare", "With tiny-window")
    person.send("say otter")
    person.wait(lambda: sides(person)[1] == "otter")
    assert first_engine.alive == both_fit
    window.chat.stop()
    person.reply()
    person.click("Keep the right reply")
    assert person.saved()[-1].details.model == str(WINDOW_GGUF)
    person.send("go on")
    person.wait(lambda: person.shown()[-1].startswith("xx"))
