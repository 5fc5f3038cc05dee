"""The markers in ChatGPT's replies, which its own page draws as names, links, lists and formulas.

A marker is a kind and its fields, set off by private-use characters.
"""

import json
import re
from typing import Any

from desktop.chat.transfer.builder import absence_note, field, items, words
from desktop.common.text_input import well_formed
from desktop.markdown.escaping import link, literal_line
from desktop.store.merge import IMAGE_NOTE

_MARKER = re.compile(
    "\ue200([^\ue200\ue201]*+)\ue201"
    "|\ue200[^\ue200\n]*+\\Z"  # a reply may be cut off inside one
    "|[\ue200-\ue206]"  # these only bracket the words that a citation is for
)
_SEPARATOR = "\ue202"
_ID = re.compile(r"(?:turn\d+[a-z_]+\d+,? ?)+|(?:search|news|view)\d+|\d+:\d+|L\d+(?:-L\d+)?")
_EMPTY_LINK = re.compile(r"!?\[([^\[\]]*)\]\(\)")
# In JSON, a \frac or a \times whose backslash was not doubled starts with a control character.
_MISREAD = str.maketrans({"\b": r"\b", "\f": r"\f", "\r": r"\r", "\t": r"\t"})
_MOST_GROWTH = 20  # times, since one long reference could stand for many short markers


def in_words(text: str, references: Any) -> str:
    """`references` say what each marker pointed at, where the export has them."""
    listed = references if isinstance(references, list) else []
    known = {words(each, "matched_text"): each for each in reversed(listed)}
    room = 100_000 + _MOST_GROWTH * len(text)

    def replacement(marker: re.Match[str]) -> str:
        nonlocal room
        if not marker[1]:
            return ""
        kind, *fields = marker[1].split(_SEPARATOR)
        shown = well_formed(_shown(kind, fields, known.get(marker[0]) if room > 0 else None))
        room -= len(shown)
        follows_word = marker.start() and not text[marker.start() - 1].isspace()
        return " " + shown if shown and kind.endswith("cite") and follows_word else shown

    return _MARKER.sub(replacement, text)


def _shown(kind: str, fields: list[str], reference: Any) -> str:
    data = _decoded(fields[0]) if fields else None
    # ChatGPT's own rendering as Markdown, which it uses when a reply is copied.
    copied = _EMPTY_LINK.sub(r"\1", words(reference, "alt")).strip()
    if kind.endswith("cite"):
        name = words(reference, "name")
        source = link(words(reference, "title") or name, words(reference, "url"))
        return copied or (f"({source})" if source else "")
    if name := _name(data):
        return name
    if names := [name for each in items(data, "selections") if (name := _name(each))]:
        return "\n" + "".join(f"- {name}\n" for name in names)
    if formula := _formula(data):
        return f"$${formula}$$"
    if copied:
        return copied
    if kind in ("i", "image_group"):
        sought = ", ".join(each for each in items(data, "query") if isinstance(each, str))
        return f"[Images: {literal_line(sought)}]" if sought else IMAGE_NOTE
    if isinstance(data, dict):
        return absence_note(next(iter(data), kind) if kind == "genui" else kind)
    addresses = [each for each in fields if each.startswith(("https://", "http://"))]
    label = " ".join(each for each in fields if not (_ID.fullmatch(each) or "://" in each[:8]))
    address = next(iter(addresses), words(reference, "url"))
    return link(label, address) if address else label or absence_note(kind)


def _decoded(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        # A model wrote it, and may have left a quote or a backslash unescaped.
        if named := re.match(r'\[\s*"[^"]*"\s*,\s*"(.*?)"\s*[,\]]', text):
            return ["", named[1]]
        formula = re.match(r'\{"math\w*":\s*\{"content":\s*"(.*)"', text)
        return {"math": {"content": formula[1]}} if formula else None


def _name(data: Any) -> str:
    """An entity is a category or an id, its name, and then what tells it from its namesakes."""
    names = [each for each in data[:2] if isinstance(each, str)] if isinstance(data, list) else []
    return names[-1] if names else ""


def _formula(data: Any) -> str:
    widgets = data if isinstance(data, dict) else {}
    contents = (words(field(data, key), "content") for key in widgets if key.startswith("math"))
    return next(contents, "").translate(_MISREAD).strip()
