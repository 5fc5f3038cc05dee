"""A call that a person could read is a call. Prose and code samples are not."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.messages import Tool
from backends.runtime import near_json
from backends.runtime.calls import CallChecker
from backends.runtime.reasoning_formats import THINK_TAGS
from backends.runtime.reply_text import ReplyText
from backends.runtime.tool_call_formats import NAME, TOOL_CALL_FORMATS
from tests.support.families import scripted
from tests.support.rig import ADD

FIELDS = {"city": {"type": "string"}, "days": {"type": "integer"}}
WEATHER = Tool("weather", "", {"type": "object", "properties": FIELDS, "required": ["city"]})
JSON, XML, GEMMA, MISTRAL, LLAMA, GLM, MINIMAX, LFM = (
    TOOL_CALL_FORMATS[n] for n in (0, 1, 2, 4, 7, 8, 11, -1)
)
OSLO = ("weather", {"city": "Oslo"})
IN_JSON = '{"name": "weather", "arguments": {"city": "Oslo"}}'
IN_XML = "<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>"
WRAPPED = f"<tool_call>\n{IN_XML}\n</tool_call>"
IN_PYTHON = '[weather(city="Oslo")]'


def split(written, form, size, thinking=False, by_itself=True):
    text = ReplyText(THINK_TAGS, thinking, (), CallChecker(form, [ADD, WEATHER]))
    for at in range(0, len(written), size):
        text.add(written[at : at + size].encode())
    text.finish(by_itself)
    calls = [
        (c.name, c.arguments, c.problem) if c.problem else (c.name, c.arguments) for c in text.calls
    ]
    return *text.take(), calls


def read(written, form, **options):
    whole = split(written, form, 10_000, **options)
    assert split(written, form, 1, **options) == split(written, form, 7, **options) == whole
    return whole


@pytest.mark.parametrize(
    ("form", "written"),
    [
        (XML, IN_XML),
        (XML, f"{IN_XML}\n</tool_call>"),
        (XML, f"<tool_call>\n{IN_XML}"),
        (XML, WRAPPED.replace("</function>", "")),
        (XML, WRAPPED.replace("</parameter>\n", "")),
        (XML, WRAPPED.replace("</parameter>\n</function>\n", "")),
        (XML, '<function=weather>{"city": "Oslo"}</function>'),
        (XML, IN_JSON),
        (JSON, WRAPPED),
        (JSON, f"{IN_JSON}\n</tool_call>"),
        (JSON, f"```json\n{IN_JSON}\n```"),
        (JSON, f"```xml\n<tool_call>\n{IN_JSON}\n</tool_call>\n```"),
        (JSON, f"<tool_call>\n```json\n{IN_JSON}\n```\n</tool_call>"),
        (JSON, json.dumps([json.loads(IN_JSON)], indent=2)),
        (JSON, '{"arguments": {"city": "Oslo"}, "name": "functions.weather"}'),
        (JSON, f'{{"type": "function", "function": {IN_JSON}}}'),
        (JSON, '<tool_call>{"name": "weather", "city": "Oslo"}</tool_call>'),
        (JSON, "<tool_call>{'name': 'weather', arguments: {city: 'Oslo',},}</tool_call>"),
        (JSON, f"<tool_call>{IN_JSON[:-1]}</tool_call>"),
        (JSON, f"<tool_call>{IN_JSON}}}</tool_call>"),
        (JSON, '```tool_code\nweather(city="Oslo")\n```'),
        (JSON, f"<|tool_call_start|>{IN_PYTHON}<|tool_call_end|>"),
        (GEMMA, 'call:weather{city:<|"|>Oslo<|"|>}'),
        (GLM, "weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>"),
        (GLM, f"<tool_call>{IN_JSON}</tool_call>"),
        (MINIMAX, '<invoke name="weather">\n<parameter name="city">Oslo</parameter>\n</invoke>'),
        (MISTRAL, 'weather[ARGS]{"city": "Oslo"}'),
        (MISTRAL, f"[{IN_JSON}]"),
        (MISTRAL, '[TOOL_CALLS]weather[ARGS]{"city": "Oslo"} One moment.'),
        (LFM, IN_PYTHON),
        (LFM, "<|tool_call_start|>[weather('Oslo')]<|tool_call_end|>"),
        (LLAMA, IN_PYTHON),
        (LLAMA, 'weather(city="Oslo")'),
        (LLAMA, '<|python_tag|>weather.call(city="Oslo")<|eom_id|>'),
        (LLAMA, f"<|python_start|>{IN_PYTHON}<|python_end|>"),
    ],
)
def test_a_call_with_a_slip_is_a_call(form, written):
    assert read(written, form) == ("", "", [OSLO])
    assert read(f"hm</think>\n\n{written}", form, thinking=True) == ("", "hm", [OSLO])


@pytest.mark.parametrize(
    ("form", "written", "said", "count"),
    [
        (XML, f"Let me look.\n\n{IN_XML}\n</tool_call>\n{WRAPPED}", "Let me look.\n\n", 2),
        (XML, f"Let me look.{IN_XML}\n{IN_XML}\n</tool_call>", "Let me look.", 2),
        (XML, f"{IN_XML}\nOne moment.", "One moment.", 1),
        (XML, f"<tool_call>\n{IN_XML}\n{IN_XML}\n{WRAPPED}", "", 3),
        (XML, f"```\nnever closed\n{WRAPPED}", "```\nnever closed\n", 1),
        (XML, f"Not `<tool_call>` but `ls`{WRAPPED}", "Not `<tool_call>` but `ls`", 1),
        (JSON, f"Let me look.\n{IN_JSON}\n{IN_JSON}", "Let me look.\n", 2),
        (LLAMA, f"Let me look.\n{IN_PYTHON[:-1]}, {IN_PYTHON[1:]}<|eom_id|>", "Let me look.\n", 2),
    ],
)
def test_words_around_calls_are_kept(form, written, said, count):
    assert read(written, form) == (said, "", [OSLO] * count)


@pytest.mark.parametrize("form", [JSON, XML, LLAMA, LFM, GLM], ids=range(5))
@pytest.mark.parametrize(
    "written",
    [
        f"You would write:\n```json\n{IN_JSON}\n```",
        f"```json\n{IN_JSON}\n```\nThat is the form.",
        f"Like so:\n```xml\n{WRAPPED}\n```\nand wait.",
        f"```python\n{IN_PYTHON}\n```",
        f"Write `{IN_PYTHON}` or `<tool_call>{IN_JSON}</tool_call>`.",
        f"Write {IN_XML} and wait.",
        f"    {IN_PYTHON}",
        f"{IN_JSON} is how it looks.",
        f"{IN_PYTHON} would do.",
        "[weather(city=town)]",
        "[weather](https://example.org) and [print(x)]",
        "weather is fine. add (a) and <b>",
        '{"name": "weather"}',
        '{"name": "weather", "description": "", "parameters": {"type": "object"}}',
        '{"name": "weather", "parameters": {"type": "object", "properties": {}}}',
        '[{"name": "Ada", "arguments": {}}]',
        "Calls go between <tool_call> and </tool_call> tags.",
        "The tag is <tool_call>, or <function=name>.",
    ],
)
def test_prose_and_code_samples_stay_text(form, written):
    assert read(written, form) == (written, "", [])


@pytest.mark.parametrize("call", [WRAPPED, IN_XML, f"<tool_call>{IN_JSON}</tool_call>\n", IN_JSON])
def test_a_call_in_reasoning_counts_only_if_the_turn_ends_with_it(call):
    thoughts = f"I need it.\n{call}"
    assert read(thoughts, XML, thinking=True) == ("", "I need it.", [OSLO])
    assert read(f"{thoughts}</think>No.", XML, thinking=True) == ("No.", thoughts.strip(), [])
    assert read(f"{thoughts} Or not.", XML, thinking=True) == ("", f"{thoughts} Or not.", [])
    assert read(thoughts, XML, thinking=True, by_itself=False) == ("", thoughts.strip(), [])


def test_a_value_may_quote_the_tags_of_its_call():
    city = f"a </function> b {WRAPPED} c"
    for written in (WRAPPED, IN_XML):
        quoted = "a </function> b </tool_call> <tool_call> c"
        assert read(written.replace("Oslo", quoted), XML)[2] == [("weather", {"city": quoted})]
    assert read(IN_JSON.replace('"Oslo"', json.dumps(city)), JSON)[2][0][1] == {"city": city}


PIECES = [IN_JSON, IN_XML, WRAPPED, IN_PYTHON, "<tool_call>", "</tool_call>", "</think>", "<think>"]
PIECES += ["\n", " ", "`", "```", "```json\n", "Hi.", "weather", "{", '"', "<", "<|eom_id|>"]


@given(
    st.lists(st.sampled_from(PIECES), max_size=7),
    st.sampled_from([JSON, XML, LLAMA]),
    st.booleans(),
)
def test_chunking_changes_nothing_and_without_a_call_no_word_is_lost(pieces, form, thinking):
    said, thought, calls = read(written := "".join(pieces), form, thinking=thinking)
    if not calls and "<|eom_id|>" not in written:
        assert (said + thought).count("Hi.") == written.count("Hi.")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("{a: True, 'b': None, \"c\": (1, .5,), // why\n}", {"a": True, "b": None, "c": [1, 0.5]}),
        ('{"a": "say "hi" now", "b": “x”}', {"a": 'say "hi" now', "b": "x"}),
        ("{'a': 'it's', 'b': 'it\\'s'}", {"a": "it's", "b": "it's"}),
        (r'{"path": "C:\Users\new", "re": "\d+\n"}', {"path": r"C:\Users\new", "re": "\\d+\n"}),
        ('{"a": "x"\n "b": """y"z"""}', {"a": "x", "b": 'y"z'}),
    ],
)
def test_near_json(written, value):
    assert near_json.parse(written) == value


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e20, 1e20) | st.text("a\"'\\,:}\n🦦\0"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a'"), inner, max_size=3),
    max_leaves=5,
)


@given(VALUES)
def test_valid_json_and_python_are_never_misread(value):
    assert near_json.parse(f"[{json.dumps(value)},]") == near_json.parse(repr([value])) == [value]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("weather", {"days": 2}, "'city' is a required property"),
        ("weather", {"city": "Oslo", "days": "two"}, "days: 'two' is not of type"),
        ("rm", {"path": "/"}, "no tool named rm"),
    ],
)
def test_a_call_that_misses_its_schema_is_readable_unless_strict(name, arguments, problem, strict):
    checker = CallChecker(JSON, [Tool("weather", "", WEATHER.parameters, strict)])
    body = json.dumps({"name": name, "arguments": arguments})
    (call,) = checker.calls_in("<tool_call>", body, "", True)
    assert problem in call.problem
    is_readable = not strict or name == "rm"
    assert (call.is_readable, call.arguments) == (is_readable, arguments if is_readable else {})


def test_untyped_values_take_the_type_that_their_schema_allows():
    small = {"anyOf": [{"type": "integer", "maximum": 5}, {"$ref": "#/properties/text"}]}
    fields = {"text": {"type": "string"}, "a": small, "b": small, "c": {"enum": [1, "2"]}}
    tool = Tool(
        "f",
        "",
        {
            "allOf": [{"$ref": "#/$defs/a"}],
            "$defs": {"a": {"properties": fields}},
            "properties": fields,
        },
    )
    given = {"text": "017", "a": "3", "b": "17", "c": "2"}
    body = "".join(
        key.join(XML.field[0].split(NAME)) + v + XML.field[1] for key, v in given.items()
    )
    (call,) = CallChecker(XML, [tool]).calls_in("<tool_call>", f"<function=f>{body}", "", True)
    assert (call.problem, call.arguments) == ("", given | {"a": 3})


@pytest.mark.parametrize(
    ("name", "reply", "said"),
    [
        ("Qwen3.5-4B", f"I need it.\n{WRAPPED}", ""),
        ("Qwen3-Coder", f"Looking.\n{IN_XML}\n</tool_call>", "Looking.\n"),
        ("LFM2.5-8B-A1B", f"<|tool_call_start|>{IN_PYTHON}<|tool_call_end|>Looking.", "Looking."),
        ("LFM2.5-Instruct", IN_PYTHON, ""),
        ("meta-llama-Llama-3.2-3B-Instruct", IN_PYTHON, ""),
        ("mistralai-Ministral-3-14B-Reasoning-2512", 'weather[ARGS]{"city": "Oslo"}', ""),
        (
            "google-gemma-4-31B-it",
            '<|channel>thought\nhm<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>'
            "<|tool_response>made up",
            "",
        ),
        (
            "openai-gpt-oss-120b",
            "<|channel|>analysis<|message|>hm<|end|><|start|>assistant"
            '<|channel|>commentary to=weather json<|message|>{"city": "Oslo"}<|call|>',
            "",
        ),
    ],
)
def test_with_the_familys_real_template(tmp_path, templates, name, reply, said):
    with scripted(tmp_path, templates, name, reply) as rig:
        answer = rig.ask("Weather?", max_tokens=300, tools=(WEATHER,))
    (call,) = answer.calls
    assert (answer.text, call.problem, (call.name, call.arguments)) == (said, "", OSLO)
    assert "Oslo" not in answer.reasoning
    assert answer.done.finish_reason == "tool_calls"
