"""Responses: the objects and events of Open Responses, and what is kept for later requests."""

import openai
import pytest
from openresponses_types import types

from desktop.api.dialects.responses import store
from desktop.api.errors import ApiError
from tests.support.api import said
from tests.support.dialects import answer, events, function, post
from tests.support.scripted import SEEN

ADD = function("responses")
EVENTS = {
    next(iter(kind.model_fields["type"].annotation)).value: kind
    for name, kind in vars(types).items()
    if name.endswith("StreamingEvent")
}
SCHEMA = {"type": "json_schema", "name": "twelve", "schema": {"const": 12}}


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("Hi", {}),
        ("Hi", {"max_output_tokens": 2, "top_logprobs": 2, "metadata": {"a": "b"}}),
        ("Hi", {"text": {"format": SCHEMA, "verbosity": "low"}, "truncation": "auto"}),
        ("Ponder.", {"reasoning": {"effort": "minimal"}}),
        ("Ponder.", {"reasoning": {"effort": "max", "summary": "auto"}}),
        ("Call add.", {"tools": [ADD, {"type": "web_search"}]}),
        ("Call add.", {"tools": [ADD], "tool_choice": {"type": "function", "name": "add"}}),
        ("Call add.", {"tools": [ADD], "tool_choice": {"type": "allowed_tools", "tools": [ADD]}}),
    ],
)
def test_objects_and_events_are_those_of_open_responses_and_of_openai(scripted, text, fields):
    types.ResponseResource.model_validate(post(scripted, "responses", text, **fields).json())
    headers = {"OpenResponses-Version": "latest"}
    stream = events(post(scripted, "responses", text, stream=True, headers=headers, **fields))
    for number, event in enumerate(stream):
        assert EVENTS[event["type"]].model_validate(event).sequence_number == number
    with scripted.openai.responses.stream(model="default", input=text, **fields) as checked:
        assert len(list(checked)) == len(stream)


def test_a_response_repeats_its_settings(scripted):
    fields = {"tools": [{"type": "web_search"}, ADD], "top_p": 0.5, "text": {"format": SCHEMA}}
    response = scripted.openai.responses.create(model="default", input="Hi", **fields)
    assert [(tool.name, tool.parameters) for tool in response.tools] == [("add", ADD["parameters"])]
    assert (response.top_p, response.temperature) == (0.5, 0.8)
    assert response.text.format.schema_ == SCHEMA["schema"]


def test_reasoning_comes_as_a_summary_if_one_is_asked_for(scripted):
    for summary, name in (("auto", "reasoning_summary_text"), (None, "reasoning_text")):
        reasoning = {"effort": "low", "summary": summary}
        stream = events(post(scripted, "responses", "Ponder.", reasoning=reasoning, stream=True))
        deltas = [each["delta"] for each in stream if each["type"] == f"response.{name}.delta"]
        assert "".join(deltas) == "Let me see."


@pytest.mark.parametrize(
    "kind", [{"type": "item_reference"}, {}, {"type": None}, {"type": "message"}]
)
def test_an_id_stands_for_its_item(scripted, kind):
    def reference(*turns, **fields):
        return kind | {
            "id": post(scripted, "responses", *turns, **fields).json()["output"][0]["id"]
        }

    def count(*items):
        return scripted.openai.responses.input_tokens.count(input=list(items)).input_tokens

    whole = {"role": "assistant", "content": SEEN}
    assert count(reference("otter-7"), *said("Hi")) == count(whole, *said("Hi"))
    assert answer(scripted, "responses", kind | {"id": "rs_gone"}, "otter-7") == SEEN
    for gone in (reference("Hi", store=False), kind | {"id": "msg_gone"}):
        refusal = post(scripted, "responses", gone, "Hi")
        assert (refusal.status_code, gone["id"] in refusal.text) == (400, True)


def test_a_response_is_retrieved_listed_counted_and_deleted(scripted):
    responses, options = scripted.openai.responses, {"model": "default", "tools": [ADD]}
    first = responses.create(input="Call add.", **options)
    result = {
        "type": "function_call_output",
        "call_id": first.output[0].call_id,
        "output": "sum=42",
    }
    options |= {"input": [result], "previous_response_id": first.id, "instructions": "Be brief."}
    second = responses.create(**options)
    assert (second.output_text, responses.retrieve(second.id)) == ("It is 42.", second)
    assert responses.input_tokens.count(**options).input_tokens == second.usage.input_tokens

    third = responses.create(model="default", input="And again?", previous_response_id=second.id)
    items = list(responses.input_items.list(third.id, order="asc", limit=2))
    kinds = ["message", "function_call", "function_call_output", "message", "message"]
    assert ([item.type for item in items], items[0].content[0].text) == (kinds, "Call add.")
    assert responses.input_items.list(third.id).data == items[::-1]

    responses.delete(second.id)
    for call in (responses.retrieve, responses.delete, responses.input_items.list):
        with pytest.raises(openai.NotFoundError):
            call(second.id)
    assert post(scripted, "responses", {"id": second.output[0].id}, "Hi").status_code == 400


def test_the_store_is_bounded_and_items_in_use_outlast_their_responses(monkeypatch):
    monkeypatch.setattr(store, "MAX_ITEMS", 200)
    kept = store.ResponseStore()
    for number in range(300):
        kept.add({"id": f"r{number}", "output": [{"id": f"i{number}"}]}, b"[]")
        assert kept.item("i0")
    kept.add({"id": "huge", "output": []}, bytes(store.MAX_STORED_BYTES))
    assert [bool(kept.find(key)) for key in ("r199", "r200", "huge")] == [False, True, False]
    assert not kept.item("i1")
    with pytest.raises(ApiError, match="r0"):
        kept.get("r0")
