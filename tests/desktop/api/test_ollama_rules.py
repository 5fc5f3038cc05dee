"""Ollama's dialect on the dummy engine: its fields, streams, second port and downloads."""

import json
import math
import socket

import ollama
import pytest
from hypothesis import given
from hypothesis import strategies as st

from desktop.api import exchange, server
from desktop.api.dialects.ollama import ndjson
from desktop.api.dialects.ollama.chat import OllamaChatRequest
from desktop.api.dialects.ollama.fields import duration_s
from desktop.api.dialects.ollama.generate import OllamaGenerateRequest, packed, unpacked
from desktop.inference.chat_runner import ChatRunner
from desktop.models import catalogue
from tests.support.api import Clients, said, serving_here
from tests.support.cli import wait_until
from tests.support.data import HYBRID_GGUF

PAGE = "http://localhost:3000"


@pytest.fixture
def api(app, dummy):
    with serving_here(app, dummy(), origins=(PAGE,)) as clients:
        yield clients


def chat(api, messages, **fields):
    body = {"messages": messages, "stream": False, "options": {"temperature": 0}} | fields
    return api.http.post("/api/chat", json=body)


def answer(api, messages, **fields):
    return chat(api, messages, **fields).raise_for_status().json()["message"]["content"]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *[(90, 90), (0.5, 0.5), ("1h30m", 5400), ("1.5s", 1.5), ("250ms", 0.25), ("60", 60)],
        *[(0, 0), ("0", 0), ("0m", 0), (None, None), ("", None)],
        *[(-1, math.inf), ("-1", math.inf), ("-5m", math.inf), (10**400, math.inf)],
    ],
    ids=lambda value: repr(value)[:8],
)
def test_durations(value, seconds):
    assert duration_s(value) == seconds


@pytest.mark.parametrize("value", ["soon", "5d", "m", "-", "5 m", "1.2.3s", "9" * 99, True, []])
def test_what_is_no_duration(value):
    with pytest.raises(ValueError, match="10m"):
        duration_s(value)


@given(st.lists(st.tuples(st.sampled_from(["system", "user", "assistant"]), st.text())))
def test_a_context_holds_its_turns_in_small_numbers(turns):
    assert unpacked(context := packed(turns)) == turns
    assert 0 <= min(context) <= max(context) < 2**24


def test_a_system_prompt_replaces_the_one_in_the_context():
    context = packed([("system", "Old."), ("user", "Hi"), ("assistant", "Hello")])
    request = OllamaGenerateRequest(prompt="Go", system="New.", context=context).to_request()
    assert [each.text for each in request.messages] == ["New.", "Hi", "Hello", "Go"]


def test_a_schema_as_ollamas_clients_write_it_becomes_json_schema():
    properties = {"n": {"type": "string, integer"}, "any": {"type": "", "default": None}}
    parameters = {"type": "object", "required": None, "properties": properties}
    tools = [{"function": {"name": "f", "parameters": parameters}}]
    (tool,) = OllamaChatRequest(messages=said("hi"), tools=tools).to_request().tool_config.tools
    tidy = {"n": {"type": ["integer", "string"]}, "any": {"default": None}}
    assert tool.parameters == {"type": "object", "properties": tidy}


def test_what_cannot_be_honoured_is_refused_by_name(api):
    for route, fields, name in (
        ("chat", {"options": {"mirostat": 2}}, "mirostat"),
        ("chat", {"options": {"typical_p": 0.5}}, "typical_p"),
        ("chat", {"options": {"repeat_last_n": 9, "repeat_penalty": 1.2}}, "repeat_last_n"),
        ("chat", {"options": {"temperature": "hot"}}, "options.temperature"),
        ("chat", {"keep_alive": "soon"}, "keep_alive"),
        ("chat", {"format": "xml"}, "format"),
        ("chat", {"think": "much"}, "think"),
        ("chat", {"_debug_render_only": True}, "_debug_render_only"),
        ("generate", {"template": "Q: {{ .Prompt }}"}, "template"),
        ("generate", {"raw": True, "system": "Be brief."}, "system"),
        ("generate", {"context": [1, 2, 3]}, "context"),
        ("generate", {"images": ["bm8="]}, "picture"),
    ):
        refused = api.http.post(
            f"/api/{route}", json={"messages": said("hi"), "prompt": "hi"} | fields
        )
        assert (refused.status_code, name in refused.json()["error"]) == (400, True), refused.text


def test_any_history_gets_an_answer_and_a_last_reply_is_carried_on(api):
    call = {"function": {"name": "add", "arguments": '{"a": 1'}}
    broken = [
        {"role": "tool", "content": "lost", "tool_name": "add"},
        {"role": "Assistant", "content": None, "tool_calls": [call]},
        {"role": "control", "content": "thinking"},
    ]
    assert answer(api, [*broken, *said("say otter")]) == "otter"
    assert answer(api, [*said("say otter"), {"role": "assistant", "content": "ot"}]) == "ter"
    cut = rb'{"stream": false, "messages": [{"role": "user", "content": "say \ud83d"}]}'
    assert api.http.post("/api/chat", content=cut).json()["message"]["content"] == "\ufffd"


def test_old_turns_are_left_out_unless_that_is_forbidden(api):
    turns = [*said("x" * 1500), {"role": "assistant", "content": "Noted."}] * 3
    assert answer(api, [*turns, *said("say otter")]) == "otter"
    assert "too long" in chat(api, [*turns, *said("say otter")], truncate=False).json()["error"]
    context = packed([(turn["role"], turn["content"]) for turn in turns])
    body = {"prompt": "say otter", "context": context, "stream": False}
    kept = unpacked(api.http.post("/api/generate", json=body).json()["context"])
    assert (len(kept) < 8, kept[-2:]) == (True, [("user", "say otter"), ("assistant", "otter")])


def test_a_readable_call_goes_on_and_an_unreadable_one_is_text(app, dummy):
    def written(arguments):
        return f'<tool_call>\n{{"name": "add", "arguments": {arguments}}}\n</tool_call>'

    parameters = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
    tools = [{"type": "function", "function": {"name": "add", "parameters": parameters}}]
    script = {"twice?": written('{"a": 1}') + written('{"b": 2}'), "broken?": written("?!")}
    with serving_here(app, dummy(script=script)) as api:
        lines = chat(api, said("twice?"), tools=tools, stream=True).iter_lines()
        calls = [c for line in lines for c in json.loads(line)["message"].get("tool_calls", ())]
        assert [call["function"] for call in calls] == [
            {"index": 0, "name": "add", "arguments": {"a": 1}},
            {"index": 1, "name": "add", "arguments": {"b": 2}},
        ]
        broken = chat(api, said("broken?"), tools=tools).json()
        assert broken["message"]["content"] == broken["malformed_tool_calls"][0]["text"]


def test_a_stream_fills_silences_stops_with_its_client_and_ends_in_an_error_line(
    app, dummy, monkeypatch
):
    monkeypatch.setattr(ndjson, "KEEP_ALIVE_S", 0.01)
    body = {"prompt": "otter " * 600}
    with serving_here(app, dummy(prefill_s=0.01)) as api:
        with api.http.stream("POST", "/api/generate", json=body) as stream:
            assert stream.headers["content-type"] == "application/x-ndjson"
            idle = json.loads(next(stream.iter_lines()))
            assert (idle["response"], idle["done"]) == ("", False)
        wait_until(lambda: api.access_log and not api.server._state.pending)
        assert api.access_log[0].status == exchange.CLIENT_CLOSED
        with api.http.stream("POST", "/api/generate", json=body) as stream:
            api.server.close()
            *_, last = stream.iter_lines()
        assert json.loads(last) == {"error": "Homespun's API was switched off."}


def test_keep_alive_can_lengthen_but_never_end_the_stay_of_the_windows_model(app, api):
    assert answer(api, said("say otter"), keep_alive=0) == "otter"
    assert chat(api, [], keep_alive=0).json()["done_reason"] == "unload"
    app.pool.sweep()
    assert app.pool.loaded(ChatRunner) == [api.runner]
    chat(api, [], keep_alive="2h")
    assert 7000 < app.pool.occupants()[0].unloads_in_s <= 7200


@pytest.mark.slow
def test_the_second_port_has_the_same_checks_and_may_be_taken(app, dummy, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as held:
        monkeypatch.setattr(server, "OLLAMA_PORT", port := held.getsockname()[1])
        with serving_here(app, dummy(), as_ollama=True) as api:
            assert "Ollama is probably running" in api.server.ollama_failure.message
            assert (api.server.ollama_address, api.ask("say otter")) == (None, "otter")
    with (
        serving_here(app, dummy(), as_ollama=True, key="sesame") as api,
        Clients(f"http://127.0.0.1:{port}") as second,
    ):
        assert second.address == api.server.ollama_address
        key = {"Authorization": "Bearer sesame"}
        for route in ("/", "/api/tags", "/api/ps", "/api/chat", "/api/pull", "/api/embed"):
            for headers, status in (
                ({}, 401),
                (key | {"Host": "rebound.example"}, 403),
                (key | {"Origin": PAGE}, 403),
            ):
                refused = second.http.post(route, json={}, headers=headers)
                assert (refused.status_code, type(refused.json()["error"])) == (status, str)
        assert (
            second.http.get("/api/tags", headers=key).json()["models"][0]["name"] == "dummy:latest"
        )


@pytest.mark.slow
def test_a_pulled_model_answers_to_the_name_that_it_was_pulled_by(api, hub):
    starter = catalogue.named("qwen3.5-2b")
    hub.repositories["org/tiny-GGUF"] = {"tiny-F16.gguf": HYBRID_GGUF.read_bytes()}
    hub.repositories[starter.repository] = {"q-Q4_K_M.gguf": HYBRID_GGUF.read_bytes()}
    with ollama.Client(api.address, trust_env=False) as client:
        first, *steps, last = client.pull("hf.co/org/tiny-GGUF:F16", stream=True)
        assert (first.status, last.status) == ("pulling manifest", "success")
        assert {each.total for each in steps if each.digest} == {HYBRID_GGUF.stat().st_size}
        assert client.pull("qwen3.5:2b").status == "success"
        names = {"dummy:latest", "org/tiny-GGUF:F16", f"{starter.repository}:Q4_K_M"}
        assert {each.model for each in client.list().models} == names
        hub.requests.clear()
        for name in ("hf.co/org/tiny-GGUF:F16", "huggingface.co/org/tiny-GGUF", "qwen3.5:2b"):
            assert client.pull(name).status == "success"
            assert client.show(name).details.family == "qwen35"
        assert hub.requests == []
        with pytest.raises(ollama.ResponseError, match="org/absent"):
            list(client.pull("hf.co/org/absent", stream=True))


def test_only_a_hub_name_from_a_program_is_pulled(api, hub, registry):
    hub.repositories["org/tiny"] = {"tiny-F16.gguf": HYBRID_GGUF.read_bytes()}
    for name in (
        *("llama3.2", "qwen3.5", "org/tiny", str(HYBRID_GGUF), f"{hub.address}/org/tiny"),
        *("hf.co/org/../org/tiny", "hf.co/org/tiny:../x", "hf.co.example/org/tiny"),
    ):
        refused = api.http.post("/api/pull", json={"model": name})
        assert (refused.status_code, "hf.co/ORG" in refused.json()["error"]) == (404, True)
    body = {"model": "hf.co/org/tiny"}
    assert api.http.post("/api/pull", json=body, headers={"Origin": PAGE}).status_code == 403
    for route in ("chat", "generate", "embed", "embeddings", "show"):
        assert api.http.post(f"/api/{route}", json=body).status_code == 404
    assert (hub.requests, registry.models()) == ([], [])


def test_a_pull_stops_when_its_client_leaves(api, hub, registry):
    hub.repositories["org/tiny"] = {"tiny-F16.gguf": HYBRID_GGUF.read_bytes()}
    hub.stall_at = HYBRID_GGUF.stat().st_size - 1000
    with api.http.stream("POST", "/api/pull", json={"name": "hf.co/org/tiny"}):
        assert hub.stalled.wait(30)
    wait_until(lambda: api.access_log and not api.server._state.pending)
    assert (api.access_log[0].status, registry.models()) == (exchange.CLIENT_CLOSED, [])
