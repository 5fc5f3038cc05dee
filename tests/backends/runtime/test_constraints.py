"""Schemas, grammars, forced and strict calls, thinking budgets, stops and given starts."""

import json

import jsonschema
import pytest

from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, Message, ResultPart, TextPart, Tool
from backends.protocol.sampling_params import Sampling
from backends.runtime.tool_call_formats import NAME, TOOL_CALL_FORMATS
from backends.sampling import gbnf, schemas
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF
from tests.support.families import markers_in, scripted
from tests.support.rig import ADD, Rig, chat

QWEN, CODER, OSS = "Qwen3.5-4B", "Qwen3-Coder", "openai-gpt-oss-120b"
RANDOM = Sampling(temperature=5, top_p=1, min_p=0, logit_bias={257: -25, ord('"'): 12, ord("}"): 8})
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}


@pytest.fixture
def model(tmp_path, templates):
    return lambda name, reply="", *more: scripted(tmp_path, templates, name, reply, *more)


def closed(**fields):
    return {
        "type": "object",
        "properties": fields,
        "required": [*fields],
        "additionalProperties": False,
    }


def record(names, **more):
    return {"type": "object", "propertyNames": names, "additionalProperties": DIGIT, **more}


EMAIL = r"^(?!\.)(?!.*\.\.)[a-b.]{0,6}[a-b]@x$"


@pytest.mark.parametrize(
    ("schema", "fits", "misses"),
    [
        (record({"type": "string"}), {"any": 1}, {"any": "x"}),
        (record({"enum": ["a", "b"]}), {"b": 1}, {"c": 1}),
        (record({"pattern": "^x_"}), {"x_a": 1}, {"y": 1}),
        (record({"pattern": "^x[a-z]", "maxLength": 3}), {"xab": 1}, {"xabc": 1}),
        (record({"pattern": "^(a|b)$", "minLength": 1}), {"a": 1}, {"c": 1}),
        (record({"maxLength": 2}, patternProperties={"^a": {"minimum": 5}}), {"a": 5}, {"a": 1}),
        (record({"maxLength": 2}), {"ab": 1}, {"abc": 1}),
        (record({"pattern": "^[a-z]+$", "minLength": 2}), {"ab": 1}, {"a": 1}),
        (record({"anyOf": [{"const": "a"}, {"pattern": "^b"}]}), {"a": 1, "bb": 2}, {"c": 1}),
        (record({"pattern": "^a"}, properties={"a": {}, "b": {}}), {"a": 1}, {"b": 1}),
        (record({"$ref": "#/$defs/K"}) | {"$defs": {"K": {"enum": ["a"]}}}, {"a": 1}, {"b": 1}),
        (closed(a={"type": "string", "format": "path"}), {"a": "/x"}, {"a": 1}),
        (closed(format={"type": "integer", "format": "int32"}), {"format": 1}, {"format": "x"}),
        ({"type": "string", "format": "binary"}, "x", 1),
        ({"type": "string", "format": "date"}, "2026-01-02", "soon"),
        ({"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}, -5, 2**64),
        ({"type": "number", "maximum": 1.7976931348623157e308}, 1.5, "x"),
        ({"anyOf": [{"not": {}}, DIGIT]}, 1, "x"),
        ({"type": "array", "uniqueItems": False, "unevaluatedItems": DIGIT}, [1, 1], ["x"]),
        ({"properties": {"a": DIGIT}, "unevaluatedProperties": False}, {"a": 1}, {"b": 1}),
        ({"type": "string", "pattern": EMAIL}, "a.b@x", "a..b@x"),
        ({"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}, "1.5", "."),
    ],
)
def test_what_schema_libraries_emit_is_enforced(model, schema, fits, misses):
    schemas.check(encoded := json.dumps(schema))
    for value in (fits, misses):
        with model(CODER, json.dumps(value)) as rig:
            answer = rig.ask("hi", max_tokens=len(json.dumps(value)) + 1, schema=encoded)
        assert (answer.text == json.dumps(value)) == (value is fits)


def optional(count):
    return {"type": "object", "properties": {f"p{n}": DIGIT for n in range(count)}}


@pytest.mark.slow
def test_a_thousand_optional_properties_work_in_an_answer_and_in_a_forced_call(model):
    with model(CODER, said := '{"p7": 1, "p999": 2}') as rig:
        assert rig.ask("hi", schema=json.dumps(optional(1000))).text == said
    call = "<tool_call>\n<function=f>\n<parameter=p999>\n2\n</parameter>\n</function>\n</tool_call>"
    wide = {"properties": {f"p{n}": {} for n in range(1000)}}
    with model(CODER, call, (), 65_536) as rig:
        answer = rig.ask("hi", max_tokens=99, tools=(Tool("f", "", wide),), must_call=("f",))
    assert answer.calls[0].arguments == {"p999": 2}


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (optional(2001), "over 2,000 properties"),
        ({"anyOf": [closed(**{f"p{n}": DIGIT}) for n in range(501)]}, "over 500 alternative"),
        (
            {
                "allOf": [{"properties": {f"p{m}-{n}": {} for n in range(1600)}} for m in (0, 1)],
                "type": "object",
            },
            "items",
        ),
        (record({"not": {"const": "a"}}), "cannot be enforced"),
    ],
)
def test_a_schema_that_would_fail_midway_is_refused_before_the_reply(model, schema, reason):
    with model(CODER) as rig, pytest.raises(HomespunError, match=reason):
        rig.submit("hi", schema=json.dumps(schema))


@pytest.mark.parametrize(
    ("grammar", "fits", "misses"),
    [
        ('root ::= "yes" | "no" # why', "no", "maybe"),
        ('root ::= [a-z]+ "x"', "abx", "abc"),
        ('root ::= start Start\nstart ::= "\\u00e9" .\nStart ::= [^\\x00-a-]{2}', "é\nbc", "é\nb-"),
        ('root ::= "(" root* ")" | [0-9&/\\]]+', "(12(]))", "(1"),
        ('root ::= "\\"#\\\\" [0-9]{30,}', '"#\\' + "1" * 40, "1"),
    ],
)
def test_a_gbnf_grammar_holds_the_answer(model, grammar, fits, misses):
    gbnf.check(grammar)
    for said in (fits, misses):
        with model(QWEN, f"hm</think>\n\n{said}") as rig:
            answer = rig.ask("hi", max_tokens=60, grammar=grammar, think=True)
        assert (answer.reasoning, answer.text == said) == ("hm", said is fits)


@pytest.mark.parametrize(
    ("grammar", "reason"),
    [
        ('answer ::= "x"', "no rule named root"),
        ("root ::= item+", "no rule named item"),
        ('root ::= ("x"', "Expected '\\)'"),
        ("root ::= " + "(" * 5000, "too deeply"),
        ("root ::= [z-a]", "cannot be enforced"),
    ],
    ids=range(5),
)
def test_a_bad_grammar_is_refused_with_the_reason(grammar, reason):
    with pytest.raises(HomespunError, match=reason):
        gbnf.check(grammar)


FORCED = {
    "$ref": "#/$defs/Arguments",
    "$defs": {
        "Unit": {"type": "string", "enum": ["C", "F"]},
        "Arguments": closed(
            fixed={"const": "on"},
            unit={"$ref": "#/$defs/Unit"},
            either={"anyOf": [{"const": "auto"}, DIGIT, {"type": "null"}]},
            code={"type": "string", "pattern": "^[A-Z]{2}-\\d$"},
            short={
                "allOf": [
                    {"type": "string", "pattern": "^[a-z]*$"},
                    {"minLength": 1, "maxLength": 3},
                ]
            },
            mixed={"enum": [1, "one", True]},
            nested={"type": "array", "items": {"$ref": "#/$defs/Unit"}, "maxItems": 2},
        ),
    },
}


def with_format(model, form, reply=""):
    rig = model(CODER, reply, markers_in(form.syntax))
    rig.scheduler._prompts.template.own_call_format = form
    return rig


@pytest.mark.parametrize("form", [f for f in TOOL_CALL_FORMATS if f.field], ids=lambda f: f.head)
def test_a_forced_call_in_tags_is_held_to_its_whole_schema(model, form):
    options = {"tools": (Tool("set", "", FORCED),), "must_call": ("set",)}
    with with_format(model, form) as rig:
        (call,) = rig.ask("hi", RANDOM, TOOL_CALL_FORMATS.index(form), 900, **options).calls
    assert call.problem == ""
    jsonschema.validate(call.arguments, FORCED)


@pytest.mark.parametrize("form", TOOL_CALL_FORMATS, ids=range(len(TOOL_CALL_FORMATS)))
def test_a_strict_tools_call_is_held_once_it_has_begun(model, form):
    quote = '"' if form.json_values else form.quote
    wrong = f"{quote}K{quote}".join(form.field).replace(NAME, "u") if form.field else '{"u": "K"}'
    reply = form.head.replace(NAME, "set") + wrong + form.tail
    schema = closed(u={"const": "C"})
    with with_format(model, form, reply) as rig:
        strict, loose = (
            rig.ask(
                "hi", max_tokens=300, tools=(Tool("se", "", {}, True), Tool("set", "", schema, s))
            )
            for s in (True, False)
        )
    assert [(c.problem, c.arguments) for c in strict.calls] == [("", {"u": "C"})]
    assert [(c.is_readable, c.arguments) for c in loose.calls] == [(True, {"u": "K"})]
    assert loose.done.finish_reason == "tool_calls"


def test_a_strict_tool_leaves_words_free(model):
    with model(CODER, "No call of <function=add> is needed.") as rig:
        answer = rig.ask("hi", tools=(Tool("add", "", ADD.parameters, strict=True),))
    assert answer.text == "No call of <function=add> is needed."


@pytest.mark.parametrize(
    ("reply", "stop", "said", "stops"),
    [
        ("a<|im_start|>b", "<|im_start|>", "a", True),
        ("a\n<|im_start|>user b", "\n<|im_start|>user", "a", True),
        ("a<|im_start|>us b", "<|im_start|>user", "aus b", False),
        ("<think>hm</think>a", "</think>", "", True),
        ("<think>hm<s>m</think>a", "<s>", "", True),
        ("a<tool_call>b", "<tool_call>", "a", True),
    ],
)
def test_a_stop_string_may_name_a_control_token(model, reply, stop, said, stops):
    with model(CODER, reply) as rig:
        answer = rig.ask("hi", stop=(stop,), tools=(ADD,))
    assert (answer.text, answer.calls, answer.done.stop_text) == (said, [], stop if stops else None)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_thinking_budget_ends_the_thoughts_and_the_answer_comes(engine):
    with Rig(HYBRID if engine == "mlx" else HYBRID_GGUF, engine) as rig:
        for budget in (0, 2):
            answer = rig.ask("say otter", think=True, thinking_budget=budget)
            assert ("Let me".startswith(answer.reasoning), answer.text) == (True, "otter")
            assert answer.done.reasoning_tokens <= budget + 1  # the line break before the marker
        held = rig.ask("say otter", think=True, thinking_budget=2, grammar='root ::= "cat"')
        assert (held.reasoning, held.text) == (answer.reasoning, "cat")
        assert rig.ask("say otter", think=True, thinking_budget=99).reasoning == "Let me see."


def test_a_budget_holds_in_the_middle_of_a_draft_and_never_cuts_a_character(model):
    with model(QWEN, "abcdefgé" * 40) as rig:
        asked = chat("abcdefgé" * 10)
        answer = rig.ask(asked, max_tokens=70, think=True, thinking_budget=53, repeatable=True)
    assert answer.done.accepted_tokens > 10
    assert (answer.reasoning, bool(answer.text)) == ("abcdefgé" * 6, True)


def test_gpt_oss_may_call_after_its_budget_but_must_answer_if_it_thinks_on(model):
    thinks = "<|channel|>analysis<|message|>"
    with model(OSS, f"{thinks}{'x' * 13}{thinks}{'y' * 60}") as rig:
        answer = rig.ask("hi", max_tokens=99, thinking_budget=2, tools=(ADD,))
    assert (answer.reasoning, set(answer.text)) == ("x", {"y"})


PAIR = json.dumps(closed(a=DIGIT, b={"const": 2}))


def carried_on(rig, start, **options):
    prefix = Message.of("assistant", start) if isinstance(start, str) else start
    return rig.ask("hi", RANDOM, 0, 400, prefix=prefix, echo_prefix=False, **options)


@pytest.mark.parametrize(
    ("name", "think"), [(QWEN, True), (QWEN, False), (CODER, None), (OSS, True)]
)
@pytest.mark.parametrize(
    "start", ["{", '{"a": 1', '{\n  "a":1,', "Here it is: ", "<think>hm</think>{"]
)
def test_a_given_start_is_carried_on_under_a_schema(model, name, think, start):
    with model(name) as rig:
        answer = carried_on(rig, start, schema=PAIR, think=think)
    begun = start[start.index("{") :] if "{" in start else ""
    jsonschema.validate(json.loads(begun + answer.text), json.loads(PAIR))


def test_a_given_start_that_breaks_the_schema_is_refused(model):
    with model(CODER) as rig, pytest.raises(HomespunError, match="does not fit the schema"):
        carried_on(rig, '{"c": ', schema=PAIR)


@pytest.mark.parametrize("start", ["Let me see.", "<tool_call>\n<function=f>\n"])
def test_a_forced_call_follows_a_given_start(model, start):
    with model(QWEN) as rig:
        answer = carried_on(rig, start, tools=(Tool("f", "", json.loads(PAIR)),), must_call=("f",))
    assert (answer.text.strip(), [call.problem for call in answer.calls]) == ("", [""])


@pytest.mark.parametrize("start", ["{", "```json\n", "a\nb <", "[add("])
def test_a_given_start_is_neither_repeated_nor_stopped_at(model, start):
    with model(CODER, f"{start}rest\nmore") as rig:
        prefix = Message.of("assistant", start)
        answer = rig.ask("hi", prefix=prefix, echo_prefix=False, tools=(ADD,), stop=("\n",))
    assert answer.text == "rest"


def test_calls_in_a_given_start_go_to_the_history(model):
    start = Message("assistant", (CallPart("1", "add", {}), ResultPart("1", "42"), TextPart("It")))
    with model(OSS) as rig:
        done = rig.ask("hi", prefix=start, tools=(ADD,)).done
        spelt = b"".join(map(rig.engine.vocabulary.token_bytes, done.prompt_tokens + done.tokens))
    assert spelt.endswith(b'"42"<|end|><|start|>assistant<|channel|>final<|message|>It')
