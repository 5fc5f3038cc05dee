"""JSON as people paste it: with comments, trailing commas, or a code fence around it."""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from backends.protocol.failure import HomespunError

DEEPEST = 64
LONGEST_LOOSE = 100_000  # characters; the forgiving reader is slow
_STRING = r'"(?:[^"\\\n]|\\.)*"'


def is_too_deep(document: object) -> bool:
    level = [document]
    for _ in range(DEEPEST):
        level = [
            inner
            for value in level
            if isinstance(value, dict | list)
            for inner in (value.values() if isinstance(value, dict) else value)
            if isinstance(inner, dict | list)
        ]
    return bool(level)


def parse(text: str, source: str) -> Any:
    text = re.sub(r"\A```\w*\n|\n```\Z", "", text.strip("\ufeff \t\r\n"))
    try:
        try:
            document = json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError:
            if len(text) > LONGEST_LOOSE:
                raise
            document = _loose(text)
        if not is_too_deep(document):
            return msgspec.json.decode(json.dumps(document))  # refuses NaN and half a character
    except RecursionError:
        pass
    except (ValueError, msgspec.DecodeError) as error:
        reason = re.sub(r"^<string>:(\d+) ", r"on line \1, ", str(error)).rstrip(".")
        remedy = "Use straight quotes." if re.search("[“”]", text) else "Mend it, or copy it again."
        raise HomespunError("input", f"{source} is not valid JSON: {reason}.", remedy) from None
    raise HomespunError("input", f"{source} is nested too deeply.", "Flatten it.")


def _loose(text: str) -> Any:
    import json5

    # JSON5 would quietly drop the backslashes of "C:\Users" and of "\d".
    for found in re.finditer(rf"{_STRING}|//.*|/\*[\s\S]*?\*/", text):
        bare = re.sub(r'\\(["\\/bfnrt]|u[0-9A-Fa-f]{4})', "", found[0])
        if found[0].startswith('"') and "\\" in bare:
            raise ValueError(f"each backslash in {found[0][:80]} must be written twice")
    return json5.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"“{key[:60]}” is given twice")
        fields[key] = value
    return fields
