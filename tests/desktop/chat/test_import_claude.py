"""Claude's export."""

import json
from datetime import UTC, datetime

import msgspec
import pytest

from backends.protocol.failure import HomespunError
from desktop.chat.transfer import extracts
from desktop.chat.transfer.claude import read_chat
from desktop.chat.transfer.entries import LARGEST_ENTRY
from desktop.store.attachments import Contents, Section
from tests.support.exports import (
    bring,
    claude_chat,
    claude_message,
    outline,
    tool_result,
    tool_use,
    zipped,
)
from tests.support.other_apps import put
from tests.support.reading import INPUTS


@pytest.fixture
def chats(app):
    return app.chats


def messages_of(*messages):
    return [saved.message for saved in read_chat(claude_chat(*messages)).whole.messages]


def attached_text(chats, part):
    (file,) = msgspec.json.decode(chats.blobs.get(part.contents), type=Contents).files
    return msgspec.json.decode(chats.blobs.get(file.sections), type=list[Section])[0].text


def test_the_file_alone(chats):
    assert str(bring(chats, INPUTS / "claude-export-a.json")) == "Imported 1 chat."
    assert outline(chats, "Bread")[1] == ["How long should dough rest?", "About forty minutes."]
    began, chat = datetime(2026, 5, 1, 10, tzinfo=UTC).timestamp(), chats.require("Bread")
    times = [chat.created_at, *(saved.created_at for saved in chats.branch(chat)), chat.updated_at]
    assert [time - began for time in times] == [0, 1, 2, 60]


def test_the_zip_with_thoughts_tools_and_files_and_twice_adds_only_what_is_new(chats, tmp_path):
    files = {
        "users.json": [{"uuid": "u", "full_name": ""}],
        "projects.json": [
            {"name": "Help", "prompt_template": "", "docs": [{}], "is_starter_project": True},
            {"name": "Boat", "prompt_template": "Be brief.", "docs": []},
        ],
        "memories.json": [{"conversations_memory": "Sails."}],
        "conversations.json": [chat := claude_chat()],
    }
    assert bring(chats, zipped(tmp_path / "a.zip", files)).problems == [
        "Claude's memory was left out.",
    ]
    question, reply = chats.branch(chats.require("Port"))
    (upload,) = question.message.attachments
    assert (upload.name, attached_text(chats, upload)) == ("port.pdf", "Berth 4")
    assert question.message.text == "[Attached: map.png]\n\nHigh tide?"
    assert [(each.reasoning, each.text) for each in reply.message.rounds] == [
        ("Look it up.", "Searching."),
        ("", ""),
        ("", "At six.\n\nSources: <https://a.test/t>"),
    ]
    results = reply.message.results
    assert [
        (call.name, call.arguments, results[call.id].text, results[call.id].outcome)
        for call in reply.message.calls
    ] == [
        ("web_search", {"query": "tide"}, "Tides\nhttps://a.test/t", "done"),
        ("repl", {"code": "1/0"}, "No", "failed"),
    ]
    assert (reply.details.model, reply.details.finish_reason) == ("Claude", "cancelled")

    assert bring(chats, tmp_path / "a.zip").unchanged == 1
    chat["chat_messages"].append(claude_message("more", "human", "Thanks"))
    assert bring(chats, zipped(tmp_path / "b.zip", files)).updated == 1
    assert len(chats.whole(chats.require("Port")).messages) == 3


@pytest.mark.parametrize("step", [1, -1])
def test_branches_follow_their_parents_and_the_newest_is_shown(chats, tmp_path, step):
    root = "00000000-0000-4000-8000-000000000000"
    parents = {"q": root, "a": "q", "retry": "q", "edit": root, "on": "a", "orphan": "gone"}
    messages = [
        claude_message(name, "human", name, parent_message_uuid=parent, created_at=at)
        for at, (name, parent) in enumerate(parents.items(), 1)
    ]
    bring(chats, put(tmp_path / "c.json", json.dumps([claude_chat(*messages[::step])])))
    links, shown = outline(chats, "Port")
    assert {child: parent for parent, child in links} == parents | {
        "q": None,
        "edit": None,
        "orphan": "on",
    }
    assert shown == ["q", "a", "on", "orphan"]


def edit(old, new):
    return tool_use("artifacts", {"command": "update", "id": "x", "old_str": old, "new_str": new})


def test_an_artifact_is_shown_as_each_branch_left_it():
    made = {"id": "x", "title": "Sum", "language": "Python", "content": "a = 1 + 2"}
    failure = tool_result("artifacts", is_error=True)
    first, twice, other, failed = messages_of(
        claude_message("a", "assistant", "Here.", tool_use("artifacts", made)),
        claude_message("b", "assistant", edit("1", "3"), edit("2", "4"), parent_message_uuid="a"),
        claude_message("c", "assistant", edit("a", "b"), parent_message_uuid="a"),
        claude_message("d", "assistant", edit("1", "5"), failure, parent_message_uuid="a"),
    )
    assert [first.text, twice.text, other.text] == [
        "Here.\n\n**Sum**\n\n```python\na = 1 + 2\n```",
        "**Sum**\n\n```python\na = 3 + 4\n```",
        "**Sum**\n\n```python\nb = 1 + 2\n```",
    ]
    assert (failed.text, failed.calls[0].arguments["new_str"]) == ("", "5")


def test_endless_edits_stay_as_calls_past_the_limit():
    made = tool_use("artifacts", {"id": "x", "content": "a" * (LARGEST_ENTRY // 64)})
    (reply,) = messages_of(claude_message("a", "assistant", made, *[edit("a", "a")] * 70))
    assert (len(reply.calls), len(reply.text) > LARGEST_ENTRY // 64) == (70 - 64, True)


@pytest.mark.parametrize(
    ("message", "text", "reasoning"),
    [
        (
            {
                "text": ' Hi\n<antThinking>Hm</antThinking><antArtifact title="A &amp; B" '
                'type="text/html">\n<b>\n</antArtifact>\nBye'
            },
            "Hi\n\n**A & B**\n\n```html\n<b>\n```\n\nBye",
            "Hm",
        ),
        (
            {"text": "```\nThis block is not supported on your current device yet.\n```\nSo"},
            "[Not imported: a tool step]\nSo",
            "",
        ),
        (
            {"content": [tool_use("create_file", {"path": "/out/a.md", "file_text": "# A"})]},
            "**a.md**\n\n# A",
            "",
        ),
        ({"content": [{"type": "thinking", "summaries": [{"summary": "Gist"}]}]}, "", "Gist"),
        ({"content": [{"type": "voice_note", "text": "Said"}]}, "Said", ""),
        ({"content": [{"type": "new_kind"}]}, "[Not imported: new kind]", ""),
    ],
)
def test_older_and_rarer_shapes(message, text, reasoning):
    (reply,) = messages_of({"sender": "assistant", **message})
    assert (reply.text, reply.reasoning) == (text, reasoning)


def test_arguments_that_the_store_cannot_hold_are_made_fit(chats, tmp_path):
    call = tool_use("t", {"half": "\ud83d", "nan": float("nan")})
    path = put(tmp_path / "c.json", json.dumps(claude_chat(claude_message("a", "assistant", call))))
    assert (bring(chats, path).imported, bring(chats, path).unchanged) == (1, 1)
    (reply,) = chats.branch(chats.require("Port"))
    assert reply.message.calls[0].arguments == {"half": "\ufffd", "nan": "NaN"}


def test_an_attachment_over_the_limit_is_cut_and_named(chats, tmp_path, monkeypatch):
    monkeypatch.setattr(extracts, "LONGEST_TEXT", 5)
    report = bring(chats, put(tmp_path / "c.json", json.dumps(claude_chat())))
    assert report.problems == ["port.pdf in “Port” is cut at 5 characters."]
    question, _ = chats.branch(chats.require("Port"))
    assert attached_text(chats, question.message.attachments[0]) == "Berth"


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        (None, "missing or malformed"),
        ([claude_message("a", "human", "x", parent_message_uuid="a")], "form a loop"),
        ([claude_message("a", "human", "")], "none of its text"),
    ],
)
def test_a_bad_chat_is_named(chats, tmp_path, messages, said):
    path = put(tmp_path / "c.json", json.dumps([claude_chat() | {"chat_messages": messages}]))
    with pytest.raises(HomespunError, match=f"“Port”.*{said}"):
        bring(chats, path)
