"""A chat as Markdown, HTML or JSON."""

import html
from collections.abc import Callable

import msgspec

from backends.units import timestamp
from desktop.markdown import to_html
from desktop.store.records import Chat, SavedMessage, Tree

_PAGE = """<!doctype html>
<html><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width"><title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 760px; margin: 2em auto; padding: 0 1em; }}
section > h2 {{ font-size: 13px; opacity: .65; margin: 2em 0 .4em; }}
pre {{ background: #8881; border-radius: 8px; padding: 1em; overflow-x: auto; }}
table {{ border-collapse: collapse; }}
td, th {{ border-bottom: 1px solid #8884; padding: .3em .8em; }}
.plain {{ white-space: pre-wrap; }}
</style></head><body><h1>{title}</h1>
{body}</body></html>
"""


def _speaker(saved: SavedMessage) -> str:
    name = saved.message.role.capitalize()
    if saved.details and saved.details.model:
        name += f" ({saved.details.model})"
    return name + (", damaged record" if saved.damaged else "")


def as_markdown(chat: Chat, tree: Tree) -> str:
    sections = [f"# {chat.title}"]
    if chat.system_prompt:
        sections += ["## System", chat.system_prompt]
    for saved in tree.branch(chat.leaf_id):
        sections.append(f"## {_speaker(saved)}")
        if reasoning := saved.message.reasoning:
            sections.append("\n".join(f"> {line}" for line in reasoning.split("\n")))
        sections.append(_with_fence_closed(saved.message.text))
    return "\n\n".join(sections) + "\n"


def _with_fence_closed(text: str) -> str:
    """A reply that was stopped inside a code block must not swallow the rest of the file."""
    for fence in ("", "\n```", "\n~~~", "\n" + "`" * 10):
        if to_html(f"{text}{fence}\n\n# end").endswith("<h1>end</h1>\n"):
            return text + fence
    return text


def as_html(chat: Chat, tree: Tree) -> str:
    def plain(text: str) -> str:
        return f'<p class="plain" dir="auto">{html.escape(text)}</p>'

    sections = [("System", plain(chat.system_prompt))] if chat.system_prompt else []
    for saved in tree.branch(chat.leaf_id):
        message = saved.message
        body = to_html(message.text) if message.role == "assistant" else plain(message.text)
        if message.reasoning:
            body = (
                f"<details><summary>Reasoning</summary>{plain(message.reasoning)}</details>{body}"
            )
        sections.append((_speaker(saved), body))
    return _PAGE.format(
        title=html.escape(chat.title),
        body="".join(
            f"<section><h2>{html.escape(name)}</h2>\n{body}</section>\n" for name, body in sections
        ),
    )


def as_json(chat: Chat, tree: Tree) -> str:
    """Every branch. docs/data.md describes the format."""
    branch = tree.branch(chat.leaf_id)
    document = {
        "format": "homespun-chat",
        "version": 1,
        "id": chat.id,
        "title": chat.title,
        "system_prompt": chat.system_prompt,
        "leaf_id": branch[-1].id if branch else None,
        "created_at": timestamp(chat.created_at),
        "updated_at": timestamp(chat.updated_at),
        "messages": [
            {
                "id": saved.id,
                "parent_id": saved.parent_id,
                "role": saved.message.role,
                "parts": saved.message.parts,
                "details": saved.details,
                "damaged": saved.damaged,
                "created_at": timestamp(saved.created_at),
            }
            for saved in tree.messages.values()
        ],
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


FORMATS: dict[str, Callable[[Chat, Tree], str]] = {
    "md": as_markdown,
    "json": as_json,
    "html": as_html,
}
