import pytest

from desktop.common import power
from desktop.models.model import ModelChoice
from desktop.store import cache_folders
from tests.support import architectures
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF
from tests.support.rig import FILLER


def rest(person):
    person.wait(lambda: person.window.models.ready and not person.window.prefill.busy)


def unread_at_send(person, text):
    person.find("Message").insertPlainText(text)
    rest(person)
    person.click("Send")
    person.reply()
    details = person.saved()[-1].details
    return details.prompt_tokens - details.cached_tokens


@pytest.mark.slow
def test_what_is_typed_is_read_before_send_and_kept_until_the_chat_goes(person):
    person.launch(HYBRID_GGUF)
    assert unread_at_send(person, "the code is 263") <= 16
    assert unread_at_send(person, "say " + FILLER * 3) <= 16
    rest(person)
    person.settle()
    window = person.launch(HYBRID_GGUF)
    person.menu("Settings")
    person.choose("Read while I type", "Off")
    person.wait(lambda: person.sees("of disk now"))
    window.show_chat()
    window.chat.act_on_last("regenerate")
    person.reply()
    details = person.saved()[-1].details
    assert details.cached_tokens >= details.prompt_tokens - 12

    person.menu("Move to the bin")
    person.quit()
    assert list(cache_folders.root().iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("why", ["setting", "battery"])
def test_reading_ahead_can_rest(person, dummy, monkeypatch, why):
    window = person.launch(dummy())
    if why == "battery":
        monkeypatch.setattr(power, "battery_is_low", lambda: True)
    else:
        person.menu("Settings")
        person.choose("Read while I type", "Off")
        window.show_chat()
    assert unread_at_send(person, "say " + FILLER) > len(FILLER)


def test_a_draft_that_is_too_long_is_no_error_until_it_is_sent(person, dummy):
    person.launch(dummy())
    person.find("Message").insertPlainText("word " * 5000)
    rest(person)
    assert person.cards() == [] and person.window.models.ready


@pytest.mark.slow
def test_a_smaller_model_can_be_chosen_to_draft(person, smollm_gguf):
    window = person.launch(WINDOW_GGUF)
    rest(person)
    window.models.select(ModelChoice(str(smollm_gguf("Q8_0"))))
    rest(person)
    window.show_installed(window.models.choice)
    person.settle()
    person.choose("Draft model", "tiny-window")
    window.show_chat()
    window.models.wake()
    person.wait(lambda: "another vocabulary" in " ".join(person.cards()))
    assert window.models.model_settings.load.draft_model == str(WINDOW_GGUF)


@pytest.mark.slow
def test_an_installed_model_that_suits_is_offered_to_draft(person, tmp_path, registry, calibrated):
    small, main = (
        architectures.build("llama", "llama.cpp", tmp_path, num_hidden_layers=n) for n in (2, 24)
    )
    (chosen,), _ = registry.link(main), registry.link(small)
    window = person.launch()
    person.wait(lambda: len(window.manager.installed.models) == 2)
    window.show_installed(chosen.choice)
    person.settle()
    button = person.find("Use the suggested draft model")
    person.click("Use the suggested draft model")
    assert registry.settings_for(chosen.name).load.draft_model == str(small) and button.isHidden()
