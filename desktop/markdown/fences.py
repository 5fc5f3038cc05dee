"""Any text as a code block."""

import contextlib
import re

import msgspec


def fenced(text: str, language: str = "") -> str:
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return f"{fence}{language}\n{text}\n{fence}"


def json_block(text: str) -> str:
    """Laid out for reading, once it is whole."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        text = msgspec.json.format(text)
    return fenced(text, "json")
