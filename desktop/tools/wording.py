"""A call as the transcript and the exports show it."""

import json
import unicodedata

from backends.protocol.messages import CallPart, ResultPart, WebSource
from desktop.tools.builtin import GROUP, LOCAL, WEB

OUTCOMES = {"done": "Done", "failed": "Failed", "denied": "Denied"}
SENT = "Sent from this computer"
# The argument that is shown as it is, and its language.
_MAIN = {
    "python": ("code", "python"),
    "sql": ("query", "sql"),
    "chart": ("query", "sql"),
    "web_search": ("query", ""),
    "fetch_page": ("url", ""),
}


def is_builtin(call: CallPart) -> bool:
    return call.server == GROUP and call.name in (*LOCAL, *WEB)


def title(call: CallPart) -> str:
    return visible(" · ".join(filter(None, [call.name or "A call", call.server])))


def arguments(call: CallPart) -> str:
    return listing(call)[0]


def listing(call: CallPart) -> tuple[str, str]:
    """Every argument, with the language to highlight them as."""
    name, language = _MAIN[call.name] if is_builtin(call) else ("", "")
    if call.written or not (name and isinstance(main := call.arguments.get(name), str) and main):
        as_json = json.dumps(call.arguments, ensure_ascii=False, indent=2)
        return visible(call.written or as_json), ""
    comment = {"python": "# ", "sql": "-- "}.get(language, "")
    others = (
        f"{comment}{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in call.arguments.items()
        if key != name
    )
    return visible("\n".join([main.strip("\n"), *others])), language


def state(call: CallPart, result: ResultPart | None) -> str:
    if call.problem:
        return "Malformed, so not run"
    return OUTCOMES[result.outcome] if result else "No result"


def pages(result: ResultPart) -> list[WebSource]:
    """Each address once, with its first passage."""
    by_url: dict[str, WebSource] = {}
    for source in result.sources:
        by_url.setdefault(source.url, source)
    return list(by_url.values())


def as_text(call: CallPart, result: ResultPart | None) -> str:
    lines = [f"{title(call)}: {state(call, result)}", arguments(call)]
    return "\n".join([*lines, *([result.text] if result else [])])


def visible(text: str) -> str:
    """What is allowed must be what was seen, so characters that hide or reorder are spelt out."""
    if text.isascii():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) == "Cf" else c for c in text)
