"""Chats in the shapes that other apps store them, and the means to import them."""

import json
import zipfile

from backends.protocol.cancel import CancelToken
from desktop.chat.transfer import importer


def bring(chats, path):
    return importer.import_chats(chats, path, lambda _: None, CancelToken())


def outline(chats, title):
    """Each message as (its parent's text, its text), and the branch that is shown."""
    whole = chats.whole(chat := chats.require(title))
    texts = {saved.id: saved.message.text for saved in whole.messages}
    links = [(texts.get(saved.parent_id), saved.message.text) for saved in whole.messages]
    return links, [saved.message.text for saved in chats.branch(chat)]


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(
                name, content if isinstance(content, str | bytes) else json.dumps(content)
            )
    return path


def node(name, parent, role, content, **message):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    return {
        "id": name,
        "parent": parent,
        "message": {"author": {"role": role}, "content": content, **message},
    }


def chatgpt_chat(title, question="Où est le café ?"):
    picture = {"content_type": "image_asset_pointer", "asset_pointer": "sediment://x"}
    thoughts = {"content_type": "thoughts", "thoughts": [{"summary": "Plan", "content": "Look."}]}
    nodes = [
        {"id": "root", "parent": None, "message": None},
        node("s", "root", "system", "", metadata={"is_visually_hidden_from_conversation": True}),
        node(
            "c",
            "s",
            "user",
            {"content_type": "user_editable_context", "user_instructions": "Be brief."},
        ),
        node("q", "c", "user", {"content_type": "multimodal_text", "parts": [picture, question]}),
        node(
            "a1",
            "q",
            "assistant",
            "Here.\ue200cite\ue202turn0\ue201",
            create_time=1.7e9 + 1,
            metadata={"model_slug": "gpt"},
        ),
        node("t", "q", "assistant", thoughts, create_time=1.7e9 + 2),
        node(
            "call", "t", "assistant", {"content_type": "code", "text": "find()"}, recipient="python"
        ),
        node("out", "call", "tool", {"content_type": "execution_output", "text": "42"}),
        node(
            "recap", "out", "assistant", {"content_type": "reasoning_recap", "content": "Thought"}
        ),
        node("a2", "recap", "assistant", "There.", recipient="all", metadata=None),
    ]
    mapping = {each["id"]: each for each in reversed(nodes)}
    return {
        "title": title,
        "id": title,
        "create_time": 1.7e9,
        "update_time": None,
        "mapping": mapping,
        "current_node": "a1",
    }


def lm_studio_chat():
    def block(text, **more):
        return {"type": "contentBlock", "content": [{"type": "text", "text": text}], **more}

    def asked(text):
        return {
            "versions": [
                {"type": "singleStep", "role": "user", "content": [{"type": "text", "text": text}]}
            ],
            "currentlySelected": 0,
        }

    def reply(*steps):
        return {"type": "multiStep", "senderInfo": {"senderName": "qwen"}, "steps": list(steps)}

    first = reply(
        block("Hm.", style={"type": "thinking"}), block("Grüße"), {"type": "debugInfoBlock"}
    )
    turns = [
        asked("Hallo"),
        {"versions": [first, reply(block("Moin", type="newer"))], "currentlySelected": 0.0},
        asked("Danke"),
    ]
    return {
        "name": None,
        "createdAt": 1700000000000,
        "pinned": True,
        "systemPrompt": "Kurz.",
        "messages": turns,
    }


def jan_messages():
    def line(name, role, text, **metadata):
        content = [{"type": "text", "text": {"value": text}}]
        return {
            "id": name,
            "thread_id": "t",
            "role": role,
            "created_at": 1700000000000,
            "content": content,
            "metadata": metadata or None,
        }

    return [
        line("1", "user", "old"),
        line("2", "assistant", "<think>hm</think>linear"),
        line("3", "user", "東京?", parentId="2", activeChildId="4"),
        line("4", "assistant", "chosen", parentId="3"),
        line("5", "assistant", "orphan", parentId=None),
    ]


def claude_message(name, sender, *blocks, **more):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return {"uuid": name, "sender": sender, "text": "", "content": content, **more}


def tool_use(name, arguments, **more):
    return {"type": "tool_use", "name": name, "input": arguments, **more}


def tool_result(name, *content, **more):
    return {"type": "tool_result", "name": name, "content": list(content), **more}


def claude_chat(*messages):
    page = {"type": "knowledge", "title": "Tides", "url": "https://a.test/t", "text": "All of it"}
    cited = {"type": "text", "text": "At six.", "citations": [{"details": {"url": page["url"]}}]}
    upload = {"file_name": "port.pdf", "extracted_content": "Berth 4"}
    files = [{"file_name": "port.pdf"}, {"file_name": "map.png"}]
    usual = [
        claude_message("q", "human", "High tide?", attachments=[upload], files=files),
        claude_message(
            "a",
            "assistant",
            {"type": "thinking", "thinking": "Look it up."},
            "Searching.",
            tool_use("web_search", {"query": "tide"}, id="1"),
            tool_use("repl", {"code": "1/0"}),
            tool_result("repl", {"type": "text", "text": "No"}, is_error=True),
            tool_result("", page, tool_use_id="1"),
            {"type": "token_budget"},
            cited,
            text="A flattened copy",
            stop_reason="user_canceled",
        ),
    ]
    return {"uuid": "c", "name": "Port", "chat_messages": list(messages) or usual}
