"""The window's session and replies, on an event loop with no Qt."""

import string
from types import SimpleNamespace

import pytest

from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.chat.session import ModelSession
from desktop.models.download_queue import DownloadQueue
from desktop.models.model import ModelChoice
from desktop.models.settings import ModelSettings
from desktop.store.records import ReplyOptions
from tests.support.loop import Loop
from tests.support.pool import lease, load, model_at

LARGE = {"weight_bytes": 1_500_000_000}


@pytest.fixture
def window(app, monkeypatch):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "2GB")
    loop = Loop()
    session = ModelSession(app.registry, app.pool, DownloadQueue(app.registry, loop), loop)
    replies = GenerationController(app.chat_service, session, loop)

    def send(text):
        question = [Message.of("user", text)]
        turn = app.chat_service.send(app.chats.create(text), question, ReplyOptions())
        replies.add(reply := LiveReply(turn))
        return reply

    yield SimpleNamespace(until=loop.until, session=session, replies=replies, send=send)
    loop.shut_down()
    session.close()


def test_a_message_waits_for_a_model_and_can_be_stopped_meanwhile(app, window, dummy):
    stopped, kept = window.send("say a"), window.send("say b")
    window.replies.stop(stopped.chat_id)
    window.session.select(ModelChoice(str(dummy())))
    window.until(lambda: not window.replies.live)
    first, second = app.chats.messages([stopped.id, kept.id])
    assert (first.details.finish_reason, second.message.text) == ("cancelled", "b")


@pytest.mark.slow
def test_only_a_reply_that_ran_alone_counts_towards_the_models_speed(app, window, dummy):
    window.session.select(
        ModelChoice(str(path := dummy(step_s=0.002, reply=string.ascii_uppercase)))
    )
    speeds = []
    for count in (1, 2):
        replies = [window.send("go") for _ in range(count)]
        window.until(lambda: not window.replies.live)
        speeds.append((app.registry.uses()[str(path)].tokens_per_s, replies[0].done.tokens_per_s))
    assert speeds[0][0] == speeds[0][1] == speeds[1][0]


def test_choosing_a_model_that_does_not_fit_lets_the_running_reply_finish(window, dummy):
    window.session.select(ModelChoice(str(dummy("a", step_s=0.005, **LARGE))))
    running = window.send("say " + "x" * 200)
    window.until(lambda: running.text)
    window.session.select(ModelChoice(str(dummy("b", reply="from b", **LARGE))))
    later = window.send("and you?")
    window.until(lambda: not window.replies.live)
    assert (running.text, later.text) == ("x" * 200, "from b")


def test_a_program_that_keeps_asking_cannot_evict_the_model_before_its_reply(app, window, dummy):
    loads = []
    window.session.became_ready.connect(loads.append)
    with lease(app.pool, model_at(dummy("theirs", **LARGE)), priority=Priority.API) as program:
        window.session.select(ModelChoice(str(dummy("ours", load_s=0.2, **LARGE))))
        window.until(lambda: window.session.model)
        with lease(app.pool, program.model, priority=Priority.API):
            reply = window.send("say otter")
            window.until(lambda: not window.replies.live)
    assert (reply.text, loads) == ("otter", [reply.turn.writer._runner])


def test_an_evicted_model_sleeps_and_is_adopted_when_a_program_loads_it_again(app, window, dummy):
    session = window.session
    session.select(ModelChoice(str(dummy("ours", **LARGE))))
    window.until(lambda: session.ready)
    with lease(app.pool, model_at(dummy("theirs", **LARGE)), priority=Priority.API):
        window.until(lambda: session.asleep)
        session.wake()
        assert not session.busy  # typing alone ends no program's reply
    again = load(app.pool, session.model)
    window.until(lambda: session.ready)
    assert session.runner is again


@pytest.mark.slow
def test_new_settings_wait_for_a_programs_reply_though_both_do_not_fit(app, window, dummy):
    session = window.session
    session.select(ModelChoice(str(dummy(**LARGE))))
    window.until(lambda: session.ready)
    with lease(app.pool, session.model, priority=Priority.API) as program:
        session.change_settings(session.model.name, ModelSettings(LoadOptions(context=512)))
        reply = window.send("say otter")
        window.until(lambda: "waiting for a reply to finish" in reply.held_up_by or reply.done)
        assert program.runner.alive
    window.until(lambda: reply.done)
    assert (reply.text, session.runner.info.context) == ("otter", 512)


def test_settings_that_change_during_a_load_are_used(window, dummy):
    session = window.session
    session.select(ModelChoice(str(dummy(load_s=0.2))))
    window.until(lambda: session.model)
    session.change_settings(session.model.name, ModelSettings(LoadOptions(context=512)))
    window.until(lambda: session.ready)
    assert session.runner.info.context == 512


def test_a_model_that_is_removed_while_it_loads_is_given_up(window, dummy):
    session = window.session
    session.select(ModelChoice(str(dummy(load_s=5))))
    window.until(lambda: session.model)
    assert session.forget(session.model)
    assert (session.busy, session.choice) == (False, None)
