"""Gets a passphrase from the environment, or from the person at the terminal."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from backends.protocol.failure import HomespunError
from backends.spawn import NEW_PASSPHRASE, PASSPHRASE
from desktop.cli.output import tell
from desktop.store import unlocking

if TYPE_CHECKING:
    from desktop.store.keys import Key

_TRIES = 3


def key_of(folder: Path, what: str = "The history", trusts_keychain: bool = True) -> "Key":
    if given := os.environ.get(PASSPHRASE):
        return unlocking.unlock(folder, given)
    if trusts_keychain and (key := unlocking.remembered(folder)):
        return key
    _require_terminal(f"{what} is locked.", PASSPHRASE)
    tell(f"{what} is locked.")
    for _ in range(_TRIES - 1):
        try:
            return unlocking.unlock(folder, _ask("Passphrase or recovery key"))
        except HomespunError as error:
            tell(error.failure.message)
    return unlocking.unlock(folder, _ask("Passphrase or recovery key"))


def chosen(is_change: bool = False) -> str:
    variable = NEW_PASSPHRASE if is_change else PASSPHRASE
    if not (typed := os.environ.get(variable, "")):
        _require_terminal("There is no passphrase to lock it with.", variable)
        typed = _ask("New passphrase", twice=True)
    if not typed.strip():
        raise HomespunError("usage", "The passphrase is blank.", unlocking.ADVICE)
    if len(typed) < unlocking.SHORT_PASSPHRASE:
        tell(f"A passphrase that short can be guessed. {unlocking.ADVICE}")
    return typed


def _require_terminal(message: str, variable: str) -> None:
    if not any(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        raise HomespunError("access", message, f"Set {variable}, or run this in a terminal.")


def _ask(question: str, twice: bool = False) -> str:
    return str(click.prompt(question, hide_input=True, confirmation_prompt=twice, err=True))
