"""Requests about a whole document, through the chat service and an engine."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Progress
from backends.protocol.failure import Cancelled
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from desktop.documents import wording
from desktop.documents.whole import cues, notes
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions
from tests.support.cli import homespun, homespun_json
from tests.support.files import pdf
from tests.support.pool import lease, model_at
from tests.support.searching import NEVER, quiet, stored

FACTS = [f"The key of room {n} is K{n * 37}X." for n in range(1, 41)]
PAGES = [f"{fact} {'Lamps stand in rows. ' * 12}" for fact in FACTS]


@pytest.fixture
def prompts(monkeypatch):
    """What the engine is asked, each as one text."""
    asked, generate = [], ChatRunner.generate

    def record(runner, request, *more):
        asked.append("\n".join(each.text for each in request.prompt.messages))
        return generate(runner, request, *more)

    monkeypatch.setattr(ChatRunner, "generate", record)
    return asked


@pytest.fixture
def ask(app, dummy):
    chat, model = app.chats.create("chat"), model_at(dummy(reply="Noted.", trims=True))

    def ask(text, *parts, way=None, listener=quiet, cancel=NEVER):
        question, options = Message.of("user", text, after=parts), ReplyOptions(long_files=way)
        turn = app.chat_service.send(app.chats.get(chat.id), [question], options)
        with lease(app.pool, model, LoadOptions(context=4096)) as held:
            try:
                app.chat_service.run_turn(turn, held, listener, cancel)
            except Cancelled:
                assert cancel.cancelled
        return app.chats.messages([turn.id])[0].details

    return ask


@pytest.mark.parametrize(
    "question",
    [
        *("Summarize this document", "tl;dr", "Summary please", "What are the key findings?"),
        *("Can you give me a short overview?", "What is this paper about?", "List all deadlines."),
        *("Fasse das Dokument kurz zusammen", "Résume ce rapport", "Resume este documento"),
        *("总结一下这篇文档", "要約してください", "Перескажи этот текст", "لخص هذا المستند"),
    ],
)
def test_requests_about_the_whole_are_known(question):
    assert cues.is_about_all(question)


@pytest.mark.parametrize(
    "question",
    [
        *("How do I resume a download?", "What does the summary table give for May?"),
        *("Summarize page 12", "Summarise what it says about pets", "Make the summary shorter"),
        *("Who signed this document?", "Is my resume too long?", "Summarize your last answer"),
    ],
)
def test_other_questions_are_searched(question):
    assert not cues.is_about_all(question)


def test_a_fact_on_each_of_forty_pages_comes_before_the_model(app, ask, prompts):
    book, events = stored(app.documents, "rooms.pdf", *PAGES), []
    sources = ask("Summarize this document", book, listener=events.append).sources
    *parts, last = prompts
    assert [sum(fact in each for each in parts) for fact in FACTS] == [1] * 40
    assert wording.how_found(sources).startswith(f"Read all of rooms.pdf: {len(parts)} parts.")
    spans = [re.findall(r"\d+", each.place) for each in sources.notes]
    assert [n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)] == [*range(1, 41)]
    assert last.count("<notes") == len(parts) > 3
    steps = [e.done / e.total for e in events if isinstance(e, Progress) and e.stage == "notes"]
    assert steps == sorted(set(steps)) and len(steps) > 2 * len(parts)
    assert {n / len(parts) for n in range(len(parts))} < set(steps)

    follow_up = ask("And which key is for room 17?").sources
    assert (follow_up.passages[0].place, follow_up.coverage) == ("page 17", None)
    assert prompts[-1].count("<notes") == len(parts)


def test_the_persons_choice_goes_over_the_question(app, ask):
    book = stored(app.documents, "rooms.pdf", *PAGES)
    assert not ask("Summarize this document", book, way="search").sources.coverage
    assert ask("Which key is for room 17?", way="read").sources.notes
    short = stored(app.documents, "short.pdf", "One line.")
    assert not ask("Summarize this", short).sources.coverage


def test_stop_says_how_far_it_got_and_asking_again_goes_on_from_there(app, ask, prompts):
    def stop_at_the_third(event):
        if isinstance(event, Progress) and event.note.startswith("part 3 "):
            stop.cancel()

    book, stop = stored(app.documents, "rooms.pdf", *PAGES), CancelToken()
    details = ask("Sum it up", book, listener=stop_at_the_third, cancel=stop)
    assert details.finish_reason == "cancelled"
    assert re.fullmatch(
        r"Read \d\d% of rooms.pdf: 2 of \d+ parts\.", wording.how_found(details.sources)
    )
    prompts.clear()
    coverage = ask("Sum it up").sources.coverage
    assert coverage.characters_read == coverage.characters
    assert len(prompts) == coverage.parts - 2 + 1


def test_unasked_a_vast_file_is_sampled_and_the_answer_says_so(app, ask, prompts, monkeypatch):
    monkeypatch.setattr(notes, "MOST_UNASKED", 4096)
    sources = ask("Summarize it", stored(app.documents, "rooms.pdf", *PAGES)).sources
    assert re.match(r"Read \d\d% of rooms.pdf: 2 of \d+ parts, evenly", wording.how_found(sources))
    assert FACTS[0] in prompts[0] and FACTS[-1] in prompts[1]
    assert re.search(r"\[Notes on \d\d% of the attached text", prompts[-1])


class Wordy:
    """It writes all that it may, and holds each prompt to its context. A token is a byte."""

    name = "wordy"

    def __init__(self, context):
        self.context, self.seen = context, ""

    def count(self, text):
        return len(text.encode())

    def write(self, prompt, most_tokens, listener):
        assert self.count(wording.NOTE_TAKER + prompt) + most_tokens <= self.context
        self.seen += prompt
        return "n" * most_tokens


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    st.lists(st.sampled_from(["a b. " * 300, "東京。" * 400, "x"]), min_size=1, max_size=40),
    st.sampled_from([1024, 2048, 9000]),
)
def test_every_part_fits_and_so_do_the_notes_however_dense_the_text(app, pages, context):
    part, writer = stored(app.documents, "a.pdf", *pages), Wordy(context)
    files = app.documents.files([part], quiet, NEVER)
    taker = notes.NoteTaker("Sum up", writer, {}, quiet, NEVER)
    taken, coverage = taker.read(files, app.documents.blobs, None, quiet)
    assert coverage.parts_read == coverage.parts
    assert all(f"[Page {n + 1}]" in writer.seen for n in range(len(pages)))
    assert writer.count("".join(map(wording.notes, taken))) <= notes.notes_room(context)


@pytest.mark.slow
def test_the_terminal_chooses_and_says_what_was_covered(dummy, tmp_path):
    (book := tmp_path / "rooms.pdf").write_bytes(pdf(*PAGES))
    run = ("run", dummy(trims=True), "--context", 4096, "--chat", "rooms")
    done = homespun(*run, "Which keys are there?", "--attach", book, "--long-files", "read")
    assert "Read all of rooms.pdf" in done.stderr and "rooms.pdf, pages 1–" in done.stderr
    sources = homespun_json(*run, "Summarize it", "--long-files", "search")["sources"]
    assert sources["passages"] and sources["coverage"] is None
