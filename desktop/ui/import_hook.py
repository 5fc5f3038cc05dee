"""Takes away the hook that PySide puts on every import, which serves only `__feature__`.

It reads the source of each new module, and switches itself off meanwhile with no lock. If two
threads import at once, pydantic can then fail as a circular import, and the API does not start.
"""

import builtins


def remove_import_hook() -> None:
    """Call it once PySide is imported, and before any thread starts."""
    if original := getattr(builtins, "__orig_import__", None):
        builtins.__import__ = original
