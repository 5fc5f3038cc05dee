"""A message's content as a list of text and image parts, which some chat templates want."""

from collections.abc import Sequence
from typing import Any

IMAGE = {"type": "image"}


def text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}


def listed(
    entries: Sequence[dict[str, Any]], image_mark: str = ""
) -> tuple[list[dict[str, Any]], list[str]]:
    """The entries with their content in parts, and the marks that became image parts."""
    changed, marks = [], []
    for entry in entries:
        if isinstance(content := entry.get("content"), str):
            pieces = content.split(image_mark) if image_mark else [content]
            marks += [f"{image_mark}{number}{image_mark}" for number in pieces[1::2]]
            parts = [IMAGE if at % 2 else text(each) for at, each in enumerate(pieces) if each]
            entry = entry | {"content": parts or [text("")]}
        changed.append(entry)
    return changed, marks


def with_marks(prompt: str, placeholder: str, marks: Sequence[str]) -> str | None:
    """The marks in place of the template's placeholders. None unless there is one for each."""
    first, *rest = prompt.split(placeholder)
    if len(rest) != len(marks):
        return None
    return first + "".join(mark + after for mark, after in zip(marks, rest, strict=True))
