"""Several commands that add to one chat."""

import contextlib
import json
import os
import signal
import sys

import pytest

from backends.protocol.messages import Message
from desktop.store.records import ReplyDetails
from tests.support.cli import start, wait_until
from tests.support.rig import chat as turns

pytestmark = pytest.mark.slow
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a pty")
ENDLESS = "say " + "x" * 1500


def texts(app):
    """Those of the only chat's branch."""
    (chat,) = app.chats.recent()
    return [saved.message.text for saved in app.chats.branch(chat)]


@pytest.fixture
def run():
    with contextlib.ExitStack() as stack:

        def started(*arguments, **options):
            process = stack.enter_context(start("run", *arguments, "--chat", "Secret", **options))
            stack.callback(process.kill)
            return process

        yield started


def test_six_at_once_take_turns_in_one_chat_and_a_refused_one_changes_nothing(
    app, home, dummy, run
):
    model, words = dummy(step_s=0.02), [letter * 8 for letter in "abcdef"]
    runs = [run(model, f"say {word}", "--json") for word in words]
    refused = run(model, "x" * 5000, "--system", "other")
    results = [json.loads(each.communicate()[0]) for each in runs]
    assert (refused.wait(), {each.returncode for each in runs}) == (1, {0})
    said, (chat,) = texts(app), app.chats.recent()
    assert sorted(zip(said[::2], said[1::2], strict=True)) == [(f"say {w}", w) for w in words]
    assert (len(app.chats.tree(chat.id).parents), chat.system_prompt) == (12, "")
    for word, result in zip(words, results, strict=True):
        prompt = bytes(token for token in result["prompt_tokens"] if token < 256).decode()
        assert all(f"assistant\n{each}\n" in prompt for each in said[1 : said.index(word) : 2])
    locks = list((home / "locks").iterdir())
    assert locks and not any(each.stat().st_size or "Secret" in each.name for each in locks)


@posix_only
def test_a_wait_is_told_and_ends_with_ctrl_c_or_the_others_death(app, dummy, run):
    first = run(dummy("slow", step_s=0.05), ENDLESS)
    first.stdout.read(1)
    impatient, patient = run(dummy(), "say no"), run(dummy(), "say yes")
    for each in (impatient, patient):
        assert any(b"Waiting for another reply" in line for line in each.stderr)
    impatient.send_signal(signal.SIGINT)
    assert impatient.wait() == 130
    first.kill()
    assert patient.communicate()[0] == b"yes\n"
    assert texts(app)[::2] == [ENDLESS, "say yes"]


@posix_only
def test_an_open_terminal_follows_its_chat_and_says_what_changed(app, dummy, run):
    import pty

    def enter(line):
        os.write(ours, f"{line}\n".encode())

    def told():
        return next(line for line in terminal.stderr if b"elsewhere" in line).decode()

    def add_elsewhere(*said):
        chat = app.chats.get(chat_id)
        app.chats.add(chat_id, chat.leaf_id, *turns(*said), details=ReplyDetails())

    def until_answered(text):
        """The next prompt is shown once the turn is over."""
        shown = b""
        while not (text.encode() in shown and shown.endswith(b">>> ")):
            shown += terminal.stdout.read1()

    ours, theirs = pty.openpty()
    terminal = run(dummy(), stdin=theirs)
    enter("say one")
    until_answered("one")
    chat_id = wait_until(app.chats.recent)[0].id
    add_elsewhere("say two", "two")
    app.chats.rename(chat_id, "Renamed")
    enter("say three")
    until_answered("three")
    assert texts(app)[1::2] == ["one", "two", "three"]
    assert "gained 2 messages" in told()

    add_elsewhere("say four", "not four")
    enter("/regenerate")
    assert "nothing was done" in told() and texts(app)[-1] == "not four"
    enter("/regenerate")
    until_answered("four")

    last = app.chats.branch(app.chats.get(chat_id))[-1]
    app.chats.add(chat_id, last.parent_id, Message.of("assistant", "edited"))
    enter("say five")
    until_answered("five")
    assert "another branch" in told() and texts(app)[-3:] == ["edited", "say five", "five"]
