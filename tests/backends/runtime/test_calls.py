import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, Message, ResultPart, TextPart, Tool
from backends.runtime.calls import CallChecker
from backends.runtime.reasoning_formats import THINK_TAGS
from backends.runtime.reply_text import ReplyText
from backends.runtime.template import ChatTemplate
from backends.runtime.tool_call_formats import JSON_IN_TAGS, TOOL_CALL_FORMATS
from tests.support.rig import ADD, chat

NOTE = Tool(
    "save-note",
    "Saves a note.",
    {
        "type": "object",
        "properties": {
            "count": {"type": "integer", "description": "How many"},
            "zip-code": {"type": "string"},
            "text": {"type": "string"},
            "urgent": {"type": "boolean"},
            "limit": {"anyOf": [{"type": "number"}, {"type": "null"}]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "place": {"$ref": "#/$defs/Place"},
        },
        "required": ["text"],
        "$defs": {"Place": {"type": "object", "properties": {"x": {"type": "number"}}}},
    },
)
ARGUMENTS = {
    "count": 17,
    "zip-code": "01234",
    "text": '  if a < b:\n    print("Grüße 🦦", {k: 1})',
    "urgent": True,
    "limit": 2.5,
    "tags": ["1", "a, b: c"],
    "place": {"x": -1.5},
}
FAMILIES = [
    "Qwen3.5-4B",
    "Qwen3-Coder",
    "Qwen-Qwen3-0.6B",
    "Qwen-Qwen2.5-7B-Instruct",
    "google-gemma-4-31B-it",
    "meta-llama-Llama-3.1-8B-Instruct",
    "meta-llama-Llama-3.3-70B-Instruct",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "openai-gpt-oss-120b",
    "GLM-4.6",
    "Kimi-K2-Instruct",
    "MiniMax-M2",
    "deepseek-ai-DeepSeek-V3.2",
    "ByteDance-Seed-OSS",
    "NVIDIA-Nemotron-Nano-v2",
    "LFM2.5-8B-A1B",
    "LFM2.5-Instruct",
]
XML, GEMMA, HARMONY, MISTRAL, LLAMA = (TOOL_CALL_FORMATS[n] for n in (1, 2, 3, 4, 7))


def template_named(templates, name):
    return ChatTemplate((templates / f"{name}.jinja").read_text("utf-8"), "<s>", "</s>")


def parse(written, call_format, reasoning_format=THINK_TAGS, size=1, by_itself=True, stops=()):
    text = ReplyText(reasoning_format, False, stops, CallChecker(call_format, [ADD, NOTE]))
    data = written.encode()
    for at in range(0, len(data), size):
        text.add(data[at : at + size])
    text.finish(by_itself)
    return text.take()[0], text.calls


def used(*calls):
    results = [ResultPart(call.id, f"RESULT-{call.id}") for call in calls]
    return Message("assistant", (*calls, *results))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_call_as_the_real_template_writes_it_is_parsed_back(templates, name):
    template = template_named(templates, name)
    call_format = template.own_call_format
    messages = [*chat("QUESTION"), used(CallPart("1", NOTE.name, ARGUMENTS))]
    prompt = template.render(template.adapt(messages, [NOTE]), tools=[NOTE])
    turn = prompt[prompt.index("QUESTION") : prompt.index("RESULT-1")]
    start = min(
        turn.find(each) for each in call_format.opens + call_format.bare_opens if each in turn
    )
    written = turn[start:].partition("</s>")[0].partition("<|eot_id|>")[0]
    _, (call,) = parse(written, call_format, template.reasoning_format)
    assert (call.problem, call.name, call.arguments) == ("", NOTE.name, ARGUMENTS)


@pytest.mark.slow
def test_every_real_template_shows_tools_and_each_call_and_result(templates):
    calls = [CallPart(str(n), "add", {"a": 7000 + n, "b": 1}) for n in range(3)]
    reply = Message("assistant", (TextPart("Let me add."), *used(*calls[:2]).parts))
    stopped = Message("assistant", reply.parts + used(calls[2]).parts)
    messages = [*chat("first", system="Be brief."), stopped, Message.of("user", "again")]
    native, failed = 0, {}
    for file in sorted(templates.glob("*.jinja")):
        try:
            template = template_named(templates, file.stem)
        except HomespunError:
            continue
        native += bool(template.own_call_format)
        try:
            prompt = template.render(template.adapt(messages, [ADD, NOTE]), tools=[ADD, NOTE])
        except HomespunError as error:
            prompt = failed[file.stem] = str(error)
        wanted = ["Saves a note.", "again", *(f"{x}{n}" for n in "012" for x in ("700", "RESULT-"))]
        if missing := [each for each in wanted if each not in prompt]:
            failed.setdefault(file.stem, missing)
    assert failed == {}
    assert native >= 40


@pytest.mark.parametrize(
    ("call_format", "written"),
    [
        (JSON_IN_TAGS, '<tool_call>{"name": "add", "arguments": {"a": "1", "b": 2}}</tool_call>'),
        (JSON_IN_TAGS, r'<tool_call>{"name": "add", "arguments": "{\"a\": 1, \"b\": 2}"}'),
        (XML, '<tool_call>\n{"name": "add", "arguments": {"a": 1, "b": 2}}\n</tool_call>'),
        (GEMMA, "<|tool_call>call:add{a:1, b:2}<tool_call|><|tool_response>made up"),
        (
            LLAMA,
            '<|python_tag|>{"type": "function", "name": "add", "parameters": {"a": 1, "b": 2}}',
        ),
        (MISTRAL, '[TOOL_CALLS]add[ARGS]{"a": 1, "b": 2}'),
    ],
)
def test_forms_that_models_really_write(call_format, written):
    text, (call,) = parse(written, call_format)
    assert (text, call.problem, call.arguments) == ("", "", {"a": 1, "b": 2})


def test_gpt_oss_reasons_then_calls(templates):
    written = (
        "<|channel|>analysis<|message|>Add them.<|end|><|start|>assistant<|channel|>commentary "
        'to=functions.add <|constrain|>json<|message|>{"a":1,"b":2}'
    )
    text, (call,) = parse(
        written, HARMONY, template_named(templates, "openai-gpt-oss-120b").reasoning_format
    )
    assert (text, call.name, call.arguments) == ("", "add", {"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"name": "add", "arguments": {"a": 1, "b": }}', "cannot be read"),
        ('{"name": "add", "arguments": {"a": 1, "b": two}}', "two is not a JSON value"),
        ('{"name": "save-note", "arguments": {"text": "half', "never closed"),
        ('{"name": "add", "arguments": {"a": 1}} and {"b": 2}', "more after"),
        ('{"name": "add", "arguments": [1, 2]}', "not a JSON object"),
        ('{"name": "add", "arguments": {"a": NaN, "b": 2}}', "NaN"),
        ('{"name": "add", "arguments": {"a": 1e999, "b": 2}}', "not JSON"),
        (r'{"name": "save-note", "arguments": {"text": "\ud83d"}}', "cannot be read"),
        ("[" * 100_000, "cannot be read"),
        ("<function=add><parameter=a>1</parameter>stray</function>", "not whole"),
        ("add(1, 2, 3)", "has no name"),
        ("", "not whole"),
    ],
    ids=range(12),
)
def test_a_malformed_call_is_reported_with_what_was_written(body, reason):
    written = f"<tool_call>{body}</tool_call>"
    _, (call,) = parse(written, JSON_IN_TAGS if body[:1] == "[" else XML, size=1000)
    assert reason in call.problem
    assert (call.arguments, call.written, call.is_readable) == ({}, written, False)


def test_a_call_that_a_limit_cut_off_is_not_run_though_it_would_parse():
    _, (call,) = parse('[TOOL_CALLS]add[ARGS]{"a": 1, "b": 2}', MISTRAL, by_itself=False)
    assert "cut off" in call.problem


def test_json_that_is_no_call_and_calls_in_reasoning_stay_text():
    assert parse('{"name": "Ada"}', LLAMA) == ('{"name": "Ada"}', [])
    thought = '<think><tool_call>{"name": "add"}</tool_call></think>No.'
    assert parse(thought, JSON_IN_TAGS) == ("No.", [])


@given(
    st.lists(st.sampled_from(["</tool_call>", '"', "\\", "\n", "🦦", "}", "END", " "])).map(
        "".join
    ),
    st.integers(1, 40),
)
def test_any_text_survives_as_an_argument_however_it_is_split(text, size):
    call = json.dumps({"name": NOTE.name, "arguments": {"text": text}}, ensure_ascii=False)
    written = "Sure." + f"<tool_call>\n{call}\n</tool_call>\n" * 2
    said, calls = parse(written, JSON_IN_TAGS, size=size, stops=["END"])
    assert (said, [call.arguments for call in calls]) == ("Sure.", [{"text": text}] * 2)


@given(st.sampled_from(TOOL_CALL_FORMATS), st.data())
def test_nothing_that_a_model_writes_raises(call_format, data):
    pieces = [
        *call_format.opens,
        *call_format.closes,
        call_format.head.replace("\0", "add"),
        call_format.tail,
    ]
    pieces += [each.replace("\0", "a") for each in call_format.field or ()] + list('{}[]":,1a')
    _, calls = parse("".join(data.draw(st.lists(st.sampled_from(pieces)))), call_format)
    assert all(call.problem or {"a", "b"} <= set(call.arguments) for call in calls)


def test_no_call_follows_a_stop_string_in_the_same_piece():
    assert parse("Done.END<tool_call>{", JSON_IN_TAGS, size=99, stops=["END"]) == ("Done.", [])
