"""Ollama's official client against one `homespun serve`, with real models of every kind."""

import json
import os
import subprocess

import numpy as np
import ollama
import psutil
import pytest

from tests.support.api import said, serving
from tests.support.cli import wait_until
from tests.support.data import HYBRID_GGUF, PROJECTOR, WINDOW_GGUF
from tests.support.files import picture
from tests.support.other_apps import ollama_model

GREEDY = {"temperature": 0}
streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
pytestmark = pytest.mark.slow


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture(scope="module")
def api(tmp_path_factory, minilm_gguf, reranker_gguf):
    home = tmp_path_factory.mktemp("home")
    for name, path, layers in (
        ("hybrid/latest", HYBRID_GGUF, {"projector": PROJECTOR.read_bytes()}),
        ("window/1b", WINDOW_GGUF, {"params": '{"num_ctx": 256, "stop": ["\\n\\n"]}'}),
        ("minilm/latest", minilm_gguf, {}),
        ("marco/latest", reranker_gguf, {}),
    ):
        ollama_model(home / "o", f"registry.ollama.ai/library/{name}", path.read_bytes(), **layers)
    folders = {"HOMESPUN_HOME": home, "HOME": home, "HF_HOME": home, "OLLAMA_MODELS": home / "o"}
    environment = os.environ | {name: str(folder) for name, folder in folders.items()}
    with serving("--threads", 1, env=environment, stderr=subprocess.DEVNULL) as clients:
        clients.ollama = clients.enter_context(ollama.Client(clients.address, trust_env=False))
        yield clients


def chat(api, streamed, messages, model="hybrid", options=GREEDY, **fields):
    """The last response, with the whole message."""
    given = api.ollama.chat(model, messages, stream=streamed, options=options, **fields)
    *earlier, last = parts = list(given) if streamed else [given]
    assert [each.done for each in parts] == [False] * len(earlier) + [True]
    assert {each.model for each in parts} == {model}
    last.logprobs = [entry for each in parts for entry in each.logprobs or ()]
    last.message = ollama.Message(
        role=last.message.role,
        content="".join(each.message.content for each in parts),
        thinking="".join(each.message.thinking or "" for each in parts),
        tool_calls=[call for each in parts for call in each.message.tool_calls or ()],
    )
    return last


def loaded(api):
    return {each.model: each for each in api.ollama.ps().models}


def test_models_are_listed_and_described_without_loading(api):
    listed = {each.model: each for each in api.ollama.list().models}
    assert set(listed) == {"hybrid:latest", "window:1b", "minilm:latest"}
    assert len({each.digest for each in listed.values()}) == 3
    assert (listed["window:1b"].details.family, listed["window:1b"].size) == (
        "gemma3",
        WINDOW_GGUF.stat().st_size,
    )
    assert api.ollama.show("hybrid").capabilities == ["completion", "tools", "vision", "thinking"]
    assert api.ollama.show("minilm").capabilities == ["embedding"]
    window = api.ollama.show("window:1b")
    assert window.capabilities == ["completion", "tools"]
    assert window.parameters.split() == ["num_ctx", "256", "stop", '"\\n\\n"']
    assert window.modelinfo["gemma3.context_length"] == 256
    entries = {each.id: (each.kind, each.context_length) for each in api.openai.models.list()}
    assert entries["ollama/window:1b"] == ("chat", 256)
    assert entries["ollama/marco:latest"] == ("reranking", 512)
    assert api.http.head("/").status_code == 200
    assert api.http.get("/").text == "Ollama is running"


@streamed_or_not
def test_a_tool_loop_and_a_second_turn(api, streamed):
    messages = said("add 17 and 25")
    calling = chat(api, streamed, messages, tools=[add])
    (call,) = calling.message.tool_calls
    assert (call.function.name, calling.done_reason) == ("add", "stop")
    result = {"role": "tool", "tool_name": "add", "content": str(add(**call.function.arguments))}
    answer = chat(api, streamed, messages := [*messages, calling.message, result], tools=[add])
    assert answer.message.content == "It is 42."
    second = chat(api, streamed, [*messages, answer.message, *said("say otter")], tools=[add])
    assert second.message.content == "otter"


@streamed_or_not
def test_thinking_options_and_figures(api, streamed):
    whole = chat(api, streamed, said("say Grüße 🦦"), "HYBRID:latest", think="low")
    assert (whole.message.thinking, whole.message.content) == ("Let me see.", "Grüße 🦦")
    assert whole.total_duration > whole.load_duration + whole.prompt_eval_duration
    assert min(whole.prompt_eval_count, whole.eval_count, whole.eval_duration) > 1

    def direct(**options):
        fields = {"think": False, "logprobs": True, "top_logprobs": 2}
        return chat(api, streamed, said("say otter lamp"), options=GREEDY | options, **fields)

    stopped = direct(stop=[" la"], seed=-1, num_predict=-2, num_gpu=0, mirostat=0, numa=False)
    assert (stopped.message.thinking, stopped.message.content) == ("", "otter")
    assert "".join(each.token for each in stopped.logprobs) == "otter"
    assert {len(each.top_logprobs) for each in stopped.logprobs} == {2}
    cut = direct(num_predict=1)
    assert (cut.done_reason, cut.eval_count) == ("length", 1)
    wild = {"temperature": 5, "top_p": 1, "min_p": 0, "num_predict": 6}
    texts = [direct(**wild, seed=seed).message.content for seed in (7, 7, 8)]
    assert texts[0] == texts[1] != texts[2]


def test_formats_and_images(api):
    schema = {"properties": {"on": {"type": "boolean"}}, "required": ["on"], "type": "object"}
    schema["additionalProperties"] = False
    reply = chat(api, False, said("say otter"), format=schema)
    assert json.loads(reply.message.content)["on"] in (True, False)
    options = GREEDY | {"num_predict": 3}
    begun = chat(api, False, said("say otter"), options=options, format="json", think=False)
    assert begun.message.content.startswith("{")
    asked = [{"role": "user", "content": "colour?", "images": [picture("blue")]}]
    assert chat(api, False, asked).message.content == "It is blue."
    told = api.ollama.generate("hybrid", "colour?", images=[picture("red")], options=GREEDY)
    assert told.response == "It is red."


def test_generate_remembers_through_its_context_and_raw_has_no_template(api):
    first = api.ollama.generate("hybrid", "the code is 263", options=GREEDY)
    assert (first.response, first.thinking) == ("Noted.", "Let me see.")
    stream = api.ollama.generate(
        "hybrid", "code?", context=first.context, stream=True, options=GREEDY
    )
    assert "".join(each.response for each in stream) == "It is 263."
    prompt = "<|im_start|>user\nsay otter<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    for fields in ({"raw": True}, {"template": "{{ .Prompt }}"}):
        raw = api.ollama.generate("hybrid", prompt, options=GREEDY, **fields)
        assert (raw.response, raw.context) == ("otter", None)


def test_embeddings(api):
    texts = ["a kitten", "a small cat", "interest rates"]
    rows = np.array(api.ollama.embed("minilm", texts).embeddings)
    assert rows[0] @ rows[1] > 0.6 > 0.3 > rows[0] @ rows[2]
    assert api.ollama.embeddings("minilm", texts[0]).embedding == pytest.approx(rows[0], abs=1e-3)
    (short,) = api.ollama.embed("minilm", texts[0], dimensions=8).embeddings
    assert short == pytest.approx(rows[0, :8] / np.linalg.norm(rows[0, :8]), abs=1e-2)
    assert api.ollama.embed("minilm", "").embeddings == []
    assert api.ollama.embed("minilm", "cat " * 600).prompt_eval_count == 512
    with pytest.raises(ollama.ResponseError, match="longer than the 512 tokens"):
        api.ollama.embed("minilm", "cat " * 600, truncate=False)


def test_rerank(api):
    def rerank(**fields):
        body = {"model": "marco", "query": "What is the capital of France?"} | fields
        return api.http.post("/v1/rerank", json=body)

    documents = ["Otters eat fish."] * 40 + [{"text": "Paris is the capital of France."}]
    body = rerank(documents=documents, top_n=2, return_documents=True).json()
    best, second = body["results"]
    assert (best["index"], best["document"]) == (40, documents[40])
    assert 1 >= best["relevance_score"] > 0.9 > 0.1 > second["relevance_score"] >= 0
    assert (body["model"], body["usage"]["total_tokens"] > 400) == ("ollama/marco:latest", True)
    plain = rerank(documents=["", "Paris."], model=None).json()["results"]
    assert [(each["index"], "document" in each) for each in plain] == [(1, False), (0, False)]
    assert rerank(documents=[]).json()["results"] == []
    for fields, status, reason in (
        ({"documents": ["x"] * 2049}, 400, "2048"),
        ({"documents": [{"title": "x"}]}, 400, "documents.0"),
        ({"documents": ["x"], "rank_fields": ["title"]}, 400, "rank_fields"),
        ({"documents": ["x"], "model": "minilm"}, 404, "use ollama/marco:latest"),
    ):
        refused = rerank(**fields)
        assert (refused.status_code, reason in refused.text) == (status, True), refused.text


def test_four_kinds_of_model_stay_loaded_side_by_side(api):
    def use_each():
        assert api.ask("say otter", model="hybrid") == "otter"
        api.ollama.generate("window:1b", "say", raw=True, options={"num_predict": 1})
        api.openai.embeddings.create(model="minilm", input="otter", encoding_format="float")
        body = {"model": "marco", "query": "otter", "documents": ["otter"]}
        api.http.post("/v1/rerank", json=body).raise_for_status()
        return {each.pid for each in psutil.Process(api.process.pid).children()}

    assert use_each() == use_each()
    assert set(loaded(api)) == {"hybrid:latest", "window:1b", "minilm:latest", "marco:latest"}
    for engine in psutil.Process(api.process.pid).children():
        engine.kill()
    assert len(api.ollama.embed("minilm", "otter").embeddings) == 1


def test_an_empty_prompt_loads_and_unloads(api):
    assert api.ollama.generate("window:1b", keep_alive=-1).done_reason == "load"
    running = loaded(api)["window:1b"]
    assert (running.context_length, running.expires_at.year > 2200) == (256, True)
    assert api.ollama.chat("window:1b", keep_alive="0s").done_reason == "unload"
    assert "window:1b" not in loaded(api)
    api.ollama.embed("minilm", ["otter"] * 40, keep_alive=0)
    wait_until(lambda: "minilm:latest" not in loaded(api))


def test_errors_reach_the_client(api):
    for ask, status, reason in (
        (lambda: chat(api, True, said("hi"), "llama3"), 404, "not found"),
        (lambda: api.ollama.show("llama3"), 404, "not found"),
        (lambda: chat(api, False, said("hi"), "minilm"), 400, "cannot chat"),
        (lambda: api.ollama.generate("hybrid", "a", suffix="b"), 400, "fill in the middle"),
        (lambda: api.ollama.delete("hybrid"), 400, "/api/delete"),
        (lambda: api.ollama.copy("hybrid", "other"), 400, "/api/copy"),
        (lambda: api.ollama.create("other", from_="hybrid"), 400, "/api/create"),
        (lambda: api.ollama.push("hybrid"), 400, "/api/push"),
    ):
        with pytest.raises(ollama.ResponseError, match=reason) as raised:
            ask()
        assert raised.value.status_code == status
