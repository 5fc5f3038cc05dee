"""Reads other apps' small files. One that is missing or garbled reads as empty."""

import json
from pathlib import Path
from typing import Any

_LARGEST_FILE = 4 << 20


def text_in(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST_FILE).strip()
    except OSError:
        return ""


def json_in(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(text_in(path))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
