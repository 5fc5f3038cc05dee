"""A chat is answered by its own model, and keeps its own system prompt."""

from desktop.chat import settings
from desktop.models.model import ModelChoice
from desktop.store.records import ReplyOptions
from tests.support.data import WINDOW_GGUF


def choose(person, path):
    person.window.models.select(ModelChoice(str(path)))


def test_each_chat_keeps_its_model_and_a_new_one_takes_the_last_chosen(person, dummy):
    ash, birch = dummy("ash", reply="ash"), dummy("birch", reply="birch")
    window = person.launch(ash)
    assert person.ask("who?") == "ash"
    first = window.chat.chat_id
    window.new_chat()
    choose(person, birch)
    assert person.ask("who?") == "birch"
    second = window.chat.chat_id
    window.chat.open(first)
    assert (window.header.picker.title, person.ask("again?")) == ("ash.dummy", "ash")
    assert list(window.models.default_models()) == [str(birch)]  # programs are not switched
    window.new_chat()
    assert window.header.picker.title == "birch.dummy"

    window.chat.open(first)
    window = person.launch()
    assert person.regenerate() == "ash"
    window.chat.open(second)
    person.settle()
    assert (window.models.asleep, window.models.runner) == (True, None)  # reading loads nothing
    choose(person, ash)
    assert window.chats.get(second).model == str(ash)


def test_a_reply_that_waits_keeps_its_model_when_another_chat_is_opened(person, dummy):
    ash, birch = dummy("ash", reply="ash"), dummy("birch", reply="birch")
    window = person.launch(ash)
    other = window.chats.create("other", model=str(birch)).id
    person.send("who?")
    person.qtbot.keyClicks(person.find("Message"), "and now?\r")
    first = window.chat.chat_id
    window.chat.open(other)
    assert person.ask("who?") == "birch"
    replies = window.chats.branch(window.chats.get(first))[1::2]
    assert [each.message.text for each in replies] == ["ash", "ash"]


def test_a_missing_model_is_offered_back_and_never_fetched_or_replaced_unasked(person, dummy, hub):
    hub.repositories["org/tiny-GGUF"] = {"tiny-Q8_0.gguf": WINDOW_GGUF.read_bytes()}
    window = person.launch(dummy(reply="the wrong model"))
    chat = window.chats.create("old", model="org/tiny-GGUF:Q8_0")
    window.chat.open(chat.id)
    person.find("Download tiny")
    assert person.cards() == ["This chat's model, tiny, is not on this computer."]
    person.send("say otter")
    person.wait(lambda: person.sees("tiny is not on this computer."))
    window = person.launch()
    person.find("Download tiny")
    assert (window.manager.downloads.queue, person.saved()[-1].message.text) == ([], "")
    person.click("Download tiny")
    assert person.reply() == "otter"
    assert person.cards() == []


def test_a_model_that_fails_to_load_leaves_the_chat_with_its_own(person, dummy, tmp_path):
    window = person.launch()
    chat = window.chats.create("old", model=str(dummy()))
    window.chat.open(chat.id)
    choose(person, tmp_path / "typo.gguf")
    person.find("Try again")
    assert window.chats.get(chat.id).model == chat.model
    assert person.ask("say otter") == "otter"


def test_a_system_prompt_stays_in_its_chat(person, dummy):
    window = person.launch(dummy())
    window.settings.set(settings.SYSTEM_PROMPT, "Usual.")
    window.chat.set_system_prompt("Just this once.")
    window = person.launch()
    person.ask("say otter")
    assert window.chats.get(window.chat.chat_id).system_prompt == "Just this once."
    window.new_chat()
    assert window.chat.system_prompt == "Usual."


def test_a_projects_chat_starts_with_its_settings_and_keeps_them_from_other_chats(person, dummy):
    window = person.launch(dummy("ash", reply="ash"))
    usual, projects = window.chat.options, window.chats.projects
    options = ReplyOptions(sampling={"temperature": 0.2})
    birch = str(dummy("birch", reply="birch"))
    projects.update(projects.create("Thesis").id, model=birch, options=options)
    window.new_chat("Thesis")
    window = person.launch()
    window.sampling.change(seed=7)
    assert person.ask("who?") == "birch"
    chat = window.chats.get(window.chat.chat_id)
    assert (chat.folder, chat.options.sampling, chat.options.seed) == (
        "Thesis",
        options.sampling,
        7,
    )
    window.new_chat()
    assert (window.chat.project, window.chat.options) == (None, usual)
    assert window.header.picker.title == "ash.dummy"
