"""Turns a model's output into tool calls, with arguments typed and checked against the schema."""

import contextlib
import re
import secrets
from collections.abc import Sequence
from typing import Any

import msgspec

from backends.protocol.messages import CallPart, Tool
from backends.runtime import near_json
from backends.runtime.tool_call_formats import ToolCallFormat
from backends.runtime.tool_parsers import ParsedCall, Untyped, parser_for
from backends.runtime.tool_schemas import violation
from backends.sampling import schema_parts

DEEPEST = 32
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)
_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.S)
_PROSE = re.compile(r"[.,;:)\"']| \w+[ .,]")
_NAME = re.compile(r"[\w.:/-]{1,128}")


class CallChecker:
    def __init__(self, call_format: ToolCallFormat, tools: Sequence[Tool]) -> None:
        self.call_format = call_format
        self.tools = {tool.name: tool for tool in tools}

    def calls_in(self, opening: str, body: str, closing: str, is_whole: bool) -> list[CallPart]:
        """What followed the family's own marker. Empty if it only began like a call."""
        is_bare, written = opening in self.call_format.bare_opens, opening + body + closing
        if is_bare and not any(key in body for key in ('"parameters"', '"arguments"')):
            return []
        if not is_bare and _PROSE.match(body) and not parser_for(body):
            return []  # it only names the marker
        try:
            if not is_whole:
                raise ValueError("it was cut off")
            if not (found := self._parsed(opening + body if is_bare else body)):
                raise ValueError("it is empty")
            if is_bare and not all(call.is_certain for call in found):
                return []
            return [self._checked(call, written) for call in found]
        except _UNREADABLE as error:
            return [_malformed("", f"The call cannot be read: {error}.", written)]

    def loose_calls_in(self, body: str, written: str, any_name: bool) -> list[CallPart]:
        """Empty unless text with no such marker is, beyond doubt, nothing but calls."""
        with contextlib.suppress(*_UNREADABLE):
            found = self._parsed(body)
            if all(call.is_certain and (any_name or self._tool(call.name)) for call in found):
                return [self._checked(call, written) for call in found]
        return []

    def _parsed(self, body: str) -> list[ParsedCall]:
        body = unfenced(body)
        return (parser_for(body) or self.call_format.parse)(body)

    def _tool(self, name: str) -> Tool | None:
        return self.tools.get(name) or self.tools.get(name.removeprefix("functions."))

    def _checked(self, call: ParsedCall, written: str) -> CallPart:
        name, arguments = call.name, call.arguments
        name.encode()  # a lone surrogate cannot cross the pipe
        tool = self._tool(name)
        problem = "" if tool else f"There is no tool named {name[:80]}."
        if not isinstance(arguments, dict) or not (tool or _NAME.fullmatch(name)):
            return _malformed(name, problem or "Its arguments are not a JSON object.", written)
        tool = tool or Tool(name)
        fields = schema_parts.any_fields(tool.parameters)
        names = dict(enumerate(fields))
        named: dict[Any, object] = {names.get(key, key): value for key, value in arguments.items()}
        if len(named) < len(arguments) or any(isinstance(key, int) for key in named):
            raise ValueError("one of its arguments has no name")
        typed = {key: _typed(v, fields.get(key), tool.parameters) for key, v in named.items()}
        _check_plain(typed, DEEPEST)
        if misfit := violation(typed, tool.parameters):
            problem = f"Its arguments do not fit the tool: {misfit}."
        if not problem:
            return CallPart(_new_id(), tool.name, typed)
        if tool.strict:
            return _malformed(tool.name, problem, written)
        return CallPart(_new_id(), tool.name, typed, problem, written, is_readable=True)


def unfenced(text: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def _typed(value: object, schema: Any, root: dict[str, Any]) -> object:
    types = set().union(*map(schema_parts.types, schema_parts.branches(schema, root)))
    if not isinstance(value, str):
        return str(value) if types == {"string"} and type(value) is int else value
    if types != {"string"} and (isinstance(value, Untyped) or "string" not in types):
        with contextlib.suppress(*_UNREADABLE):
            if "string" not in types:
                return near_json.parse(value)
            # Text would do as well, so it must be exactly JSON, or True or None as templates print.
            is_constant = value.strip() in ("True", "False", "None")
            parsed = near_json.parse(value) if is_constant else msgspec.json.decode(str(value))
            rules = schema_parts.standalone(schema, root) if isinstance(schema, dict) else {}
            if not isinstance(parsed, str) and not violation(parsed, rules):
                return parsed
    return str(value)


def _check_plain(value: object, levels: int) -> None:
    """Raises unless it is JSON, so that it is stored and sent just as it is shown."""
    if not levels:
        raise ValueError(f"it is nested over {DEEPEST} deep")
    if isinstance(value, dict) and all(type(key) is str for key in value):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for each in value:
            _check_plain(each, levels - 1)
    elif not isinstance(value, str | int | float | None) or (
        msgspec.json.decode(msgspec.json.encode(value)) != value
    ):
        raise ValueError("one of its values is not JSON")


def _malformed(name: str, problem: str, written: str) -> CallPart:
    return CallPart(_new_id(), name[:80], {}, problem, written)


def _new_id() -> str:
    return f"call_{secrets.token_hex(12)}"
