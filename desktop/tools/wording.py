"""A call as the transcript and the exports show it."""

import json
import unicodedata

from backends.protocol.messages import CallPart, ResultPart

OUTCOMES = {"done": "Done", "failed": "Failed", "denied": "Denied"}


def title(call: CallPart) -> str:
    return _visible(" · ".join(filter(None, [call.name or "A call", call.server])))


def arguments(call: CallPart) -> str:
    return _visible(call.written or json.dumps(call.arguments, ensure_ascii=False, indent=2))


def state(call: CallPart, result: ResultPart | None) -> str:
    if call.problem:
        return "Malformed, so not run"
    return OUTCOMES[result.outcome] if result else "No result"


def as_text(call: CallPart, result: ResultPart | None) -> str:
    lines = [f"{title(call)}: {state(call, result)}", arguments(call)]
    return "\n".join([*lines, *([result.text] if result else [])])


def _visible(text: str) -> str:
    """What is allowed must be what was seen, so characters that hide or reorder are spelt out."""
    if text.isascii():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) == "Cf" else c for c in text)
