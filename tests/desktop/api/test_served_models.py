"""Model names, the context that a request gets, and models that programs alternate between."""

import contextlib
import threading

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from desktop.api import exchange
from desktop.api.access_log import client_name
from desktop.api.model_names import matching, ollama_name
from desktop.api.served_models import ServedModels
from desktop.api.settings import FALLBACK_MODEL
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.eviction import Resident, choose_staying
from desktop.inference.room import Room
from desktop.models.model import Model
from tests.support.api import said, serving, serving_here
from tests.support.cli import wait_until
from tests.support.data import HYBRID_GGUF
from tests.support.pool import lease, model_at

NEVER = CancelToken()
QWEN = "unsloth/Qwen3.5-4B-GGUF"
MODELS = [
    Model(f"{QWEN}:Q8_0", "a", "llama.cpp", repository=QWEN, quantisation="Q8_0"),
    Model(f"{QWEN}:Q4_K_M", "b", "llama.cpp", repository=QWEN, quantisation="Q4_K_M"),
    Model("ollama/llama3.2:latest", "c", "llama.cpp"),
    Model("ollama/someone/coder:7b", "d", "llama.cpp"),
    Model("/models/tiny.gguf", "e", "llama.cpp"),
    Model("/models/one/twin.gguf", "f", "llama.cpp"),
    Model("/models/two/twin.gguf", "g", "llama.cpp"),
]


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        *[(f"hf.co/{QWEN}:q8_0", "a"), ("qwen3.5:4b", "b"), (QWEN, "ab"), ("qwen3.5", "")],
        *[("llama3.2", "c"), ("Llama3.2:latest", "c"), ("llama3.2:1b", ""), ("coder", "")],
        *[("someone/coder:7b", "d"), ("tiny:latest", "e"), ("twin", "fg"), ("qwen3.5:9b", "")],
    ],
)
def test_names(name, paths):
    assert "".join(each.path for each in matching(name, MODELS)) == paths


def test_a_name_in_ollamas_list_leads_back_to_its_model():
    names = [ollama_name(each, MODELS) for each in MODELS]
    assert names[2:5] == ["llama3.2:latest", "someone/coder:7b", "tiny:latest"]
    assert [matching(name, MODELS) for name in names] == [[each] for each in MODELS]


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("claude-cli/2.1.0 (external, cli)", "Claude Code"),
        ("codex_exec/0.1.0 (Linux; x86_64)", "Codex"),
        ("AsyncOpenAI/Python 2.1.0", "OpenAI Python"),
        ("ollama-python/0.6.3 (x86_64 linux) Python/3.11", "ollama-python"),
        ("curl/8.5.0", "curl"),
        ("<b>\x1b[2J", ""),
        ("x" * 999, "x" * 32),
    ],
    ids=lambda text: text[:12],
)
def test_a_programs_name(agent, name):
    assert client_name(agent) == name


def test_a_chosen_model_answers_to_unknown_names_on_every_route_that_generates(app, dummy):
    body = {"model": "claude-sonnet-4-5", "messages": said("say otter"), "stream": False}
    body |= {"input": "say otter", "prompt": "say otter", "max_tokens": 9}
    routes = ["/v1/messages", "/v1/chat/completions", "/v1/responses", "/v1/completions"]
    routes += ["/v1/messages/count_tokens", "/api/chat", "/api/generate", "/api/show"]
    with serving_here(app, dummy()) as api:
        assert {api.http.post(route, json=body).status_code for route in routes} == {404}
        assert "--fallback-model" in api.http.post(routes[0], json=body).text
        app.settings.set(FALLBACK_MODEL, "default")
        assert {api.http.post(route, json=body).status_code for route in routes} == {200}
        assert api.http.post(routes[0], json=body).json()["model"] == "dummy"
        assert api.http.post("/v1/embeddings", json=body).status_code == 404
        app.settings.set(FALLBACK_MODEL, "removed")
        assert "“removed” was not found" in api.chat("hi", model="other").json()["error"]["message"]


@pytest.mark.slow
def test_serve_takes_a_reranker_and_a_fallback(registry, reranker_gguf):
    registry.link(HYBRID_GGUF)
    with serving("--model", reranker_gguf, "--fallback-model", "tiny-hybrid-F16") as api:
        assert [each.kind for each in api.openai.models.list()] == ["chat", "reranking"]
        shown = api.http.post("/api/show", json={"model": "gpt-5"}).json()
        assert shown["details"]["family"] == "qwen35"


def test_the_listed_context_is_the_one_that_a_load_then_gives(app, dummy):
    model = model_at(dummy(context=100_000))
    for options, context in ((LoadOptions(device="cpu"), 32768), (LoadOptions(context=600), 600)):
        served = app.served_models(dict, lambda _, options=options: options)
        assert served.context_length(model) == context
        with served.acquire(model, NEVER) as runner:
            assert runner.info.context == context
    damaged = dummy("damaged").with_suffix(".gguf")
    served = app.served_models(dict, lambda _: LoadOptions())
    assert served.context_length(model_at(damaged)) is None


@pytest.mark.slow
def test_num_ctx_enlarges_a_context_once_and_everyone_shares_it(app, dummy):
    def runner_for(context):
        body = {"prompt": "say otter", "options": {"num_ctx": context}, "stream": False}
        assert api.http.post("/api/generate", json=body).json()["response"] == "otter"
        (runner,) = app.pool.loaded(ChatRunner)
        return runner

    with serving_here(app, dummy(context=50_000)) as api:
        assert runner_for(2048) is runner_for(32768) is api.runner
        larger = runner_for(1_000_000)
        assert larger.info.context == 50_000
        assert runner_for(None) is runner_for(40_000) is runner_for(1_000_000) is larger
        api.http.post("/api/generate", json={"keep_alive": 0})
        with lease(app.pool, larger.model) as windows:
            assert windows.runner is larger
        (entry,) = api.http.get("/v1/models").json()["data"]
        keys = ("context_length", "max_input_tokens", "max_model_len")
        assert [entry[key] for key in keys] == [50_000] * 3


def test_a_context_that_cannot_fit_is_refused_and_the_model_stays(app, dummy, monkeypatch):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "2GB")
    with serving_here(app, dummy(context=2**24)) as api:
        refused = api.http.post("/api/chat", json={"options": {"num_ctx": 2**24}})
        assert (refused.status_code, "tokens or fewer" in refused.text) == (503, True)
        assert app.pool.loaded(ChatRunner) == [api.runner]


def test_the_pool_knows_its_programs(app, dummy):
    with serving_here(app, dummy(reply="word " * 700, step_s=0.02)) as api:
        api.chat("hi", {"User-Agent": "claude-cli/2.1.0"}, max_tokens=1)
        body = {"prompt": "hi"}
        with api.http.stream("POST", "/api/generate", json=body, headers={"User-Agent": "Zed/1"}):
            wait_until(lambda: app.pool.occupants()[0].active_clients == ("Zed",))
            assert app.pool.occupants()[0].clients == ("Zed", "Claude Code")
        wait_until(lambda: len(api.access_log) == 2)
        assert [entry.client for entry in api.access_log] == ["Claude Code", "Zed"]


@pytest.mark.parametrize(
    ("size", "last_used", "has_returned", "stays"),
    [(1, 10, False, True), (9, 10, False, False), (9, 10, True, True), (1, 0, True, False)],
    ids=["a small one gives way", "a peer does not", "unless it came back", "or after a while"],
)
def test_models_in_use_by_turns_share_the_memory(size, last_used, has_returned, stays):
    def runner(name, size):
        return ChatRunner(Model(name, name, "dummy", size), LoadOptions(), None)

    old = Resident(runner("old", 10), Priority.IDLE, last_used)
    for room, may_stay in ((Room.REDUCED, stays), (Room.NONE, False)):
        staying = choose_staying(runner("new", size), lambda _, r=room: r, [old], 5, has_returned)
        assert staying == [old.runner] * may_stay


@pytest.mark.slow
def test_two_models_that_only_just_fit_stop_evicting_each_other(app, dummy, monkeypatch):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "578MB")
    served = app.served_models(dict, lambda _: LoadOptions(device="cpu"))
    models = [model_at(dummy(name, context=32768, weight_bytes=10**8)) for name in "ab"]
    runners = []
    for model in models * 3:
        with served.acquire(model, NEVER) as runner:
            runners.append(runner)
    assert len(set(runners)) == 3
    assert [each.info.context for each in runners[-2:]] == [16384, 32768]


def test_a_stream_begins_while_it_waits_long_for_its_model(app, dummy, monkeypatch):
    monkeypatch.setattr(exchange, "SILENCE_S", 0)
    is_ready, find = threading.Event(), ServedModels.find
    monkeypatch.setattr(ServedModels, "find", lambda *given: is_ready.wait(60) and find(*given))
    endings = {"/v1/messages": "message_stop", "/v1/responses": "response.completed"}
    endings |= {"/v1/chat/completions": "[DONE]", "/api/chat": '"done":true'}

    def body(text):
        return {"messages": said(text), "input": text, "stream": True}

    with serving_here(app, dummy()) as api, contextlib.ExitStack() as stack:
        streams = {
            route: stack.enter_context(api.http.stream("POST", route, json=body("say otter")))
            for route in endings
        }
        is_ready.set()
        for route, ending in endings.items():
            assert ending in streams[route].read().decode()
            late = api.http.post(route, json=body("otter " * 5000))
            assert (late.status_code, "too long" in late.text) == (200, True)
