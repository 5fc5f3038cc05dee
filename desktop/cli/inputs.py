"""What commands read besides their arguments: piped text, messages, a schema or a computer."""

import json
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message, Role
from desktop.cli.output import tell
from desktop.common import loose_json
from desktop.common.schema_input import read_schema
from desktop.common.text_input import MAX_INPUT_BYTES, decode_text, well_formed

if TYPE_CHECKING:
    from backends.planning.computer import ComputerDescription

_PIPE_PATIENCE_S = 3
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_SHAPE = 'Use a JSON array such as [{"role": "user", "content": "Hello"}].'


def read_piped(keeps_lines: bool = False) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    hint = "Waiting for piped input to end. If there is none, add `< /dev/null`."
    reminder = threading.Timer(_PIPE_PATIENCE_S, tell, [hint])
    reminder.start()
    try:
        data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    finally:
        reminder.cancel()
    text = _decoded(data, "The piped input")
    return text if keeps_lines else text.strip("\n")


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        return _decoded(file.read(MAX_INPUT_BYTES + 1), str(path))


def read_schema_file(path: Path) -> str:
    return read_schema(_read_text(path), str(path))


def read_messages(path: Path) -> list[Message]:
    text = _read_text(path)
    try:
        entries = json.loads(text, strict=False)
    except ValueError as error:
        raise HomespunError("input", f"{path} is not valid JSON: {error}.", _SHAPE) from None
    except RecursionError:
        raise HomespunError("input", f"{path} is nested too deeply.", _SHAPE) from None
    if isinstance(entries, dict):
        entries = entries.get("messages")  # a saved API request
    if not isinstance(entries, list) or not entries:
        raise HomespunError("input", f"{path} holds no list of messages.", _SHAPE)
    return [_message(entry, f"Message {n} of {path}") for n, entry in enumerate(entries, 1)]


def _message(entry: Any, where: str) -> Message:
    role = entry.get("role") if isinstance(entry, dict) else None
    if not isinstance(role, str) or role.strip().lower() not in _ROLES:
        raise HomespunError("input", f"{where} needs a role: system, user or assistant.", _SHAPE)
    content = entry.get("content")
    if isinstance(content, list):
        texts: list[Any] = [
            part.get("text") if isinstance(part, dict) else part for part in content
        ]
        content = "".join(texts) if all(isinstance(text, str) for text in texts) else None
    if not isinstance(content, str):
        raise HomespunError("input", f"{where} needs text as its content.", _SHAPE)
    return Message.of(_ROLES[role.strip().lower()], well_formed(content))


def _decoded(data: bytes, source: str) -> str:
    text, guessed = decode_text(data, source)
    if guessed:
        tell(f"{source} is not UTF-8, and was read as {guessed}.")
    return text


def read_computer(path: Path) -> "ComputerDescription":
    """A description by itself, or the whole of what `doctor --json` printed."""
    from backends.planning.computer import ComputerDescription

    found = loose_json.parse(_read_text(path), str(path))
    if isinstance(found, dict) and "computer" in found:
        found = found["computer"]
    try:
        return msgspec.convert(found, ComputerDescription)
    except msgspec.ValidationError as error:
        example = (
            '{"system": "linux", "memory": "16GB", "gpus": [{"kind": "cuda", "memory": "8GB"}]}'
        )
        message = f"{path} does not describe a computer: {error}."
        raise HomespunError("input", message, f"For example: {example}") from None
