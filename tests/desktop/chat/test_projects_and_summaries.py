"""What the model is given of a project and of a long chat. The dummy's tokens are bytes."""

import io
import random
import re

import pytest
from msgspec.structs import replace
from PIL import Image

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Notice, Progress
from backends.protocol.failure import Cancelled
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import SaveCaches
from desktop.app import App
from desktop.chat.prefill import summarise_ahead, warm_project
from desktop.chat.service import ChatService
from desktop.chat.summariser import MOST_PARTS, SUMMARISES
from desktop.models.settings import CACHE_LIMIT_GB
from desktop.store import cache_folders
from desktop.store.chats import Chats
from desktop.store.keys import Key
from desktop.store.memory import MemoryDatabase
from desktop.store.records import ReplyOptions
from tests.support.pool import lease, load, model_at
from tests.support.rig import FILLER, chat

GREEDY = ReplyOptions({"temperature": 0})
NOTES = {"": "Fine.", "Stop here": "Notes:\n- a note", "Rewrite them": "Notes:\n- condensed"}
MANUAL = "".join(f"Valve {n} opens with the lever. {FILLER}\n\n" for n in range(60))
MANUAL += "The zeppelin is moored at gate nine.\n"


class Talk:
    def __init__(self, app, path, project="", service=None, context=2048):
        self.app, self.service, self.model = app, service or app.chat_service, model_at(path)
        self.chats, self.loading, self.events = self.service.chats, LoadOptions(context=context), []
        self.id = self.chats.create("talk", project=project).id

    @property
    def runner(self):
        return load(self.app.pool, self.model, self.loading)

    @property
    def branch(self):
        return [each.id for each in self.chats.branch(self.chats.get(self.id))]

    @property
    def summary(self):
        return self.service.summary_for(self.branch)

    def add(self, *messages):
        self.chats.add(self.id, next(reversed(self.branch), None), *messages)

    def fill(self, turns, length=100):
        self.add(*chat(*(f"{n} {FILLER * 99}"[:length] for n in range(2 * turns))))

    def run(self, turn, listener=None, cancel=None):
        with lease(self.app.pool, self.model, self.loading) as held:
            tell, cancel = listener or self.events.append, cancel or CancelToken()
            self.done = self.service.run_turn(turn, held, tell, cancel)
        self.details = turn.writer.details
        return bytes(token for token in self.done.prompt_tokens if 0 <= token < 256).decode()

    def send(self, text, options=GREEDY, attached=(), **more):
        question = Message.of("user", text, after=attached)
        return self.run(self.service.send(self.chats.get(self.id), [question], options), **more)

    def save_caches(self):
        self.runner.process.run(SaveCaches(), lambda _: None, CancelToken())


def attach(documents, name, text):
    return documents.attach_bytes(name, text.encode(), CancelToken())


def make_project(app, **files):
    parts = tuple(attach(app.documents, f"{name}.txt", text) for name, text in files.items())
    projects = app.chats.projects
    projects.update(projects.create("P").id, system_prompt="Be brief.", files=parts)
    return projects.get("P")


def unsaved_service(app, **options):
    parts = Chats(MemoryDatabase()), app.registry, app.temporary_documents(), app.tools
    return ChatService(*parts, saved=app.chat_service, **options)


def cache_files():
    return sorted(path.parent.name[:7] for path in cache_folders.root().glob("*/*"))


@pytest.mark.parametrize("template", [None, "{% for m in messages if m.role != 'system' %}"])
def test_a_project_applies_live_and_before_the_chats_own_prompt(app, dummy, template):
    project = make_project(app, facts="the code is 12")
    rest = (
        "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    )
    talk = Talk(app, dummy(**{"template": template + rest} if template else {}), "P")
    app.chats.set_system_prompt(talk.id, "My own.")
    start = '<file name="facts.txt">\nthe code is 12\n</file>\n\n{}\n\nMy own.'
    assert start.format("Be brief.") in talk.send("code?")
    talk.save_caches()
    assert "project" in cache_files()
    app.chats.projects.update(project.id, system_prompt="Be long.")
    assert start.format("Be long.") in talk.send("code?")


def test_a_warmed_prefix_outlives_the_engine_and_goes_with_its_text(app, dummy):
    project = make_project(app, facts=FILLER * 10)
    talk = Talk(app, dummy(), "P")
    warm_project(app.chat_service, project, "", GREEDY, talk.runner, CancelToken())
    talk.save_caches()
    talk.runner.process.close()
    assert cache_files() == ["project"]
    talk.send("say otter")
    assert talk.details.prompt_tokens - talk.details.cached_tokens < 40 < talk.details.cached_tokens
    talk.save_caches()
    assert len(cache_files()) == 2
    cache_folders.forget_project(project.id)
    talk.save_caches()
    assert cache_files() == []
    app.settings.set(CACHE_LIMIT_GB, 0)
    talk.send("say lamp")
    talk.save_caches()
    assert cache_files() == []


def test_a_temporary_service_writes_nothing(app, dummy):
    make_project(app, facts=FILLER * 10)
    talk = Talk(app, dummy(), "P", unsaved_service(app, is_temporary=True))
    assert "Be brief." in talk.send("say otter")
    talk.save_caches()
    assert cache_files() == [] and app.registry.uses() == {}


def test_a_long_file_is_searched_or_read_and_a_short_one_stays_whole(app, dummy):
    make_project(app, manual=MANUAL, facts="the code is 12")
    talk = Talk(app, dummy(script=NOTES), "P", context=4096)
    first = talk.send("Where is the zeppelin moored?")
    assert "gate nine" in talk.details.sources.passages[0].text
    talk.fill(20)
    later = talk.send("Summarise the files")
    assert talk.details.sources.coverage.parts_read > 1 and talk.summary
    start = first.partition("Be brief.")[0]
    assert later.startswith(start) and "the code is 12" in start and "Valve" not in start


def test_an_unsaved_chat_searches_its_own_files_and_its_projects(app, dummy):
    make_project(app, manual=MANUAL)
    talk = Talk(app, dummy(), "P", unsaved_service(app), context=8192)
    own = attach(talk.service.documents, "own.txt", MANUAL.replace("nine", "ten"))
    talk.send("Where is the zeppelin moored?", attached=(own,))
    assert {each.file for each in talk.details.sources.passages} == {"manual.txt", "own.txt"}


def test_a_picture_that_the_model_cannot_see_is_mentioned_once(app, dummy):
    picture = app.documents.attach_bytes("map.png", png(), CancelToken())
    app.chats.projects.update(app.chats.projects.create("P").id, files=(picture,))
    talk = Talk(app, dummy(), "P")
    assert "This cannot be shown" in talk.send("say a") and talk.send("say b")
    (told,) = (event.text for event in talk.events if isinstance(event, Notice))
    assert "cannot see the project's map.png" in told


def png():
    Image.new("RGB", (64, 64), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def test_summaries_come_in_large_steps_and_no_message_is_ever_dropped(app, dummy):
    talk, lengths, counts = Talk(app, dummy(script=NOTES)), random.Random(0), []
    for number in range(28):
        prompt = talk.send(f"q{number}? " + "x" * lengths.randrange(200))
        counts.append(talk.details.summarised_messages)
        assert talk.details.dropped_messages == 0
        assert re.findall(r"q(\d+)\?", prompt) == list(map(str, range(counts[-1] // 2, number + 1)))
        assert ("- a note" in prompt) == bool(counts[-1])
        if counts[-2:] == [counts[-1]] * 2:
            assert talk.details.prompt_tokens - talk.details.cached_tokens < 250
    assert 3 <= len(set(counts)) <= 5 and len(talk.branch) == 56
    assert any(isinstance(event, Progress) and event.stage == "summary" for event in talk.events)


def test_an_edited_summary_is_kept_word_for_word_and_only_on_its_branch(app, dummy):
    talk = Talk(app, dummy(script=NOTES | {"Stop here": f"Notes:\n- {FILLER * 3}"}))
    talk.fill(8)
    talk.send("go")
    app.chats.summaries.edit(talk.summary.id, mine := "I am Marta. " * 20 + "Yes.")
    assert mine in talk.send("go")
    talk.fill(6)
    talk.send("go")
    assert talk.summary.text.startswith(mine) and not talk.summary.edited
    app.chats.summaries.edit(talk.summary.id, f"{mine}\n{'- more. ' * 40}")
    app.chats.summaries.save(
        replace(talk.summary, id=talk.branch[-3], edited=False, text=mine + "y" * 400)
    )
    talk.fill(5)
    assert f"{mine}\n- condensed" in talk.send("go")
    (early,) = app.chats.messages(talk.branch[2:3])
    assert "Marta" not in talk.run(talk.service.edit(talk.id, early, "again", GREEDY))


def test_a_figure_that_the_notes_lose_is_quoted(app, dummy):
    talk = Talk(app, dummy(script=NOTES))
    talk.add(*chat("Hello. My code is QX-4471. Is 12 even?", "Yes."))
    talk.fill(8)
    talk.send("go")
    assert talk.summary.text.startswith("- a note\n- The user said: My code is QX-4471.")
    assert "Hello" not in talk.summary.text and "even" not in talk.summary.text


def test_notes_are_not_taken_from_a_projects_files(app, dummy, monkeypatch):
    make_project(app, soil="Heavy clay.")
    talk, prompts = Talk(app, dummy(script=NOTES), "P"), []
    generate = talk.runner.generate

    def record(request, *others):
        prompts.append(" ".join(each.text for each in request.prompt.messages))
        return generate(request, *others)

    monkeypatch.setattr(talk.runner, "generate", record)
    talk.fill(8)
    talk.send("go")
    assert [("Stop here" in each, "clay" in each) for each in prompts] == [
        (True, False),
        (False, True),
    ]


def test_turned_off_it_drops_and_the_summary_is_still_there(app, dummy):
    talk = Talk(app, dummy(script=NOTES))
    talk.fill(10)
    app.settings.set(SUMMARISES, False)
    talk.send("go")
    assert talk.details.dropped_messages and not talk.summary
    assert "a note" in talk.send("go", replace(GREEDY, summarises=True))
    assert "a note" not in talk.send("go") and talk.summary


def test_a_vast_chat_and_a_vast_message_are_summarised_in_a_few_parts(app, dummy):
    talk = Talk(app, dummy(script=NOTES))
    talk.fill(1, length=3000)
    talk.fill(100)
    talk.send("go")
    totals = {e.total for e in talk.events if isinstance(e, Progress) and e.stage == "summary"}
    assert totals == {100 * MOST_PARTS} and talk.details.dropped_messages == 0
    assert "messages here were not summarised" in talk.summary.text


def test_a_model_that_writes_no_notes_falls_back_to_dropping(app, dummy):
    talk = Talk(app, dummy(script={"": "Fine.", "Stop here": ""}))
    talk.fill(10)
    talk.send("go")
    assert talk.details.dropped_messages and not talk.summary and talk.done.finish_reason == "stop"


def test_a_summary_gives_way_to_a_question_that_needs_its_room(app, dummy):
    talk = Talk(app, dummy(script=NOTES))
    talk.fill(10)
    talk.send("go")
    assert "a note" not in talk.send("x" * 1990) and talk.details.summarised_messages == 0


def test_stop_ends_a_summary_and_saves_no_half_of_it(app, dummy):
    talk, cancel = Talk(app, dummy(script=NOTES)), CancelToken()
    talk.fill(10)
    with pytest.raises(Cancelled):
        talk.send(
            "go",
            listener=lambda e: isinstance(e, Progress) and e.stage == "summary" and cancel.cancel(),
            cancel=cancel,
        )
    assert not talk.summary
    assert app.chats.messages(talk.branch)[-1].details.finish_reason == "cancelled"


def test_one_written_ahead_leaves_the_last_reply_its_own_prompt(app, dummy):
    talk = Talk(app, dummy(script=NOTES))
    talk.fill(6)
    before = talk.send("y" * 100, replace(GREEDY, max_tokens=2))
    service, branch = talk.service, talk.branch
    history = service.history_of(branch, "", None, GREEDY)
    summarise_ahead(service, talk.runner, talk.id, branch, history, GREEDY, CancelToken())
    assert talk.summary and talk.details.summarised_messages == 0
    assert talk.run(service.continue_(talk.id, app.chats.messages(branch)[-1], GREEDY)) == before


def test_a_file_is_still_searched_once_its_message_is_summarised(app, dummy):
    talk = Talk(app, dummy(script=NOTES), context=4096)
    talk.add(Message.of("user", "Read.", after=(attach(app.documents, "m.txt", MANUAL),)))
    talk.add(Message.of("assistant", "Fine."))
    talk.fill(10)
    assert "gate nine" in talk.send("Where is the zeppelin moored?")
    assert talk.details.summarised_messages


def test_a_locked_historys_prefix_is_encrypted_also_for_an_unsaved_chat(home, dummy):
    with App(print, key=Key()) as app:
        make_project(app, facts=FILLER * 10)
        talk = Talk(app, dummy(), "P", unsaved_service(app))
        talk.send("say otter")
        talk.save_caches()
        files = list(cache_folders.root().glob("*/*"))
        assert "project" in cache_files()
        assert not any(b'"tokens"' in file.read_bytes() for file in files)
