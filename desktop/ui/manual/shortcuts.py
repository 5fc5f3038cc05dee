"""The page of shortcuts. Those of the menus are read from the menus, so they cannot differ."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from PySide6.QtGui import QKeySequence

from desktop.markdown.manual import Page, page_from
from desktop.ui.commands import Command

NAME = "shortcuts"
_OUTSIDE_MENUS: dict[str, dict[str, Sequence[str]]] = {
    "Anywhere": {
        "Go to the next control, or the one before": ("Tab", "Shift+Tab"),
        "Stop the reply, close Find or an edit, or go back to the chat": ("Esc",),
    },
    "In the message box": {
        "Send, or queue the message during a reply": ("Enter",),
        "Start a new line": ("Shift+Enter",),
        "Edit my last message, if the box is empty": ("Up",),
        "List the prompts of MCP servers, at the start of a line": ("/",),
    },
    "In the conversation": {
        "Move through it": ("Home", "End", "PgUp", "PgDown"),
        "Open a message's menu": ("Shift+F10",),
    },
    "In the list of chats": {
        "Open the chat or project": ("Enter",),
        "Select several": ("Shift+Up", "Shift+Down"),
        "Rename": ("F2",),
        "Move to the bin": ("Delete",),
    },
}


def _native(keys: str) -> str:
    # Qt's Enter is the one on the keypad, and its Return is labelled Enter.
    is_plain = "Enter" in keys
    return keys if is_plain else QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)


def _table(title: str, rows: Iterable[tuple[str, Sequence[str]]]) -> str:
    lines = [f"| {what} | {', '.join(f'`{key}`' for key in keys)} |" for what, keys in rows]
    return "\n".join([f"## {title}\n", "| Action | Keys |", "|---|--:|", *lines])


def shortcuts_page(commands: Sequence[Command]) -> Page:
    with_keys = (each for each in commands if each.keys)
    tables = [
        _table(menu, ((each.title.removesuffix("…"), each.keys) for each in group))
        for menu, group in groupby(with_keys, lambda each: each.menu)
    ]
    tables += [
        _table(place, ((what, [*map(_native, keys)]) for what, keys in actions.items()))
        for place, actions in _OUTSIDE_MENUS.items()
    ]
    return page_from(NAME, "\n\n".join(["# Keyboard shortcuts", *tables]))
