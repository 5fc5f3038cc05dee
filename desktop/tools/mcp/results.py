"""A tool's result as text for the model, however loosely its server follows the rules."""

import base64
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec


async def tolerant(message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """SDK middleware. It would refuse a whole answer for one part that we can do without."""
    raw = await call_next(message)
    if message.method == "tools/call" and raw.get("resultType", "complete") == "complete":
        kept = {key: raw[key] for key in raw.keys() & {"resultType"}}
        content = [{"type": "text", "text": text_of(raw)}]
        return kept | {"content": content, "isError": raw.get("isError") is True}
    if message.method == "tools/list" and isinstance(tools := raw.get("tools"), list):
        return raw | {"tools": [_tool(each) for each in tools if isinstance(each, dict)]}
    return raw


def text_of(result: dict[str, Any]) -> str:
    content = result.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    texts = list(filter(None, map(block_text, blocks)))
    has_text = any(isinstance(each, dict) and each.get("text") for each in blocks)
    if not has_text and (structured := result.get("structuredContent")) is not None:
        texts.append(_as_text(structured))
    return "\n".join(texts)


def block_text(block: object) -> str:
    match block:
        case {"type": "text", "text": text}:
            return _as_text(text)
        case {"type": "resource_link", "uri": uri, **rest}:
            name, about = rest.get("title") or rest.get("name"), rest.get("description")
            return f"[Link to {name or 'a resource'}: {uri}]" + f" {about}" * bool(about)
        case {"type": "resource", "resource": {"uri": uri, **rest}}:
            if (text := _resource_text(rest)) is not None:
                return f"[Resource {uri}]\n{text}"
            return f"[Resource {uri}, {rest.get('mimeType') or 'a file'}, left out]"
        case {"type": kind}:
            return f"[{kind}, left out]"
    return _as_text(block)


def _resource_text(contents: dict[Any, Any]) -> str | None:
    if "text" in contents:
        return _as_text(contents["text"])
    kind = str(contents.get("mimeType"))
    if kind.startswith("text/") or kind.endswith(("json", "xml", "yaml")):
        with contextlib.suppress(ValueError, TypeError):
            return base64.b64decode(contents.get("blob", "")).decode()
    return None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    kept = {key: tool[key] for key in tool.keys() & {"name", "description", "execution"}}
    schema = tool.get("inputSchema")
    return kept | {"inputSchema": (schema if isinstance(schema, dict) else {}) | {"type": "object"}}
