"""Turns a model's output into tool calls, with arguments typed and checked against the schema."""

import ast
import contextlib
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from backends.protocol.messages import CallPart, Tool
from backends.runtime.tool_call_formats import ToolCallFormat
from backends.runtime.tool_parsers import ParsedCall, Untyped, parse_json
from backends.runtime.tool_schemas import violation

DEEPEST = 32
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class CallChecker:
    def __init__(self, call_format: ToolCallFormat, tools: Sequence[Tool]) -> None:
        self.call_format = call_format
        self._tools = {tool.name: tool for tool in tools}

    def calls_in(self, opening: str, body: str, closing: str, is_whole: bool) -> list[CallPart]:
        """Empty if it only began like a call, and is ordinary text."""
        is_bare, written = opening in self.call_format.bare_opens, opening + body + closing
        if is_bare and not any(key in body for key in ('"parameters"', '"arguments"')):
            return []
        try:
            if not is_whole:
                raise ValueError("it was cut off")
            if not (found := self.call_format.parse(opening + body if is_bare else body)):
                raise ValueError("it is empty")
            return [self._checked(call, written) for call in found]
        except (ValueError, RecursionError) as error:
            return [_malformed("", f"The call cannot be read: {error}.", written)]

    def _checked(self, call: ParsedCall, written: str) -> CallPart:
        name, arguments = call
        name.encode()  # a lone surrogate cannot cross the pipe
        if not (tool := self._tools.get(name)):
            return _malformed(name, f"There is no tool named {name[:80]}.", written)
        if not isinstance(arguments, dict):
            return _malformed(name, "Its arguments are not a JSON object.", written)
        fields = properties_of(tool)
        typed = {
            key: _typed(value, types_of(fields.get(key), tool.parameters))
            for key, value in arguments.items()
        }
        _check_plain(typed, DEEPEST)
        if problem := violation(typed, tool.parameters):
            return _malformed(name, f"Its arguments do not fit the tool: {problem}.", written)
        return CallPart(_new_id(), name, typed)


def properties_of(tool: Tool) -> dict[str, Any]:
    properties = tool.parameters.get("properties")
    return properties if isinstance(properties, dict) else {}


def types_of(schema: object, root: dict[str, Any]) -> set[str]:
    """The JSON types that a schema allows. Empty if it does not say."""
    types: set[str] = set()
    for each in _alternatives(schema, root, set()):
        named = each.get("type")
        types.update(map(str, named) if isinstance(named, list) else [str(named)] * bool(named))
        listed = each["enum"] if isinstance(each.get("enum"), list) else [each.get("const")]
        if any(isinstance(value, str) for value in listed):
            types.add("string")
    return types


def _alternatives(schema: object, root: dict[str, Any], seen: set[int]) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
        _, section, name = schema["$ref"].split("/")
        yield from _alternatives(root[section][name], root, seen)
    for key in ("anyOf", "oneOf", "allOf"):
        for each in schema[key] if isinstance(schema.get(key), list) else ():
            yield from _alternatives(each, root, seen)


def _typed(value: object, types: set[str]) -> object:
    if not isinstance(value, str):
        return str(value) if types == {"string"} and type(value) is int else value
    if not isinstance(value, Untyped) and (not types or "string" in types):
        return value
    for parse in (parse_json, ast.literal_eval):  # some templates print True and None
        with contextlib.suppress(*_NOT_A_LITERAL):
            parsed = parse(value.strip())
            if "string" not in types or (not isinstance(parsed, str) and _fits(parsed, types)):
                return parsed
    return str(value)


def _fits(value: object, types: set[str]) -> bool:
    return violation(value, {"type": sorted(types)}) == ""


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
