"""A small rotating log, safe to attach to a bug report: it holds no chat text.

An error's words can quote a chat, so a failure is logged by its kind and its place in the code.
Only start-up and model loads, which have seen no chat, are logged in full.
"""

import contextlib
import faulthandler
import logging
import re
import traceback
from logging.handlers import RotatingFileHandler
from pathlib import Path

from backends.protocol.failure import Failure
from desktop.common import paths

LARGEST_BYTES = 500_000
KEPT = 2  # older files
_OURS = ("backends", "desktop")
# The first stack only: what follows it is the error's words, which may be a pasted traceback.
_STACK = re.compile(r"^(?:Traceback \(most|Current thread ).*\n((?:  .*\n?)+)", re.MULTILINE)
_FRAME = re.compile(
    r'^ *File ".*?((?:[\w.-]+[/\\])?[\w.-]+\.py)", line (\d+),? in ([\w<>]+)$', re.M
)


class _Redacting(logging.Formatter):
    """Libraries quote requests and tool results, so their records are reduced to their place."""

    def format(self, record: logging.LogRecord) -> str:
        is_ours = record.name.partition(".")[0] in _OURS
        lines = [
            record.getMessage() if is_ours else f"{record.name}:{record.lineno} {record.funcName}"
        ]
        if record.exc_info and (error := record.exc_info[1]):
            lines += [
                type(error).__name__,
                *_places("".join(traceback.format_tb(error.__traceback__))),
            ]
        start = (
            f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} [{record.process}] {record.levelname}"
        )
        return f"{start} " + "\n".join(lines).rstrip().replace("\n", "\n    ")


class _SharedFile(RotatingFileHandler):
    """Closed after each record, or Windows could not rotate it while two commands run."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            _make_folder()
            try:
                super().emit(record)
            finally:  # not with `close`, which takes logging's own lock inside this handler's
                stream, self.stream = self.stream, None
                if stream:
                    stream.close()

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk is reported by whatever the person was doing."""


def folder() -> Path:
    return paths.home() / "logs"


def start() -> None:
    """Nothing is written until there is something to log."""
    handler = _SharedFile(
        folder() / "homespun.log", "a", LARGEST_BYTES, KEPT, "utf-8", True, "replace"
    )
    handler.namer = lambda name: re.sub(r"\.log\.(\d+)$", r".\1.log", name)
    handler.setFormatter(_Redacting())
    logging.basicConfig(handlers=[handler], force=True)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.INFO)


def failure(failure: Failure) -> None:
    stack = _STACK.search(failure.details)
    words = failure.message if failure.kind == "crash" else ""  # ours alone: the exit status
    places = "\n".join(_places(stack[1] if stack else ""))
    logging.getLogger(__name__).error(
        "Failed (%s). %s\n%s", failure.code or failure.kind, words, places
    )


def watch_for_crashes() -> None:
    """Have a native crash leave its Python frames."""
    with contextlib.suppress(OSError):
        _make_folder()
        file = folder() / "crashes.log"
        is_full = file.exists() and file.stat().st_size > LARGEST_BYTES
        faulthandler.enable(file.open("wb" if is_full else "ab"))


def recent(lines: int = 150) -> str:
    text = ""
    for name in ("crashes.log", "homespun.1.log", "homespun.log"):
        with contextlib.suppress(OSError):
            text += (folder() / name).read_text("utf-8", "replace")
    return "\n".join(text.splitlines()[-lines:])


def _places(stack: str) -> list[str]:
    return [f"{file}:{line} {name}" for file, line, name in _FRAME.findall(stack)]


def _make_folder() -> None:
    paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder().mkdir(exist_ok=True)
