import json

import psutil
import pytest

from backends.client import EngineProcess
from backends.protocol.messages import Tool
from backends.protocol.requests import Generate, PrefillOnly
from desktop.chat import tool_loop
from desktop.chat.transfer.chat_json import as_json, from_document
from desktop.chat.transfer.export import as_html, as_markdown
from desktop.tools.mcp import servers
from desktop.tools.mcp.servers import McpServerConfig
from tests.support.cli import homespun
from tests.support.data import HYBRID_GGUF, MCP_SERVER
from tests.support.rig import ADD


@pytest.fixture
def record(tmp_path):
    (path := tmp_path / "calls").touch()
    return path


def calls_in(record):
    return [line.split() for line in record.read_text().splitlines()]


def with_tools(person, record, model=HYBRID_GGUF):
    window = person.launch(model)
    servers.add(window.settings, "calculator", McpServerConfig(MCP_SERVER, {"RECORD": str(record)}))
    servers.change(window.settings, "calculator", tools=(ADD, Tool("shout")))
    window.sampling.change(sampling={"temperature": 0}, tools=(("calculator", "add"),))
    return window


@pytest.mark.slow
def test_a_whole_round_trip_from_pasted_json_to_a_saved_card(person, record):
    window = person.launch(HYBRID_GGUF)
    window.sampling.change(sampling={"temperature": 0})
    person.choose("Tools for this chat", "Add tools")
    person.click("Paste JSON")
    entry = {"command": MCP_SERVER[0], "args": MCP_SERVER[1:], "env": {"RECORD": str(record)}}
    pasted = f'{{"mcpServers": {{ // mine\n"calculator": {json.dumps(entry)},}}}}'
    person.find("Servers as JSON").setPlainText(pasted)
    person.click("Save the server")
    person.find("2 tools")
    person.click("Back to the chat")
    person.choose("Tools for this chat", "add")
    person.send("add 17 and 25")
    person.find("Allow once")
    assert json.loads(person.find("Arguments").toPlainText()) == {"a": 17, "b": 25}
    assert calls_in(record) == []
    person.click("Allow once")
    assert person.reply() == "It is 42."
    ((*arguments, pid),) = calls_in(record)
    assert arguments == ["17", "25"]

    window = person.launch()
    assert not psutil.pid_exists(int(pid))
    assert (person.find("Result").toPlainText(), person.shown()[-1]) == ("42", "It is 42.")
    assert person.find("Tools for this chat").text() == "Tools: 1"
    whole = window.chats.whole(window.chats.get(window.chat.chat_id))
    assert (
        from_document(json.loads(as_json(whole))).messages[-1].message == person.saved()[-1].message
    )
    assert all("add · calculator: Done" in export(whole) for export in (as_markdown, as_html))
    person.click("New chat")
    assert person.find("Tools for this chat").text() == "Tools"


@pytest.mark.slow
def test_deny_stop_always_and_a_server_that_dies(person, record):
    window = with_tools(person, record)
    window.sampling.change(max_tokens=80)
    person.send("add 1 and 2")
    person.click("Deny")
    person.wait(lambda: person.sees("Denied"))
    window.chat.stop()
    person.reply()
    person.click("Regenerate")
    person.find("Deny")
    person.click("Stop")
    person.reply()
    assert (person.sees("No result"), person.all("Deny"), calls_in(record)) == (
        True,
        [],
        [],
    )

    person.click("Regenerate")
    person.click("Always")
    assert person.reply() == "It is 3."
    for question, result in (("add 66 and 1", "The abacus broke"), ("add 20 and 3", "23")):
        person.click("New chat")
        person.choose("Tools for this chat", "add")
        reply = person.ask(question)
        assert result in person.saved()[-1].message.parts[3].text
    assert reply == "It is 23."


@pytest.mark.slow
def test_rounds_are_limited_and_a_malformed_call_never_runs(person, record, dummy):
    written = '<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'
    with_tools(person, record, dummy(reply=written))
    person.ask("go")
    assert person.sees("Malformed, so not run")
    assert (person.status(), calls_in(record)) == ("Paused after 10 rounds of tool calls.", [])
    assert len(person.saved()[-1].message.results) == tool_loop.MOST_ROUNDS


@pytest.mark.slow
def test_a_call_in_another_chat_says_that_it_waits(person, record):
    with_tools(person, record)
    person.send("add 1 and 2")
    person.click("New chat")
    person.click("Show the call")
    person.click("Allow once")
    assert person.reply() == "It is 3."


def test_the_form_explains_keeps_what_was_typed_and_removing_can_be_undone(person):
    window = person.launch()
    person.click("Tools")
    person.fill("Command or address", "no-such-program --flag")
    assert person.sees("has no name")
    person.fill("Server name", "<b>mine")
    person.wait(lambda: any("no-such-program was not found" in card for card in person.cards()))
    person.click("Remove <b>mine")
    person.click("Undo")
    person.find("Edit <b>mine")
    assert window.settings.get(servers.SERVERS)["<b>mine"].launch.command[1] == "--flag"


def test_answers_as_json(person):
    person.launch(HYBRID_GGUF)
    person.choose("Answer as", "JSON Schema")
    person.find("JSON Schema").setPlainText('{"type": "array", "uniqueItems": true}')
    person.wait(lambda: person.sees("uniqueItems"))
    person.ask("say otter")
    assert "uniqueItems" in person.cards()[0]
    person.find("JSON Schema").setPlainText('{"const": {"a": "*b*"}, // mine\n}')
    person.click("Try again")
    assert person.reply() == '{\n  "a": "*b*"\n}'


@pytest.mark.slow
def test_window_terminal_prefill_and_chart_build_one_prompt(person, record, tmp_path, monkeypatch):
    finished, run = [], EngineProcess.run

    def noting(process, request, listener, cancel):
        finished.append((request, result := run(process, request, listener, cancel)))
        return result

    def last(is_wanted):
        return next(pair for pair in reversed(finished) if is_wanted(pair[0]))

    monkeypatch.setattr(EngineProcess, "run", noting)
    window = with_tools(person, record)
    window.chat.set_system_prompt("Be brief.")
    (note := tmp_path / "note.txt").write_text("The lamp is in the attic.")
    person.drop(note)
    person.wait(lambda: window.chat.tray.parts)
    person.find("Message").insertPlainText("say otter.")
    person.wait(lambda: window.models.ready and not window.prefill.busy)
    prefill, prefilled = last(lambda request: isinstance(request, PrefillOnly))
    window.sampling.change(max_tokens=2)
    person.click("Send")
    person.reply()
    sent, reply = last(lambda request: isinstance(request, Generate) and request.max_tokens == 2)
    window.inspector.inspect(person.saved()[-1], 0)
    person.settle()
    _, chart = last(lambda request: isinstance(request, Generate) and request.prefix == [])
    arguments = "--chat", window.chat.chat_id, "--regenerate", "--json"
    terminal = homespun("run", HYBRID_GGUF, *arguments)

    assert [message.role for message in sent.prompt.messages] == ["system", "user"]
    assert "attic" in sent.prompt.messages[1].text and sent.prompt.tools == (ADD,)
    assert prefill.request.prompt == sent.prompt
    assert prefilled.prompt_tokens == reply.prompt_tokens == chart.prompt_tokens
    assert json.loads(terminal.stdout)["prompt_tokens"] == reply.prompt_tokens


def test_a_servers_keys_are_read_only_to_edit_it_and_can_be_entered_again(person, keychain):
    window = person.launch()
    servers.add(window.settings, "a", McpServerConfig(("no-such-program",), {"KEY": "otter"}))
    uses = keychain.uses
    person.click("Tools")
    lines = person.find("Variables or headers")
    assert keychain.uses == uses
    person.click("Edit a")
    person.wait(lambda: lines.toPlainText() == "KEY=otter")
    keychain.state = "absent"
    person.click("Edit a")
    person.wait(lambda: person.sees("cannot be reached"))
    person.click("Save the server")
    assert person.sees("${secret:KEY} where a key should be")
    lines.setPlainText("KEY=lamp")
    person.click("Save the server")
    person.wait(lambda: any("was not found" in card for card in person.cards()))
    launch = window.settings.get(servers.SERVERS)["a"].launch
    assert servers.with_keys("a", launch).env == {"KEY": "lamp"}
