"""A command and its variables, as text to paste into a shell."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Literal

Shell = Literal["sh", "powershell"]
_WIDTH = 80


def native() -> Shell:
    return "powershell" if sys.platform == "win32" else "sh"


def script(shell: Shell, environment: Mapping[str, str], command: Sequence[str]) -> str:
    if shell == "sh":
        lines = [f"export {name}={_sh_word(value)}" for name, value in environment.items()]
    else:
        lines = [f"$env:{name} = {_powershell_text(value)}" for name, value in environment.items()]
    return "\n".join([*lines, command_line(shell, command)])


def command_line(shell: Shell, command: Sequence[str]) -> str:
    """A long one is broken before each flag."""
    words = [*map(_sh_word if shell == "sh" else _powershell_word, command)]
    if shell == "powershell" and words[0] != command[0]:
        words[0] = f"& {words[0]}"  # or the path is only printed
    if len(line := " ".join(words)) <= _WIDTH:
        return line
    gap = " \\\n  " if shell == "sh" else " `\n  "
    return words[0] + "".join((gap if word[0] == "-" else " ") + word for word in words[1:])


def _sh_word(text: str) -> str:
    return f"'{text}'" if re.fullmatch(r"=[^']*", text) else shlex.quote(text)  # zsh expands =name


def _powershell_text(text: str) -> str:
    """PowerShell takes curly quotes for straight ones."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _powershell_word(text: str) -> str:
    is_plain = re.fullmatch(r"(--?)?[A-Za-z][A-Za-z0-9-]*", text)
    return text if is_plain else _powershell_text(text)
