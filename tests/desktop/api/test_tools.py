"""Each kind of tool that a client runs is offered, and its calls come back in their own shape."""

import json

import pytest

from desktop.api.errors import ApiError
from tests.support.api import said
from tests.support.dialects import PATHS, answer, events, function, post, translated
from tests.support.rig import ADD
from tests.support.scripted import CALLS

each_dialect = pytest.mark.parametrize("dialect", PATHS)
streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
PATCH = CALLS["patch"]["input"]
GRAMMAR = {"syntax": "lark", "definition": 'start: "*** Begin"'}


def offered(dialect, *turns, **fields):
    return [tool.name for tool in translated(dialect, "Hi", *turns, **fields).tool_config.tools]


def output_of(api, streamed, given, **options):
    options |= {"model": "default", "input": given}
    if not streamed:
        return api.openai.responses.create(**options).output
    streamed = list(api.openai.responses.create(**options, stream=True))
    done = [each.item for each in streamed if each.type == "response.output_item.done"]
    assert done == streamed[-1].response.output
    return done


@each_dialect
def test_a_call_that_misses_its_schema_is_passed_on_and_an_unreadable_one_is_not(scripted, dialect):
    tools = [function(dialect)]
    passed = post(scripted, dialect, "Call add wrongly.", tools=tools)
    assert '"name":"add"' in passed.text and "malformed_tool_calls" not in passed.text
    withheld = post(scripted, dialect, "Stumble.", tools=tools).json()
    (problem,) = withheld.get("choices", [withheld])[0]["malformed_tool_calls"]
    assert problem["text"] == answer(scripted, dialect, "Stumble.", tools=tools)


@each_dialect
def test_strict_reaches_the_engine(dialect):
    tools = [function(dialect, strict=True), function(dialect, "other")]
    config = translated(dialect, "Hi", tools=tools).tool_config
    assert [tool.strict for tool in config.tools] == [True, False]


@each_dialect
def test_a_clouds_tools_are_ignored_unless_one_is_forced(scripted, dialect):
    cloud = [
        {"type": "web_search"},
        {"type": "web_search_20250305", "name": "web_search"},
        {"type": "mcp_toolset", "mcp_server_name": "notes"},
        {"type": "shell", "environment": {"type": "container_auto"}},
    ]
    tools = [*cloud, function(dialect)]
    assert offered(dialect, tools=tools, web_search_options={}) == ["add"]
    choice = {"type": "tool", "name": "web_search"} if dialect == "messages" else cloud[0]
    forced = post(scripted, dialect, "Hi", tools=tools, tool_choice=choice)
    assert (forced.status_code, "web_search" in forced.text) == (400, True)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
@pytest.mark.parametrize("mode", ["auto", "required"])
def test_allowed_tools(dialect, mode):
    def config(*names):
        allowed = {"mode": mode, "tools": [function(dialect, name) for name in names]}
        choice = {"allowed_tools": allowed} if dialect == "chat" else allowed
        tools, choice = [function(dialect, n) for n in "abc"], choice | {"type": "allowed_tools"}
        return translated(dialect, "Hi", tools=tools, tool_choice=choice).tool_config

    assert [tool.name for tool in config("a", "c").tools] == ["a", "c"]
    assert config("a", "c").must_call == (("a", "c") if mode == "required" else ())
    with pytest.raises(ApiError, match="“d”"):
        config("d")


@streamed_or_not
def test_legacy_functions_are_answered_in_their_own_shape(scripted, streamed):
    options = {"model": "default", "functions": [{"name": "add", "parameters": ADD.parameters}]}
    create, messages = scripted.openai.chat.completions, said("Call add.")
    if streamed:
        chunks = [c.choices[0] for c in create.create(messages=messages, stream=True, **options)]
        (call,) = filter(None, (each.delta.function_call for each in chunks))
        reason = chunks[-1].finish_reason
    else:
        (choice,) = create.create(messages=messages, **options).choices
        call, reason = choice.message.function_call, choice.finish_reason
    assert (reason, call.name, json.loads(call.arguments)) == ("function_call", "add", CALLS["add"])
    turns = [
        *messages,
        {"role": "assistant", "content": None, "function_call": call.model_dump()},
        {"role": "function", "name": "add", "content": "sum=42"},
    ]
    assert create.create(messages=turns, **options).choices[0].message.content == "It is 42."
    request = translated("chat", *turns, **options, function_call={"name": "add"})
    assert (len(request.messages[-1].results), request.tool_config.must_call) == (1, ("add",))


def test_a_custom_tool_on_chat_completions(scripted):
    custom = {"name": "patch", "format": {"type": "grammar", "grammar": GRAMMAR}}
    tools, create = [{"type": "custom", "custom": custom}], scripted.openai.chat.completions.create
    message = create(model="default", messages=said("Call patch."), tools=tools).choices[0].message
    (call,) = message.tool_calls
    assert (call.type, call.custom.name, call.custom.input) == ("custom", "patch", PATCH)
    stream = events(post(scripted, "chat", "Call patch.", tools=tools, stream=True))
    assert stream[-2]["choices"][0]["delta"]["tool_calls"][0]["custom"]["input"] == PATCH
    request = translated("chat", message.model_dump(), ("result", call.id, "Done."), tools=tools)
    assert request.messages[0].calls[0].arguments == CALLS["patch"]
    assert GRAMMAR["definition"] in request.tool_config.tools[0].description


@streamed_or_not
@pytest.mark.parametrize(
    ("name", "tool", "fields"),
    [
        (
            "patch",
            {"type": "custom", "name": "patch", "format": {"type": "grammar"} | GRAMMAR},
            {"type": "custom_tool_call", "name": "patch", "input": PATCH},
        ),
        (
            "maths__add",
            {
                "type": "namespace",
                "name": "maths",
                "description": "Sums.",
                "tools": [function("responses")],
            },
            {"type": "function_call", "name": "add", "namespace": "maths"},
        ),
        ("shell", {"type": "shell"}, {"type": "shell_call", "action": CALLS["shell"]}),
        (
            "local_shell",
            {"type": "local_shell"},
            {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"], "env": {}}},
        ),
        ("apply_patch", {"type": "apply_patch"}, {"operation": CALLS["apply_patch"]}),
        ("computer", {"type": "computer"}, {"type": "computer_call"} | CALLS["computer"]),
        (
            "tool_search",
            {"type": "tool_search", "execution": "client"},
            {"type": "tool_search_call", "execution": "client", "arguments": {"query": "sums"}},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_tool_goes_round_on_responses(scripted, streamed, name, tool, fields):
    tools = [function("responses"), tool]
    (item,) = output_of(scripted, streamed, f"Call {name}.", tools=tools)
    call = item.model_dump(exclude_none=True)
    assert fields.items() <= call.items()
    result = {"type": f"{item.type}_output", "call_id": item.call_id, "output": "sum=42"}
    (past,) = translated("responses", call, result, tools=tools).messages
    assert (past.calls[0].name, len(past.results)) == (name, 1)
    assert CALLS[name].items() <= past.calls[0].arguments.items()
    assert answer(scripted, "responses", f"Call {name}.", call, result, tools=tools) == "It is 42."


def test_a_custom_tools_input_is_streamed_as_text(scripted):
    tools = [{"type": "custom", "name": "patch"}]
    stream = events(post(scripted, "responses", "Call patch.", tools=tools, stream=True))
    added, delta, done = stream[2:5]
    assert (added["item"]["input"], delta["delta"], done["input"]) == ("", PATCH, PATCH)
    assert delta["type"] == "response.custom_tool_call_input.delta"
    assert stream[-1]["response"]["tools"] == tools


def test_a_tool_in_a_namespace_keeps_its_name_if_no_other_has_it(scripted):
    tools = [{"type": "namespace", "name": "mcp__maths", "tools": [function("responses")]}]
    (call,) = post(scripted, "responses", "Call add.", tools=tools).json()["output"]
    assert (call["name"], call["namespace"]) == ("add", "mcp__maths")


def test_deferred_tools_wait_for_a_search_that_the_client_runs():
    deferred = [function("responses", name, defer_loading=True) for name in "ab"]
    search = {"type": "tool_search", "execution": "client"}
    found = {"type": "tool_search_output", "call_id": "s", "tools": [function("responses", "b")]}
    assert offered("responses", tools=[*deferred, {"type": "tool_search"}]) == ["a", "b"]
    assert offered("responses", tools=[*deferred, search]) == ["tool_search"]
    assert offered("responses", found, tools=[*deferred, search]) == ["b", "tool_search"]
    assert offered("responses", found, tools=[search]) == ["tool_search", "b"]

    deferred = [function("messages", name, defer_loading=True) for name in "ab"]
    in_cloud = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    tools = [*deferred, function("messages", "ToolSearch")]
    found = ("result", "s", [{"type": "tool_reference", "tool_name": "b"}])
    assert offered("messages", tools=[*deferred, in_cloud]) == ["a", "b"]
    assert offered("messages", tools=tools) == ["ToolSearch"]
    assert offered("messages", found, tools=tools) == ["b", "ToolSearch"]


def test_a_history_can_add_and_remove_tools():
    definition = {"type": "tool_definition", "definition": function("messages", "b")}
    changes = [
        {"type": "tool_addition", "tool": definition},
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "a"}},
    ]
    assert offered("messages", ("system", changes), tools=[function("messages", "a")]) == ["b"]
    added = {"type": "additional_tools", "role": "developer", "tools": [function("responses")]}
    assert offered("responses", added) == ["add"]


@pytest.mark.parametrize(
    ("name", "tool", "toolset"),
    [
        ("bash", {"type": "bash_20250124", "name": "bash"}, None),
        ("navigate", {"type": "browser_toolset_20260801"}, "browser"),
    ],
)
def test_tools_that_anthropic_defines(scripted, name, tool, toolset):
    options = {"model": "default", "max_tokens": 200, "messages": said(f"Call {name}.")}
    with scripted.anthropic.beta.messages.stream(**options, tools=[tool]) as stream:
        (call,) = stream.get_final_message().content
    assert (call.name, call.input, call.toolset_name) == (name, CALLS[name], toolset)


def test_a_toolsets_members_follow_its_configs():
    configs = {"navigate": {"enabled": False}, "read_console": {"enabled": True}}
    toolsets = [{"type": f"{name}_toolset_20260801"} for name in ("browser", "computer")]
    names = set(offered("messages", tools=[toolsets[0] | {"configs": configs}, toolsets[1]]))
    assert {"read_console", "browser__screenshot", "computer__screenshot"} <= names
    assert not {"navigate", "javascript_exec"} & names


@each_dialect
def test_too_many_tools_or_two_of_one_name_are_refused(dialect):
    for names, reason in ((range(257), "over 256"), ((1, 1), "same name")):
        with pytest.raises(ApiError, match=reason):
            offered(dialect, tools=[function(dialect, f"tool{n}") for n in names])


@streamed_or_not
def test_the_official_clients_complete_a_tool_loop_and_a_second_turn(scripted, streamed):
    def chat(messages):
        options = {"model": "default", "messages": messages, "tools": [function("chat")]}
        if not streamed:
            return scripted.openai.chat.completions.create(**options).choices[0].message
        with scripted.openai.chat.completions.stream(**options) as stream:
            return stream.get_final_completion().choices[0].message

    turns = [*said("Call add."), calling := chat(said("Call add."))]
    turns += [{"role": "tool", "tool_call_id": calling.tool_calls[0].id, "content": "sum=42"}]
    turns += [first := chat(turns), *said("And again?")]
    assert (first.content, chat(turns).content) == ("It is 42.", "Still 42.")

    def respond(items):
        return output_of(scripted, streamed, items, tools=[function("responses")])[0]

    turns = [*said("Call add."), calling := respond("Call add.")]
    turns += [{"type": "function_call_output", "call_id": calling.call_id, "output": "sum=42"}]
    turns += [first := respond(turns), *said("And again?")]
    assert (first.content[0].text, respond(turns).content[0].text) == ("It is 42.", "Still 42.")

    def message(messages):
        options = {"model": "default", "max_tokens": 200, "tools": [function("messages")]}
        if not streamed:
            return scripted.anthropic.messages.create(messages=messages, **options).content
        with scripted.anthropic.messages.stream(messages=messages, **options) as stream:
            return stream.get_final_message().content

    calling = message(said("Call add."))
    result = {"type": "tool_result", "tool_use_id": calling[0].id, "content": "sum=42"}
    turns = [*said("Call add."), {"role": "assistant", "content": calling}, *said([result])]
    turns += [{"role": "assistant", "content": (first := message(turns))}, *said("And again?")]
    assert (first[0].text, message(turns)[0].text) == ("It is 42.", "Still 42.")
