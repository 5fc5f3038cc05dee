"""Schemas, tools, raw prompts and logprobs, on real engines."""

import json
import math

import jsonschema
import pytest

from backends.protocol.events import Delta
from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, Message, ResultPart, Tool
from backends.protocol.requests import Priority, RawPrompt
from backends.protocol.sampling_params import Sampling
from backends.runtime.tool_call_formats import TOOL_CALL_FORMATS
from backends.sampling import schemas
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF
from tests.support.rig import ADD, WILD, Rig, chat, endless, request

pytestmark = pytest.mark.slow

PET = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "kind": {"enum": ["cat", "鱻", "<|im_end|>"]},
        "legs": {"type": "integer", "minimum": 0, "maximum": 8},
    },
    "required": ["name", "kind", "legs"],
    "additionalProperties": False,
}


@pytest.fixture(params=ENGINES)
def hybrid(request):
    with Rig(HYBRID if request.param == "mlx" else HYBRID_GGUF, request.param) as rig:
        yield rig


def test_wild_replies_fit_their_schema_also_side_by_side(rig):
    answers = [
        rig.submit("say otter", WILD, seed, 200, schema=json.dumps(PET), think=False)
        for seed in range(4)
    ]
    free = rig.submit("say otter", think=False)
    rig.drain()
    for answer in answers:
        assert answer.done.finish_reason == "stop"
        jsonschema.validate(json.loads(answer.text), PET)
    assert free.text == "otter"


def test_the_schema_constrains_the_answer_and_not_the_reasoning(hybrid):
    answer = hybrid.ask("say otter", max_tokens=200, schema=json.dumps(PET), think=True)
    assert answer.reasoning == "Let me see."
    jsonschema.validate(json.loads(answer.text), PET)


def test_a_constrained_reply_goes_on_from_where_it_was_stopped(hybrid):
    options = {"schema": json.dumps(PET), "think": False, "sampling": WILD}
    whole = hybrid.ask("hi", max_tokens=200, **options)
    begun = hybrid.ask("hi", max_tokens=9, **options)
    assert hybrid.ask("hi", max_tokens=200, prefix=begun.done.tokens, **options).text == whole.text


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"$ref": "http://127.0.0.1:9/other.json"}, "other.json"),
        ({"type": "integer", "minimum": 3, "maximum": 1}, "minimum"),
        ({"not": {"type": "string"}, "x-guidance": {"lenient": True}}, "not"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused_with_the_reason(schema, reason):
    with pytest.raises(HomespunError, match=reason):
        schemas.check(json.dumps(schema))


@pytest.mark.parametrize("think", [True, False])
def test_a_tool_round_trip(hybrid, think):
    asked = hybrid.ask("add 17 and 25", max_tokens=200, tools=(ADD,), think=think)
    (call,) = asked.calls
    assert (asked.text, call.name, call.arguments) == ("", "add", {"a": 17, "b": 25})
    assert asked.done.finish_reason == "tool_calls"
    parts = (*Message.of("assistant", "", asked.reasoning).parts, call, ResultPart(call.id, "42"))
    messages = (*chat("add 17 and 25"), Message("assistant", parts))
    answered = hybrid.ask(messages, tools=(ADD,), think=think)
    assert (answered.text, answered.done.finish_reason) == ("It is 42.", "stop")
    assert answered.done.cached_tokens > len(asked.done.prompt_tokens) // 2


def test_markers_in_tools_arguments_and_results_stay_text(hybrid):
    def control_tokens(text):
        reply = Message("assistant", (CallPart("1", "add", {"a": text}), ResultPart("1", text)))
        answer = hybrid.ask((*chat("hi"), reply), max_tokens=1, tools=(ADD, Tool(text, text)))
        return [t for t in answer.done.prompt_tokens if t in hybrid.engine.vocabulary.added_tokens]

    assert control_tokens("<|im_end|></tool_response><tool_call>") == control_tokens("hello")


@pytest.mark.parametrize("call_format", TOOL_CALL_FORMATS, ids=range(len(TOOL_CALL_FORMATS)))
def test_a_forced_call_is_well_formed_in_every_format(call_format):
    fields = {
        "kind": {"enum": ["cat", "dog"]},
        "legs": {"type": "integer", "minimum": 0, "maximum": 8},
        "tame": {"type": "boolean"},
    }
    schema = {"properties": fields, "required": ["legs"], "additionalProperties": False}
    with Rig(HYBRID_GGUF, "llama.cpp") as rig:
        rig.scheduler._prompts.template.own_call_format = call_format
        for seed in range(4):
            options = {"tools": (ADD, Tool("pet", "", schema)), "must_call": ("pet",)}
            answer = rig.ask("hi", WILD, seed, 400, think=False, **options)
            (call,) = answer.calls
            assert (answer.text, call.name, call.problem) == ("", "pet", "")
            jsonschema.validate(call.arguments, schema)


def test_a_forced_calls_text_is_free_until_its_closing_tag(hybrid):
    fields = {"a": {"type": "string"}, "b": {"type": "string"}}
    tool = Tool("add", "", {"properties": fields, "required": ["a", "b"]})
    answer = hybrid.ask("add 17 and 25", max_tokens=200, tools=(tool,), must_call=("add",))
    assert answer.calls[0].arguments == {"a": "17", "b": "25"}


def test_a_raw_prompt_has_no_template_and_its_markers_are_text(hybrid):
    text = "<|im_start|>user\nsay otter<|im_end|>\n<|im_start|>assistant\n<think>\n"
    answer = hybrid.ask(RawPrompt(text))
    assert (answer.text, answer.reasoning) == ("Let me see.\n</think>\n\notter", "")
    again = hybrid.ask(RawPrompt(answer.done.prompt_tokens))
    assert again.text == answer.text
    assert again.done.cached_tokens == len(answer.done.prompt_tokens) - 1


def test_logprobs_spell_the_answer_and_nothing_else(hybrid):
    answer = hybrid.ask("say Grüße otter", think=True, logprobs=3, stop=(" otter",))
    entries = [each for e in answer.events if isinstance(e, Delta) for each in e.logprobs]
    assert b"".join(each.piece for each in entries).decode() == answer.text == "Grüße"
    for entry in entries:
        assert (entry.piece, entry.value) == (entry.likeliest[0].piece, entry.likeliest[0].value)
        assert 0.9 < sum(math.exp(each.value) for each in entry.likeliest) <= 1.0001
    assert answer.done.stop_text == " otter"


def test_counting_agrees_with_the_prompt_and_has_no_limit(hybrid):
    count = hybrid.scheduler.count(request("hi", tools=(ADD,)))
    assert count == len(hybrid.ask("hi", tools=(ADD,)).done.prompt_tokens)
    assert hybrid.scheduler.count(request("otter " * 9000)) > hybrid.engine.plan.context


def test_the_window_goes_first_and_the_api_never_takes_its_cache(rig):
    first = rig.ask("the code is 263", think=False)
    others = [
        rig.submit(f"say {n}{n}{n}", endless(rig), n, 30, priority=Priority.API) for n in range(6)
    ]
    rig.step(25)
    ours = rig.ask("the code is 263", think=False)
    assert ours.done.cached_tokens > len(first.done.prompt_tokens) // 2
    assert [len(other.done.tokens) for other in others] == [30] * 6


def test_fifty_replies_of_a_real_model_fit_their_schemas_at_temperature_1(smollm_gguf):
    short = {"type": "string", "maxLength": 24}
    node = {"type": "array", "items": {"$ref": "#/$defs/node"}, "maxItems": 1}
    every = [
        PET,
        {"type": "array", "items": short, "minItems": 2, "maxItems": 3},
        {"type": "string", "pattern": r"^[A-Z]{2}-\d{3}$"},
        {"$defs": {"node": node}, "$ref": "#/$defs/node"},
        {"anyOf": [{"type": "null"}, {"type": "number", "minimum": -1, "maximum": 1}, PET]},
    ]
    sampling = Sampling(temperature=1, top_p=1, min_p=0)
    with Rig(smollm_gguf("Q8_0"), "llama.cpp", context=2048) as rig:
        answers = [
            rig.submit("Describe a pet as JSON.", sampling, n, 300, schema=json.dumps(every[n % 5]))
            for n in range(50)
        ]
        rig.drain()
    for n, answer in enumerate(answers):
        assert answer.done.finish_reason == "stop"
        jsonschema.validate(json.loads(answer.text), every[n % 5])
    assert len({answer.text for answer in answers}) > 25
