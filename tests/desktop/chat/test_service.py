"""Turns with no window: a real engine, a real database and a real MCP server."""

import json
import os
import sys

import pytest
from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from desktop.chat.request import make_request
from desktop.chat.service import can_continue
from desktop.store.records import ReplyOptions
from desktop.tools.mcp import servers
from desktop.tools.mcp.servers import McpServerConfig
from tests.support.cli import homespun, homespun_json, start
from tests.support.data import HYBRID_GGUF, MCP_SERVER
from tests.support.pool import lease, load, model_at
from tests.support.rig import ADD

GREEDY = ReplyOptions({"temperature": 0})
WITH_ADD = replace(GREEDY, tools=(("calculator", "add"),), max_tokens=80)


class Talk:
    def __init__(self, app, path, options=None):
        self.app, self.service, self.model = app, app.chat_service, model_at(path)
        self.options, self.id = options, app.chats.create("talk").id

    def run(self, turn, **more):
        with lease(self.app.pool, self.model, self.options) as held:
            self.service.run_turn(turn, held, lambda _: None, CancelToken(), **more)
        return self.branch[-1]

    def send(self, text, options=GREEDY, **more):
        chat = self.app.chats.get(self.id)
        return self.run(self.service.send(chat, [Message.of("user", text)], options), **more)

    @property
    def branch(self):
        return self.app.chats.branch(self.app.chats.get(self.id))

    @property
    def texts(self):
        return [each.message.text for each in self.branch]


@pytest.fixture
def calculator(app, tmp_path):
    (record := tmp_path / "calls").touch()
    servers.add(app.settings, "calculator", McpServerConfig(MCP_SERVER, {"RECORD": str(record)}))
    servers.change(app.settings, "calculator", tools=(ADD,))
    return lambda: len(record.read_text().splitlines())


def test_editing_regenerating_and_continuing_lose_nothing(app, dummy):
    talk = Talk(app, dummy())
    talk.send("the code is 12")
    assert talk.send("code?").message.text == "It is 12."
    first = talk.branch[0]
    cut = talk.run(talk.service.edit(talk.id, first, "say otter", replace(GREEDY, max_tokens=3)))
    assert talk.texts == ["say otter", "ott"] and can_continue(cut)
    assert talk.run(talk.service.continue_(talk.id, cut, GREEDY)).id == cut.id
    assert talk.texts == ["say otter", "otter"] and not can_continue(talk.branch[-1])
    again = talk.run(talk.service.regenerate(talk.id, cut, GREEDY))
    assert talk.service.edit(talk.id, again, "stoat", GREEDY) is None
    assert talk.texts == ["say otter", "stoat"] and len(app.chats.tree(talk.id).parents) == 8


def test_a_turn_that_cannot_begin_says_why_in_the_chat(app, dummy):
    talk = Talk(app, dummy(abort_on_load=True))
    with pytest.raises(HomespunError):
        talk.send("say otter")
    assert talk.texts == ["say otter", ""] and talk.branch[-1].details.failure.kind == "crash"


def test_only_a_message_that_would_fail_again_counts_as_refused(app, dummy):
    talk = Talk(app, dummy(), LoadOptions(context=128))
    turn = talk.service.send(app.chats.get(talk.id), [Message.of("user", "x" * 500)], GREEDY)
    with pytest.raises(HomespunError) as raised:
        talk.run(turn)
    assert turn.was_refused(failure := raised.value.failure)
    assert not turn.was_refused(replace(failure, kind="crash"))


@pytest.mark.slow
def test_a_call_runs_only_with_approval_and_is_denied_with_nobody_to_ask(app, calculator):
    def outcomes(**more):
        reply = Talk(app, HYBRID_GGUF).send("add 17 and 25", WITH_ADD, **more).message
        return {result.outcome for result in reply.results.values()}, calculator()

    assert outcomes() == outcomes(approve=lambda *_: "deny") == ({"denied"}, 0)
    assert outcomes(approve=lambda *_: "once") == ({"done"}, 1)
    assert outcomes() == ({"denied"}, 1)
    assert outcomes(approve=lambda *_: "always") == ({"done"}, 2)
    assert outcomes() == ({"done"}, 3)


def test_the_person_beats_the_maker_who_beats_the_default(app):
    runner = load(app.pool, model_at(HYBRID_GGUF, repository="unsloth/Qwen3.5-2B-GGUF"))
    direct = make_request(runner, [], GREEDY)
    thinking = make_request(runner, [], ReplyOptions(think=True)).sampling
    assert direct.prompt.think is False
    assert (direct.sampling.temperature, direct.sampling.presence_penalty) == (0, 2)
    assert (thinking.temperature, thinking.presence_penalty) == (1, 1.5)


@pytest.mark.slow
def test_the_terminal_uses_a_chats_saved_settings_under_its_flags(app, calculator):
    def run(title, *arguments):
        return homespun_json("run", HYBRID_GGUF, *arguments, "--chat", title)

    sampling = {"temperature": 0, "top_p": 0.5}
    app.chats.create("json", options=ReplyOptions(sampling, schema='{"const": 7} // mine'))
    answer = run("json", "say otter", "--top-p", 0.75)
    assert answer["text"] == "7"
    assert (answer["sampling"]["temperature"], answer["sampling"]["top_p"]) == (0, 0.75)
    assert app.chats.require("json").options.sampling == sampling

    app.chats.create("sums", options=WITH_ADD)
    denied = homespun("run", HYBRID_GGUF, "add 17 and 25", "--chat", "sums")
    assert "add · calculator: Denied" in denied.stderr and calculator() == 0
    servers.set_always(app.settings, "calculator", "add", True)
    assert (run("sums", "--regenerate")["text"], calculator()) == ("It is 42.", 1)


@pytest.mark.slow
def test_the_terminal_continues_a_reply_or_says_why_not(app, dummy):
    def run(*arguments, **more):
        return homespun("run", dummy(), *arguments, **more)

    assert "no chat" in run("--chat", "a", "--continue", status=1).stderr
    assert run("say otter", "--chat", "a", "--max-len", 3).stdout == "ott\n"
    assert run("--chat", "a", "--continue").stdout == "otter\n"
    assert "cannot be continued" in run("--chat", "a", "--continue", status=2).stderr
    assert "with --chat" in run("--regenerate", status=2).stderr
    saved = app.chats.branch(app.chats.require("a"))
    assert [each.message.text for each in saved] == ["say otter", "otter"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
def test_a_terminal_is_asked_before_a_call_and_can_regenerate(app, calculator):
    import pty

    chat = app.chats.create("sums", options=WITH_ADD)
    ours, theirs = pty.openpty()
    with start("run", HYBRID_GGUF, "--chat", "sums", stdin=theirs, stderr=theirs) as run:
        for cue, typed in ((b"/bye", "add 17 and 25"), (b"[N]o", "y"), (b"Done", "/regenerate")):
            shown = b""
            while cue not in shown:
                shown += os.read(ours, 1000)
            assert calculator() == (cue == b"Done")
            os.write(ours, typed.encode() + b"\n")
        os.write(ours, b"always\n/bye\n")
        assert run.communicate()[0].count(b"It is 42.") == 2
    assert (calculator(), len(app.chats.tree(chat.id).parents)) == (2, 3)
    assert not app.mcp.needs_approval("calculator", "add")


@pytest.mark.slow
def test_a_refused_turn_changes_nothing(app, dummy, tmp_path):
    run = ("run", dummy(), "--context", 128, "--chat", "a")
    homespun(*run, "say otter", "--system", "Be brief.")
    before = app.chats.whole(app.chats.require("a"))
    earlier = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "ho"}]
    (file := tmp_path / "messages.json").write_text(json.dumps(earlier))
    homespun(*run, "x" * 500, "--system", "Other.", "--messages", file, status=1)
    assert app.chats.whole(app.chats.require("a")) == before
