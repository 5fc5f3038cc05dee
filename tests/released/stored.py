"""What the first release left behind, and ways to compare it with the code of today."""

import importlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "data/released"
_ROOT = Path(__file__).parents[2]


def recorded(name):
    return json.loads((RELEASED / f"{name}.json").read_text(encoding="utf-8"))


def trimmed(found, like):
    """`found` without the keys that `like` lacks, since a later release may add some."""
    if isinstance(found, dict) and isinstance(like, dict):
        return {key: trimmed(found[key], like[key]) for key in like if key in found}
    if isinstance(found, list) and isinstance(like, list) and len(found) == len(like):
        return [trimmed(*pair) for pair in zip(found, like, strict=True)]
    return found


def settings_in(folder):
    # SQLite would otherwise leave its log files beside the committed database.
    mode = "immutable=1" if folder.is_relative_to(RELEASED) else "mode=rw"
    address = f"{(folder / 'homespun.db').as_uri()}?{mode}"
    with closing(sqlite3.connect(address, uri=True)) as database:
        rows = database.execute("SELECT key, value FROM settings").fetchall()
    return {key: json.loads(value) for key, value in rows}


def declared_settings(keys):
    """Each key's `Setting`, found by the key so that its module is free to move."""
    found = {}
    for path in (_ROOT / "desktop").rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if any(f'"{key}"' in source for key in keys):
            name = ".".join(path.relative_to(_ROOT).with_suffix("").parts)
            for value in vars(importlib.import_module(name.removesuffix(".__init__"))).values():
                if type(value).__name__ == "Setting":
                    found[value.key] = value
    return found
