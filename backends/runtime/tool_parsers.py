"""Parsers for the text between a tool call's markers. Each raises ValueError, with the reason."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from backends.runtime import near_json

_NAME_KEYS = ("name", "tool_name", "tool", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_OTHER_KEYS = ("type", "id", "tool_call_id")
_PYTHON_NAME = re.compile(r"([\w.-]+)\(")


class Untyped(str):
    """A value from a form that writes the number 17 and the text "17" alike."""


class ParsedCall(NamedTuple):
    name: str
    arguments: object  # Python's form may give some by position
    is_certain: bool = True  # else it could as well be data, if no marker said otherwise


Parser = Callable[[str], list[ParsedCall]]


def objects(body: str) -> list[ParsedCall]:
    """`{"name": "add", "arguments": {...}}`, alone, in a row or in a list."""
    reader = near_json.Reader(body)
    calls: list[ParsedCall] = []
    while not calls or reader.rest.startswith(("{", "[")):
        value = reader.value()
        if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
            value = value["tool_calls"]
        calls += map(_from_object, value if isinstance(value, list) else [value])
        while reader.passes(",;}]"):
            pass
        if not reader.rest:
            return calls
    return [call._replace(is_certain=False) for call in _before_remark(calls, reader.rest)]


def _from_object(value: object) -> ParsedCall:
    fields = value if isinstance(value, dict) else {}
    if isinstance(fields.get("function"), dict):
        fields = fields["function"]
    named = next((key for key in _NAME_KEYS if isinstance(fields.get(key), str)), None)
    if not named or not fields[named]:
        raise ValueError("it names no tool")
    rest = {key: value for key, value in fields.items() if key != named}
    if not (key := next((key for key in _ARGUMENT_KEYS if key in rest), None)):
        if rest.get("type") == "function":
            del rest["type"]
        return ParsedCall(fields[named], rest, is_certain=False)  # they stand beside the name
    arguments = rest.pop(key)
    if arguments is None or isinstance(arguments, str):
        arguments = near_json.parse((arguments or "").strip() or "{}")
    is_definition = isinstance(arguments, dict) and {"type", "properties"} <= arguments.keys()
    return ParsedCall(fields[named], arguments, rest.keys() <= {*_OTHER_KEYS} and not is_definition)


def _before_remark(calls: list[ParsedCall], remark: str) -> list[ParsedCall]:
    """Words may follow. Anything like more of a call may not: half of one must not run."""
    if re.search(r"[{}\[\]]", remark):
        raise ValueError("there is more after its JSON")
    return calls


def named_json(body: str) -> list[ParsedCall]:
    """A name, any markers, then the arguments as JSON."""
    if body.lstrip().startswith(("[", "{")):  # Mistral's older form
        return objects(body)
    if not (found := re.match(r"\s*(?:functions\.)?([\w.-]++)[^{(]*+(?=\{)", body)):
        raise ValueError("it is not a name and a JSON object")
    reader = near_json.Reader(body[found.end() :])
    call = ParsedCall(found[1], reader.value())
    reader.passes("}")
    return _before_remark([call._replace(is_certain=not reader.rest)], reader.rest)


def python_calls(body: str) -> list[ParsedCall]:
    """`[add(a=17, b="x"), ...]`, with or without the list."""
    reader, calls = near_json.Reader(body), []
    reader.passes("[")
    while reader.rest and (name := reader.take(_PYTHON_NAME)):
        calls.append(ParsedCall(name[1].removesuffix(".call"), reader.arguments()))
        reader.passes(",;")
    reader.passes("]")
    if reader.rest or not calls:
        raise ValueError("it is not a list of calls")
    return calls


def function_tags(body: str) -> list[ParsedCall]:
    """`<function=add><parameter=a>17</parameter></function>`."""
    call = r"<function=([^>\n]+)>(.*?)(?:</function>(?=\s*(?:<function=|\Z))|\Z)"
    if not (pairs := list(_pairs(call, body))):
        raise ValueError("its function tags are not whole")
    return [ParsedCall(name.strip(" \"'"), _parameters(inner)) for name, inner in pairs]


def _parameters(text: str) -> object:
    if text.lstrip().startswith("{"):  # Llama 3.1's other form
        return near_json.parse(text)
    # A value may hold a closing tag, so one counts only before the next parameter or the end.
    end = r"</parameter>(?=\s*(?:<parameter=|\Z))"
    if has_open_parameter(text):
        end += r"|(?<=\n)(?=<parameter=)|\Z"
    return _fields(rf"<parameter=([^>\n]+)>\n?(.*?)\n?(?:{end})", text)


def has_open_parameter(text: str) -> bool:
    return text.count("<parameter=") > text.count("</parameter>")


def key_value_tags(body: str) -> list[ParsedCall]:
    """`add<arg_key>a</arg_key><arg_value>17</arg_value>`."""
    name, tag, rest = body.partition("<arg_key>")
    if not re.fullmatch(r"[^\s{(<\[]+", name.strip()):
        raise ValueError("it names no tool")
    field = r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>(?=\s*(?:<arg_key>|\Z))"
    return [ParsedCall(name.strip(), _fields(field, tag + rest))]


def invoke_tags(body: str) -> list[ParsedCall]:
    """`<invoke name="add"><parameter name="a">17</parameter></invoke>`, with any prefix."""
    call = r'<[^<>\s]*invoke name="([^"]+)">(.*?)(?:</[^<>\s]*invoke>(?=\s*(?:<|\Z))|\Z)'
    field = (
        r'<[^<>\s]*parameter name="([^"]+)"[^>]*>(.*?)</[^<>\s]*parameter>'
        r"(?=\s*(?:<[^<>\s]*parameter name=|\Z))"
    )
    return [ParsedCall(name, _fields(field, inner)) for name, inner in _pairs(call, body)]


def gemma(body: str) -> list[ParsedCall]:
    """`call:add{a:17,b:<|"|>text<|"|>}`."""
    if not (found := re.fullmatch(r"\s*call:([^{\s]+)\s*(\{.*)", body, re.S)):
        raise ValueError("it is not a name and its arguments")

    def as_json(piece: re.Match[str]) -> str:
        text, key = piece["text"], piece["key"]
        return piece[0] if text is None and key is None else json.dumps(key or text)

    pieces = (
        r"""<\|"\|>(?P<text>.*?)<\|"\|>|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
        r'|(?P<key>[^\s"<,:{}\[\]][^"<,:{}\[\]]{0,200}+)(?=:)'
    )
    return [ParsedCall(found[1], near_json.parse(re.sub(pieces, as_json, found[2], flags=re.S)))]


_SHAPES: tuple[tuple[str, Parser], ...] = (
    (r"<function=", function_tags),
    (r"<[^<>\s]*invoke name=", invoke_tags),
    (r"call:", gemma),
    (r"\[?\s*\{", objects),
    (r"\[?\s*[\w.-]+\(", python_calls),
    (r"[\w.-]+\s*<arg_key>", key_value_tags),
    (r"[\w.:-]+\s*(?:\[[A-Z_]+\]\w*|<\|\w+\|>[\w ]*)*\s*\{", named_json),
)


def parser_for(body: str) -> Parser | None:
    """By its shape, since a model may write another family's form. None if it has none."""
    return next((parser for shape, parser in _SHAPES if re.match(rf"\s*{shape}", body)), None)


def _fields(pattern: str, text: str) -> dict[str, Untyped]:
    return {key.strip(" \n\"'"): Untyped(value) for key, value in _pairs(pattern, text)}


def _pairs(pattern: str, text: str) -> Iterator[tuple[str, str]]:
    """Anything left between them is an error: a call that was half understood must not run."""
    one, at, end = re.compile(r"\s*" + pattern, re.S), 0, len(text.rstrip())
    while at < end:
        if not (found := one.match(text, at)):
            raise ValueError("its tags are not whole")
        yield found[1], found[2]
        at = found.end()
