"""A small rotating log, safe to attach to a bug report: it holds no chat text.

An error's words can quote a chat, so a failure is logged by its kind and its place in the code.
Only start-up and model loads, which have seen no chat, are logged in full.
"""

import contextlib
import faulthandler
import os
import re
import time
from pathlib import Path

from backends.protocol.failure import Failure
from desktop.common import paths

LARGEST_BYTES = 500_000
KEPT = 2  # older files
# The first stack only: what follows it is the error's words, which may be a pasted traceback.
_STACK = re.compile(r"^(?:Traceback \(most|Current thread ).*\n((?:  .*\n?)+)", re.MULTILINE)
_FRAME = re.compile(
    r'^ *File ".*?((?:[\w.-]+[/\\])?[\w.-]+\.py)", line (\d+),? in ([\w<>]+)$', re.M
)


def folder() -> Path:
    return paths.home() / "logs"


def note(text: str) -> None:
    """The file is not held open, as `logging` would: Windows could not then rotate it while the
    window and a command both run."""
    line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} [{os.getpid()}] {text.rstrip()}"
    with contextlib.suppress(OSError), _rotated("homespun").open("ab") as file:
        file.write(line.replace("\n", "\n    ").encode(errors="replace") + b"\n")


def note_failure(failure: Failure) -> None:
    stack = _STACK.search(failure.details)
    frames = _FRAME.findall(stack[1]) if stack else []
    places = [f"{file}:{line} {name}" for file, line, name in frames]
    words = failure.message if failure.kind == "crash" else ""  # ours alone: the exit status
    note("\n".join([f"Failed ({failure.kind}). {words}", *places]))


def watch_for_crashes() -> None:
    """Have a native crash leave its Python frames."""
    with contextlib.suppress(OSError):
        faulthandler.enable(_rotated("crashes").open("ab"))


def recent(lines: int = 150) -> str:
    text = ""
    for name in ("crashes.log", "homespun.1.log", "homespun.log"):
        with contextlib.suppress(OSError):
            text += (folder() / name).read_text("utf-8", "replace")
    return "\n".join(text.splitlines()[-lines:])


def _rotated(stem: str) -> Path:
    paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder().mkdir(exist_ok=True)
    files = [folder() / f"{stem}{f'.{age}' if age else ''}.log" for age in range(KEPT + 1)]
    if files[0].exists() and files[0].stat().st_size > LARGEST_BYTES:
        for age in range(KEPT, 0, -1):
            with contextlib.suppress(OSError):
                files[age - 1].replace(files[age])
    return files[0]
