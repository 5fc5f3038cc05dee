"""The official clients against `homespun serve`, on both real engines."""

import json
import os
import subprocess

import anthropic
import openai
import pytest
from pydantic import BaseModel, Field

from tests.support.api import said, serving
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF
from tests.support.rig import ADD

FUNCTION = {"name": ADD.name, "description": ADD.description, "parameters": ADD.parameters}
CHAT_TOOLS = [{"type": "function", "function": FUNCTION}]
ANTHROPIC_TOOLS = [{"name": ADD.name, "input_schema": ADD.parameters}]
GREEDY = {"model": "default", "extra_body": {"temperature": 0}}
streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
pytestmark = pytest.mark.slow


class Pet(BaseModel):
    is_tame: bool
    legs: int = Field(ge=0, le=8)


@pytest.fixture(scope="module", params=ENGINES)
def api(request, tmp_path_factory):
    model, home = HYBRID if request.param == "mlx" else HYBRID_GGUF, tmp_path_factory.mktemp("home")
    environment = os.environ | {"HOMESPUN_HOME": str(home), "HOME": str(home), "HF_HOME": str(home)}
    options = {"env": environment, "stderr": subprocess.DEVNULL}
    with serving("--model", model, "--engine", request.param, **options) as clients:
        clients.model = str(model)
        yield clients


def chat(api, streamed, messages, **options):
    create, options = api.openai.chat.completions, GREEDY | options | {"messages": messages}
    if not streamed:
        return create.create(**options)
    with create.stream(**options, stream_options={"include_usage": True}) as stream:
        return stream.until_done().current_completion_snapshot


def message(api, streamed, messages, **options):
    options = GREEDY | {"max_tokens": 200, "messages": messages} | options
    if not streamed:
        return api.anthropic.messages.create(**options)
    with api.anthropic.messages.stream(**options) as stream:
        return stream.get_final_message()


def response(api, streamed, given, **options):
    if not streamed:
        return api.openai.responses.create(input=given, **GREEDY | options)
    with api.openai.responses.stream(input=given, **GREEDY | options) as stream:
        events = list(stream)
    text = "".join(each.delta for each in events if each.type == "response.output_text.delta")
    assert text == events[-1].response.output_text
    return events[-1].response


def test_health_and_models(api):
    assert api.http.get("/health").json() == {"status": "ok"}
    assert [model.id for model in api.openai.models.list()] == [api.model]
    assert [model.id for model in api.anthropic.models.list()] == [api.model]
    assert api.openai.models.retrieve(api.model).id == api.model


@streamed_or_not
def test_chat_with_reasoning_usage_and_the_cache(api, streamed):
    first, again = (chat(api, streamed, said("say Grüße 🦦"), model=api.model) for _ in range(2))
    (choice,) = first.choices
    assert (choice.message.content, choice.finish_reason) == ("Grüße 🦦", "stop")
    assert choice.message.reasoning_content == "Let me see."
    usage = again.usage
    assert usage.prompt_tokens / 2 < usage.prompt_tokens_details.cached_tokens < usage.prompt_tokens
    assert 0 < usage.completion_tokens_details.reasoning_tokens < usage.completion_tokens


@streamed_or_not
def test_chat_stops_limits_and_logprobs(api, streamed):
    options = {"reasoning_effort": "none", "logprobs": True, "top_logprobs": 2}
    (choice,) = chat(api, streamed, said("say otter lamp"), stop=" la", **options).choices
    assert (choice.message.content, choice.finish_reason) == ("otter", "stop")
    assert "".join(each.token for each in choice.logprobs.content) == "otter"
    assert {len(each.top_logprobs) for each in choice.logprobs.content} == {2}
    cut = chat(api, streamed, said("say otter lamp"), max_completion_tokens=1, **options)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 1)


@streamed_or_not
def test_seeds_n_and_every_filter(api, streamed):
    def texts(**fields):
        extra = {"temperature": 5, "top_p": 1, "min_p": 0, "top_k": -1} | fields
        options = {"n": 3, "max_tokens": 6, "reasoning_effort": "none", "extra_body": extra}
        return [
            c.message.content for c in chat(api, streamed, said("say otter"), **options).choices
        ]

    assert len(set(texts(seed=2**70))) == 3
    assert texts(seed=-7) == texts(seed=-7) != texts(seed=8)
    assert texts(top_k=1) == texts(min_p=1) == texts(top_p=0) == ["otter"] * 3
    letter = json.loads((HYBRID / "tokenizer.json").read_text("utf-8"))["model"]["vocab"]["z"]
    assert texts(logit_bias={letter: 100}, temperature=0) == ["zzzzzz"] * 3


@streamed_or_not
def test_chat_tools(api, streamed):
    messages = said("add 17 and 25")
    (choice,) = chat(api, streamed, messages, tools=CHAT_TOOLS).choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "add")
    assert json.loads(call.function.arguments) == {"a": 17, "b": 25}
    result = {"role": "tool", "tool_call_id": call.id, "content": "42"}
    after = chat(api, streamed, [*messages, choice.message.model_dump(), result], tools=CHAT_TOOLS)
    assert after.choices[0].message.content == "It is 42."


def test_tool_choice(api):
    flag = {"name": "flag", "parameters": {"properties": {"on": {"type": "boolean"}}}}
    tools = [*CHAT_TOOLS, {"type": "function", "function": flag}]

    def called(text, choice):
        reply = chat(api, False, said(text), tools=tools, tool_choice=choice).choices[0].message
        return [call.function.name for call in reply.tool_calls or []]

    assert called("say otter", "auto") == called("add 1 and 2", "none") == []
    assert called("say otter", "required") in (["add"], ["flag"])
    assert called("add 1 and 2", {"type": "function", "function": {"name": "flag"}}) == ["flag"]


def test_a_call_that_does_not_fit_its_tool_is_passed_on(api):
    other = FUNCTION | {"parameters": ADD.parameters | {"required": ["a", "b", "c"]}}
    tools = [{"type": "function", "function": other}]
    (choice,) = chat(api, False, said("add 17 and 25"), tools=tools).choices
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"a": 17, "b": 25}
    assert (choice.message.content, choice.finish_reason) == (None, "tool_calls")


def test_structured_output_in_each_dialect(api):
    messages = said("say otter")
    parsed = api.openai.chat.completions.parse(messages=messages, response_format=Pet, **GREEDY)
    assert isinstance(parsed.choices[0].message.parsed, Pet)
    assert parsed.choices[0].message.reasoning_content == "Let me see."
    assert api.openai.responses.parse(input=messages, text_format=Pet, **GREEDY).output_parsed
    config = {"format": {"type": "json_schema", "schema": Pet.model_json_schema()}}
    text = message(api, True, messages, output_config=config, max_tokens=9).content[0].text
    assert text.startswith('{"is_')
    loose = chat(api, False, messages, response_format={"type": "json_object"}, max_tokens=30)
    assert loose.choices[0].message.content.startswith("{")
    schema = {"name": "x", "schema": {"type": "array", "uniqueItems": True}}
    with pytest.raises(openai.BadRequestError, match="uniqueItems"):
        chat(api, True, messages, response_format={"type": "json_schema", "json_schema": schema})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_plain_completions(api):
    prompt = (
        "<|im_start|>user\nsay {}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n".format
    )
    create = api.openai.completions.create
    whole = create(prompt=[prompt("otter lamp"), prompt("stone")], logprobs=1, **GREEDY)
    assert [choice.text for choice in whole.choices] == ["otter lamp", "stone"]
    probs = whole.choices[0].logprobs
    assert ("".join(probs.tokens), probs.text_offset[:2]) == (
        "otter lamp",
        [0, len(probs.tokens[0])],
    )
    body = {"prompt": prompt("lamp"), "echo": True, "stream": True, "temperature": 0}
    *chunks, end = filter(None, api.http.post("/v1/completions", json=body).text.split("data: "))
    assert "".join(json.loads(c)["choices"][0]["text"] for c in chunks) == prompt("lamp") + "lamp"
    assert end == "[DONE]\n\n"


@streamed_or_not
def test_responses_remember_reason_and_call(api, streamed):
    first = response(api, streamed, "the code is 263")
    assert [item.type for item in first.output] == ["reasoning", "message"]
    assert first.output[0].content[0].text == "Let me see."
    second = response(api, streamed, "code?", previous_response_id=first.id)
    assert (second.output_text, second.status) == ("It is 263.", "completed")
    assert second.usage.input_tokens_details.cached_tokens > 0
    assert response(api, streamed, "code?", max_output_tokens=1).status == "incomplete"

    tools = [{"type": "function", **FUNCTION}, {"type": "web_search"}]
    calling = response(api, streamed, "add 17 and 25", tools=tools)
    result = {"type": "function_call_output", "call_id": calling.output[-1].call_id, "output": "42"}
    whole = [*said("add 17 and 25"), *(item.model_dump() for item in calling.output), result]
    assert response(api, streamed, whole, tools=tools).output_text == "It is 42."
    carried = response(api, streamed, [result], tools=tools, previous_response_id=calling.id)
    assert carried.output_text == "It is 42."


@streamed_or_not
def test_messages(api, streamed):
    plain = message(api, streamed, said([{"type": "text", "text": "say otter lamp"}]))
    assert ([block.text for block in plain.content], plain.stop_reason) == (
        ["otter lamp"],
        "end_turn",
    )
    count = api.anthropic.messages.count_tokens(model="default", messages=said("say otter lamp"))
    assert count.input_tokens == plain.usage.input_tokens + plain.usage.cache_read_input_tokens
    stopped = message(api, streamed, said("say otter lamp"), stop_sequences=[" lamp"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", " lamp")
    assert 0 < stopped.usage.cache_read_input_tokens < count.input_tokens
    begun = [*said("say otter lamp"), {"role": "assistant", "content": "otter"}]
    assert message(api, streamed, begun).content[0].text == " lamp"
    assert message(api, streamed, said("hi"), max_tokens=1).stop_reason == "max_tokens"


@streamed_or_not
def test_messages_think_and_call(api, streamed):
    options = {"tools": ANTHROPIC_TOOLS, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    calling = message(api, streamed, said("add 17 and 25"), **options)
    thought, call = calling.content
    assert (thought.thinking, call.input) == ("Let me see.", {"a": 17, "b": 25})
    assert calling.stop_reason == "tool_use"
    result = [{"type": "tool_result", "tool_use_id": call.id, "content": "42"}]
    turns = [
        *said("add 17 and 25"),
        {"role": "assistant", "content": calling.content},
        *said(result),
    ]
    assert message(api, streamed, turns, **options).content[-1].text == "It is 42."


@streamed_or_not
def test_a_chat_that_outgrows_the_context_is_rejected_and_not_truncated(api, streamed):
    turns = [*said("otter " * 300), {"role": "assistant", "content": "No."}] * 30 + said("hi")
    with pytest.raises(openai.BadRequestError, match="context holds") as raised:
        chat(api, streamed, turns)
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="too long"):
        message(api, streamed, turns)
