"""A history that a client can produce gets an answer, in every dialect."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.messages import Message, TextPart
from desktop.api import images
from desktop.api.history import HistoryBuilder, history_call
from tests.support import files
from tests.support.dialects import PATHS, answer, function, post, translated
from tests.support.scripted import SEEN, UNSEEN

each_dialect = pytest.mark.parametrize("dialect", PATHS)
SUM = {"a": 1, "b": 2}


def encoded(data):
    return base64.b64encode(data).decode()


def pairs(request):
    """Each call's arguments, with its result."""
    return [
        (call.arguments, message.results[call.id].text if call.id in message.results else None)
        for message in request.messages
        for call in message.calls
    ]


def file_part(dialect, data, name="a.pdf"):
    if dialect == "messages":
        source = {"type": "base64", "media_type": "application/pdf", "data": encoded(data)}
        return {"type": "document", "source": source, "title": name}
    file = {"filename": name, "file_data": f"data:application/pdf;base64,{encoded(data)}"}
    return {"type": "file", "file": file} if dialect == "chat" else {"type": "input_file"} | file


def image_part(dialect, data):
    if dialect == "messages":
        return {"type": "image", "source": {"type": "base64", "data": encoded(data)}}
    return {"type": "image_url", "image_url": f"data:image/png;base64,{encoded(data)}"}


@each_dialect
@pytest.mark.parametrize(
    "turns",
    [
        [("system", "Be brief."), ("call", "a", SUM), ("result", "a", "otter-7")],
        ["Hi", ("call", "a", '{"a": 1, "b'), ("result", "a", "otter-7")],
        ["Hi", ("call", "a", '{"a": "otter-7'), ("result", "a", "Bad JSON."), "Well?"],
        ["Hi", ("call", "a", "[" * 5000), ("result", "a", "otter-7")],
        [("result", "gone", "otter-7")],
        ["Hi", ("assistant", "Hello."), ("result", "gone", "otter-7"), "Well?"],
        ["Hi", ("result", "a", "otter-7"), ("call", "a", SUM)],
        ["Hi", ("call", "a", SUM), ("result", "a", "Running."), ("result", "a", "otter-7")],
        ["Hi", ("call", "a", SUM), "Stop. otter-7"],
        ["Hi", ("call", "a", SUM), ("result", "a", {"found": ["otter-7"]})],
        ["Hi", ("assistant", ""), ("system", "otter-7"), ""],
    ],
    ids=[
        *("no user turn", "broken arguments", "they are still shown", "deep arguments"),
        *("only an orphan", "an orphan", "result before call", "two results", "no result"),
        *("a result of JSON", "empty turns"),
    ],
)
def test_a_broken_history_reaches_the_model(scripted, dialect, turns):
    assert answer(scripted, dialect, *turns, tools=[function(dialect)]) == SEEN


@each_dialect
@pytest.mark.parametrize(
    "turns",
    [
        ["otter-\ud83d"],
        [("call", "a", SUM), ("result", "a", "🦦 otter-\ud83e")],
        [("call", "a", '{"a": "otter-\\ude00"}'), ("result", "a", "Done.")],
    ],
    ids=["question", "result", "escaped in arguments"],
)
def test_half_a_surrogate_pair_becomes_the_replacement_character(scripted, dialect, turns):
    assert answer(scripted, dialect, "Hi", *turns) == "It is cut."


@each_dialect
def test_each_result_finds_its_call(dialect):
    one, two = {"n": 1}, {"n": 2}
    both = [(one, "1"), (two, "2")]
    for turns in (
        [("call", "a", one), ("call", "b", two), ("result", "b", "2"), ("result", "a", "1")],
        [("call", "a", one), ("call", "a", two), ("result", "a", "1"), ("result", "a", "2")],
        [("call", None, one), ("call", None, two), ("result", None, "1"), ("result", "x", "2")],
        [("call", "a", one), ("result", "a", "1"), ("call", "a", two), ("result", "a", "2")],
        [("call", "a", one), "Go", ("call", "b", two), ("result", "b", "2"), ("result", "a", "1")],
        [("result", "a", "1"), ("call", "a", one), ("call", "b", two), *[("result", "b", "2")] * 2],
    ):
        request = translated(dialect, "Hi", *turns)
        assert pairs(request) == both, turns
        assert {each.text for each in request.messages} <= {"Hi", "Go", ""}


@pytest.mark.parametrize(
    ("given", "read"),
    [("", {}), ("null", {}), ('"{\\"a\\": 1}"', {"a": 1}), ("[1]", {"invalid_json": "[1]"})],
)
def test_arguments_as_clients_write_them(given, read):
    assert history_call("a", "add", given).arguments == read


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["user", "assistant", "call", "result"]),
            st.sampled_from([None, "a", "b"]),
            st.booleans(),
        )
    )
)
def test_any_order_of_turns_keeps_each_text_and_call_once(steps):
    history = HistoryBuilder()
    for number, (kind, key, joins) in enumerate(steps):
        text = [TextPart(f"<{number}>")]
        if kind == "result":
            history.add_result(key, text)
        elif kind == "call":
            history.add("assistant", [history_call(key, f"<{number}>", None)], joins)
        else:
            history.add(kind, text, joins)
    rounds = [each for message in history.messages for each in message.rounds]
    shown = "".join(each.text + "".join(call.name for call in each.calls) for each in rounds)
    shown += "".join(r.results[c.id].text for r in rounds for c in r.calls if c.id in r.results)
    assert [shown.count(f"<{number}>") for number in range(len(steps))] == [1] * len(steps)


@each_dialect
def test_a_last_message_from_the_assistant_is_carried_on(scripted, dialect):
    begun = ("assistant", "Once upon")
    for between in ([], [("call", "a", SUM), ("result", "a", "3")]):
        assert answer(scripted, dialect, "Tell a story.", *between, begun) == " a time."
    assert translated(dialect, begun).prefix.text == "Once upon"


def test_a_client_can_say_whether_its_last_message_is_finished():
    turns = ["Hi", ("assistant", "Once")]
    asked = translated("chat", *turns, continue_final_message=True, add_generation_prompt=False)
    assert asked.prefix == Message.of("assistant", "Once")
    assert translated("chat", *turns, continue_final_message=False).prefix is None
    finished = {"role": "assistant", "content": "Once", "status": "completed"}
    assert translated("responses", "Hi", finished).prefix is None


def test_the_billing_header_of_claude_code_is_dropped():
    header = "x-anthropic-billing-header: cc_version=2.1.0.a1; cc_entrypoint=cli; cch=5f2e1;"
    blocks = [{"type": "text", "text": text} for text in (header, "Be brief.")]
    for request in (
        translated("messages", "Hi", system=blocks),
        translated("messages", "Hi", system=f"{header}\n\nBe brief."),
        translated("chat", ("system", f"{header}Be brief."), "Hi"),
        translated("responses", "Hi", instructions=f"{header}\nBe brief."),
    ):
        assert request.messages[0] == Message.of("system", "Be brief.")


def test_speakers_are_named_once_there_are_two():
    ada, bo = ({"role": "user", "name": name, "content": "Hi"} for name in ("Ada", "Bo"))
    assert [each.text for each in translated("chat", ada, bo).messages] == ["Ada: Hi", "Bo: Hi"]
    assert translated("chat", ada).messages[0].text == "Hi"


TEXT = {"type": "text", "text": "otter-7"}


@pytest.mark.parametrize(
    "block",
    [
        {"type": "tool_reference", "tool_name": "otter-7"},
        {"type": "document", "source": {"type": "text", "data": "otter-7"}},
        {"type": "document", "source": {"type": "content", "content": [TEXT]}},
        {"type": "search_result", "source": "wiki", "title": "Otters", "content": [TEXT]},
        {"type": "browser_state", "tabs": [{"title": "otter-7"}]},
    ],
    ids=lambda block: block["type"],
)
def test_blocks_of_messages_are_read_as_text(scripted, block):
    assert answer(scripted, "messages", ("user", [block])) == SEEN
    assert answer(scripted, "messages", "Hi", ("call", "a", SUM), ("result", "a", [block])) == SEEN


def test_a_server_tools_blocks_are_a_call_and_its_result():
    found = {"type": "web_search_result", "title": "Otters", "encrypted_content": "xx"}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "otter"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [found]},
        {"type": "text", "text": "They swim."},
    ]
    request = translated("messages", "Hi", ("assistant", blocks), "Well?")
    assert pairs(request) == [({"query": "otter"}, '{"type":"web_search_result","title":"Otters"}')]
    assert request.messages[1].rounds[-1].text == "They swim."


def test_a_compaction_block_and_a_cleared_system_message_leave_the_history():
    summary = {"type": "compaction", "content": "We met."}
    hint = {"role": "system", "content": "Hurry.", "clear_at": "next_user_message"}
    turns = ["Old", ("assistant", [summary, {"type": "text", "text": "So."}]), hint, "New"]
    texts = [each.text for each in translated("messages", *turns).messages]
    assert texts == ["A summary of our chat so far:\nWe met.", "So.", "New"]


def test_items_that_agents_send_back(scripted):
    search = {"type": "search", "query": "otters"}
    shell = {"type": "exec", "command": ["ls"]}
    items = [
        {"type": "compaction", "encrypted_content": "xx"},
        {"type": "reasoning", "id": "rs_1", "summary": [], "content": None},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": search},
        {"type": "mcp_list_tools", "id": "m", "tools": [{"name": "a b", "input_schema": {}}]},
        {"type": "a_kind_from_next_year", "id": "n"},
        {"type": "local_shell_call", "id": "l", "call_id": "c", "action": shell},
        {"type": "local_shell_call_output", "id": "c", "output": "otter-7"},
    ]
    assert pairs(translated("responses", "Hi", *items)) == [
        (search, "completed"),
        (shell, "otter-7"),
    ]
    assert answer(scripted, "responses", "Hi", *items) == SEEN
    last = post(scripted, "responses", "Hi", {"type": "compaction_trigger"})
    assert (last.status_code, "compaction_trigger" in last.text) == (400, True)


@pytest.mark.slow
@each_dialect
def test_a_file_is_read_and_not_saved(scripted, dialect):
    part = file_part(dialect, files.pdf("The code is otter-7 today."))
    assert answer(scripted, dialect, ("user", [part])) == SEEN
    assert answer(scripted, dialect, "Hi", ("call", "a", SUM), ("result", "a", [part])) == SEEN
    stored = [path for path in scripted.home.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"is otter-7" in path.read_bytes()]


@pytest.mark.slow
@each_dialect
def test_what_cannot_be_read_is_refused_in_the_question_and_noted_after_it(
    scripted, dialect, closed_address
):
    linked = {
        "chat": {"type": "file", "file": {"file_id": "file-1"}},
        "responses": {"type": "input_file", "file_url": closed_address},
        "messages": {"type": "document", "source": {"type": "url", "url": closed_address}},
    }[dialect]
    for part, reason in (
        (linked, "Nothing is fetched"),
        (file_part(dialect, b"%PDF-"), "a.pdf is damaged"),
        (image_part(dialect, b"\x89PNG"), "picture is damaged"),
        ({"type": "input_audio"}, "input_audio"),
    ):
        refused = post(scripted, dialect, ("user", [part]))
        assert (refused.status_code, reason in refused.text) == (400, True), refused.text
        assert answer(scripted, dialect, ("user", [part]), ("assistant", "No."), "Hi") == UNSEEN
        assert answer(scripted, dialect, ("call", "a", SUM), ("result", "a", [part])) == UNSEEN


@pytest.mark.slow
@each_dialect
def test_a_tools_pictures_do_not_stop_a_model_that_cannot_see(scripted, dialect):
    part = image_part(dialect, files.picture("red"))
    shots = [part] * (images.MAX_IMAGES + 1)
    assert answer(scripted, dialect, "Hi", ("call", "a", SUM), ("result", "a", shots)) == UNSEEN
    assert "cannot see" in post(scripted, dialect, ("user", [part])).text
    assert "over 64 pictures" in post(scripted, dialect, ("user", shots)).text
