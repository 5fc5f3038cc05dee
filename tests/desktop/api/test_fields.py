"""A field that would change the answer is honoured, or refused by name."""

import re
import typing

import anthropic.types.beta.message_create_params as beta_messages
import openai.types.chat.completion_create_params as chat
import openai.types.completion_create_params as completions
import openai.types.responses.response_create_params as responses
import pytest

from desktop.api.dialects import refused
from desktop.api.errors import ApiError
from tests.support.dialects import PATHS, answer, events, post, translated
from tests.support.scripted import CONTEXT, SEEN

each_dialect = pytest.mark.parametrize("dialect", PATHS)
each_route = pytest.mark.parametrize("dialect", [*PATHS, "completions"])
HARMLESS = {  # about a cloud's billing, routing, caching, logging or own tools
    *("metadata", "store", "user", "safety_identifier", "service_tier", "prediction", "speed"),
    *("prompt_cache_key", "prompt_cache_retention", "cache_control", "diagnostics", "betas"),
    *("access_programs", "background_options", "storage_routing", "stream_options", "image"),
    *("billing_policy", "fallback_credit_token", "fallbacks", "inference_geo", "resumption"),
    *("server_timeout_minutes", "user_profile_id", "workspace_id"),
    *("web_search_options", "container", "mcp_servers"),
}


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("chat", chat.CompletionCreateParamsBase),
        ("completions", completions.CompletionCreateParamsBase),
        ("responses", responses.ResponseCreateParamsBase),
        ("messages", beta_messages.MessageCreateParamsBase),
    ],
)
def test_every_field_of_the_official_clients_has_been_decided(dialect, fields):
    declared = type(translated(dialect, "Hi").body).model_fields
    assert (
        set(typing.get_type_hints(fields)) - {*declared, *refused._IS_NEUTRAL, *HARMLESS} == set()
    )


@each_route
@pytest.mark.parametrize(
    ("name", "neutral", "other"),
    [
        ("mirostat", 0, 2),
        ("typical_p", 1.0, 0.9),
        ("dry_multiplier", 0.0, 0.8),
        ("top_n_sigma", -1, 1),
        ("repeat_last_n", 64, 512),
        ("min_tokens", 0, 20),
        ("stop_token_ids", [], [0]),
        ("best_of", 1, 2),
        ("modalities", ["text"], ["text", "audio"]),
        ("thread", {"type": "create"}, {"type": "continue"}),
        (
            "context_management",
            {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            [{"type": "compaction"}],
        ),
    ],
)
def test_a_field_is_refused_only_if_its_value_matters(dialect, name, neutral, other):
    for value in (None, neutral):
        translated(dialect, "Hi", repeat_penalty=1.1, **{name: value})
    with pytest.raises(ApiError, match=name) as raised:
        translated(dialect, "Hi", repeat_penalty=1.1, **{name: other})
    assert (raised.value.status, raised.value.param) == (400, name)


@pytest.mark.parametrize(
    ("dialect", "fields", "wanted"),
    [
        ("chat", {}, (None, None, None)),
        ("chat", {"reasoning_effort": "low"}, (True, "low", None)),
        ("chat", {"reasoning_effort": "none"}, (False, None, None)),
        ("chat", {"chat_template_kwargs": {"reasoning_effort": "high"}}, (True, "high", None)),
        ("chat", {"chat_template_kwargs": {"thinking": False}}, (False, None, None)),
        ("chat", {"reasoning": {"enabled": True, "max_tokens": 9}}, (True, None, 9)),
        ("chat", {"thinking_budget_tokens": 0}, (None, None, 0)),
        ("chat", {"thinking": {"type": "disabled"}}, (False, None, None)),
        ("responses", {"reasoning": {"effort": "xhigh"}}, (True, "xhigh", None)),
        ("messages", {}, (False, None, None)),
        ("messages", {"output_config": {"effort": "low"}}, (False, "low", None)),
        ("messages", {"thinking": {"type": "enabled", "budget_tokens": 99}}, (True, None, 99)),
        ("messages", {"chat_template_kwargs": {"enable_thinking": True}}, (True, None, None)),
        (
            "messages",
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}},
            (True, "max", None),
        ),
    ],
)
def test_reasoning_in_each_dialects_words(dialect, fields, wanted):
    request = translated(dialect, "Hi", **fields)
    assert (request.options.think, request.effort, request.thinking_budget) == wanted


def test_a_history_can_change_the_effort():
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    assert translated("responses", update, "Hi", reasoning={"effort": "high"}).effort == "low"
    update = {"role": "system", "output_config": {"effort": "low"}}
    assert translated("messages", "Hi", update, output_config={"effort": "high"}).effort == "low"


@each_dialect
def test_the_fields_of_other_servers_are_honoured(dialect):
    fields = {"n_predict": 5, "stop": "x", "samplers": ["min_p", "temperature"], "top_k": 40}
    request = translated(dialect, "Hi", verbosity="low", chat_template_kwargs={"a": 1}, **fields)
    options = request.options
    assert (options.max_tokens, options.stop, options.temperature_last) == (5, ("x",), True)
    assert (options.sampling, request.template_variables) == ({"top_k": 0, "top_p": 1}, {"a": 1})
    assert request.messages[0].text == "Keep your answers brief."


@each_dialect
def test_grammars_and_schemas_hold_the_answer(scripted, dialect):
    for fields in (
        {"grammar": 'root ::= "1" "2"'},
        {"json_schema": {"const": 12}},
        {"guided_choice": ["12"]},
        {"structured_outputs": {"json": {"enum": [12]}}},
    ):
        assert answer(scripted, dialect, "Hi", **fields) == "12"
    for fields in ({"grammar": "root ::= ("}, {"grammar": 'root ::= "1"', "json_schema": {"a": 1}}):
        refusal = post(scripted, dialect, "Hi", stream=True, **fields)
        assert (refusal.status_code, "grammar" in refusal.text) == (400, True)


def test_ignore_eos_goes_on_to_the_limit(scripted):
    usage = post(scripted, "chat", "Hi", ignore_eos=True, max_tokens=30).json()["usage"]
    assert usage["completion_tokens"] == 30


@each_dialect
def test_truncation_leaves_out_old_turns(scripted, dialect):
    turns = ["x" * CONTEXT, ("assistant", "No."), "otter-7"]
    assert post(scripted, dialect, *turns, truncation="disabled").status_code == 400
    assert answer(scripted, dialect, *turns, truncation="auto") == SEEN


def test_a_prompt_that_is_too_long_is_reported_as_agents_expect(scripted):
    long = "x" * CONTEXT
    message = post(scripted, "messages", long).json()["error"]["message"]
    tokens, most = map(int, re.match(r"prompt is too long: (\d+) tokens > (\d+)", message).groups())
    assert tokens > most == CONTEXT
    refusal = post(scripted, "responses", long, stream=True)
    assert refusal.json()["error"]["code"] == "context_length_exceeded"
    assert f"maximum context length is {CONTEXT}" in refusal.text
    for_codex = post(scripted, "responses", long, stream=True, headers={"originator": "codex_exec"})
    last = events(for_codex.raise_for_status())[-1]
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"


@pytest.mark.slow
def test_messages_tells_a_full_context_from_the_token_limit(scripted):
    full = post(scripted, "messages", "x" * (CONTEXT - 80) + "Ramble.", max_tokens=999)
    assert full.json()["stop_reason"] == "model_context_window_exceeded"
    cut = post(scripted, "messages", "Ramble.", max_tokens=3)
    assert cut.json()["stop_reason"] == "max_tokens"
