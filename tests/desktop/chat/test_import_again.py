"""A later copy of a chat completes what is here, or branches from it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import CallPart, Message, ReasoningPart, ResultPart, TextPart
from backends.protocol.results import Trace
from desktop.chat.transfer.chat_json import as_json
from desktop.store import backups, purging
from desktop.store.merge import merge
from desktop.store.records import Chat, ReplyDetails, SavedMessage, WholeChat
from desktop.store.restore import restore
from desktop.store.search import search
from tests.support.exports import bring, lm_studio_chat, node, outline
from tests.support.other_apps import put

RUNNING, DONE = ReplyDetails("m"), ReplyDetails("m", finish_reason="stop", tokens=9)
CALL = CallPart("1", "add", {"a": 1})
STAGES = [
    (TextPart(""),),
    (ReasoningPart("Let"), TextPart("")),
    (ReasoningPart("Let me"), TextPart("Adding."), CALL),
    (ReasoningPart("Let me"), TextPart("Adding."), replace(CALL, server="sums")),
]
STAGES += [(*STAGES[-1], ResultPart("1", "2"), TextPart(text)) for text in ("It is", "It is two.")]


@pytest.fixture
def chats(app):
    return app.chats


def copy_of(*texts, updated=1, key="c", ids="abcdef"):
    """A chat with no branches. Its messages' ids are the same in every copy."""
    messages = [
        SavedMessage(
            key + ids[at],
            key + ids[at - 1] if at else None,
            Message.of(role := ("user", "assistant")[at % 2], text),
            DONE if role == "assistant" else None,
            at + 1,
        )
        for at, text in enumerate(texts)
    ]
    return WholeChat(Chat(key, key, "", "", messages[-1].id, 1, updated), messages)


def with_reply(parts, details, trace=None):
    whole = copy_of("q", "")
    reply = replace(whole.messages[1], message=Message("assistant", parts), details=details)
    return WholeChat(whole.chat, [whole.messages[0], reply], {reply.id: trace} if trace else {})


@pytest.mark.parametrize("stage", range(len(STAGES)))
def test_a_reply_that_was_exported_while_it_ran_is_completed(chats, tmp_path, stage):
    finished = with_reply(STAGES[-1], DONE, Trace([7], ["It is two."], [0.5]))
    early = put(tmp_path / "early.json", as_json(with_reply(STAGES[stage], RUNNING)))
    late = put(tmp_path / "late.json", as_json(finished))
    assert (bring(chats, early).imported, bring(chats, late).updated) == (1, 1)
    assert (bring(chats, early).unchanged, bring(chats, late).unchanged) == (1, 1)
    assert chats.whole(chats.require("c")) == finished
    assert [found.message_id for found in search(chats, "two")] == ["cb"]


def test_a_completed_reply_drops_the_trace_of_its_start(chats):
    stopped = ReplyDetails(finish_reason="cancelled")
    merge(chats, with_reply((TextPart("It"),), stopped, Trace([7], ["It"], [0.5])))
    assert merge(chats, copy_of("q", "It is")) == (False, 1)
    assert chats.trace("cb") is None


def test_any_other_difference_is_a_branch_with_its_own_descendants(chats):
    merge(chats, copy_of("q", "yes", "why?", "so"))
    other = copy_of("q", "no", "why?", "bec", updated=2)
    assert [merge(chats, other)[1] for _ in range(2)] == [3, 0]
    assert outline(chats, "c")[1] == ["q", "no", "why?", "bec"]
    assert merge(chats, copy_of("q", "no", "why?", "because", "thanks")) == (False, 2)
    assert paths(chats, "c") == [
        ("q", "no", "why?", "because", "thanks"),
        ("q", "yes", "why?", "so"),
    ]


def paths(chats, key):
    whole, tree = chats.whole(chats.require(key)), chats.tree(key)
    texts = {saved.id: saved.message.text for saved in whole.messages}
    leaves = set(texts) - set(tree.parents.values())
    return sorted(tuple(map(texts.get, tree.path_to(leaf))) for leaf in leaves)


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.text("xy", max_size=2), min_size=1, max_size=4), min_size=2, max_size=4),
)
def test_no_copy_is_lost_and_none_is_added_twice(chats, copies):
    key = f"c{len(chats.recent())}"
    for texts in copies:
        merge(chats, copy_of(*texts, key=key))
    found = paths(chats, key)
    for texts in copies:
        assert any(len(p) >= len(texts) and all(map(str.startswith, p, texts)) for p in found)
        assert merge(chats, copy_of(*texts, key=key)) == (False, 0)
    assert merge(chats, chats.whole(chats.require(key))) == (False, 0)


def test_two_computers_that_branched_apart_end_with_the_same_branches(chats):
    merge(chats, copy_of("q", "mine", "more"))
    merge(chats, copy_of("q", "theirs", "more"))
    exported = chats.whole(chats.require("c"))
    chats.delete("c")
    purging.empty_bin(chats)
    merge(chats, copy_of("q", "theirs", "more"))
    assert [merge(chats, exported)[1] for _ in range(2)] == [2, 0]
    assert paths(chats, "c") == [("q", "mine", "more"), ("q", "theirs", "more")]


def test_replies_that_only_say_the_same_stay_apart(chats):
    merge(chats, copy_of("q", "yes"))
    again = copy_of("q", "yes", ids="az")
    again.messages[1] = replace(again.messages[1], created_at=9)
    assert merge(chats, again) == (False, 1)


def test_a_copy_that_lost_a_message_doubles_nothing(chats):
    merge(chats, copy_of("q", "lost", "next", "last"))
    whole = copy_of("q", "lost", "next", "last")
    whole.messages[1:3] = [replace(whole.messages[2], parent_id="ca")]
    assert merge(chats, whole) == (False, 0)


def test_a_backup_mends_a_damaged_reply_and_never_shortens_one(chats):
    merge(chats, with_reply((TextPart("It"),), RUNNING))
    backup = backups.back_up(chats)
    merge(chats, copy_of("q", "It is"))
    assert restore(chats, backup, CancelToken())[:2] == (0, 0)
    chats.database.write(("UPDATE messages SET parts = '[{' WHERE id = 'cb'", ()))
    assert restore(chats, backup, CancelToken())[:2] == (0, 1)
    (reply,) = chats.messages(["cb"])
    assert (reply.message.text, reply.details) == ("It", RUNNING)


def chatgpt(thoughts, text):
    content = {"content_type": "thoughts", "thoughts": [{"content": thoughts}]}
    nodes = [node("q", None, "user", "q"), node("t", "q", "assistant", content, create_time=5)]
    if text:
        nodes.append(node("a", "t", "assistant", text, create_time=6))
    chat = {"id": "1", "title": "c", "mapping": {each["id"]: each for each in nodes}}
    return "conversations.json", json.dumps([chat])


def lm_studio(thoughts, text):
    chat = lm_studio_chat() | {"name": "c"}
    question, reply, _ = chat["messages"]
    for step, words in zip(reply["versions"][0]["steps"], (thoughts, text), strict=False):
        step["content"][0]["text"] = words
    chat["messages"] = [question, {"versions": reply["versions"][:1]}]
    return "1.conversation.json", json.dumps(chat)


def jan(thoughts, text):
    reply = f"<think>{thoughts}" + f"</think>{text}" * bool(text)
    lines = [
        {"id": "q", "role": "user", "content": "c"},
        {"id": "a", "role": "assistant", "content": reply},
    ]
    return "t/messages.jsonl", "\n".join(map(json.dumps, lines))


@pytest.mark.parametrize("is_late_first", [False, True])
@pytest.mark.parametrize("cut", [("Let", ""), ("Let me", "It is")])
@pytest.mark.parametrize("source", [chatgpt, lm_studio, jan])
def test_another_apps_reply_is_completed_too(chats, tmp_path, source, cut, is_late_first):
    early, late = (
        put(tmp_path / folder / name, text)
        for folder, (name, text) in (("1", source(*cut)), ("2", source("Let me", "It is two.")))
    )
    first, second = (late, early) if is_late_first else (early, late)
    assert (bring(chats, first).imported, bring(chats, second).unchanged) == (1, is_late_first)
    assert (bring(chats, early).unchanged, bring(chats, late).unchanged) == (1, 1)
    _, reply = chats.whole(chats.require("c")).messages
    assert (reply.message.reasoning, reply.message.text) == ("Let me", "It is two.")
