"""Parsers for the text between a tool call's markers. Each raises ValueError, with the reason."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn


class Untyped(str):
    """A value from a form that writes the number 17 and the text "17" alike."""


class ParsedCall(NamedTuple):
    name: str
    arguments: object


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


_decoder = json.JSONDecoder(strict=False, parse_constant=_refuse)  # models write raw line breaks
parse_json = _decoder.decode


def _json_values(text: str) -> Iterator[Any]:
    while text := text.lstrip(" \n\r\t,;"):
        value, end = _decoder.raw_decode(text)
        yield from value if isinstance(value, list) else [value]
        text = text[end:]


def objects(body: str) -> list[ParsedCall]:
    """`{"name": "add", "arguments": {...}}`, alone, in a row or in a list."""
    calls = []
    for value in _json_values(body):
        fields = value if isinstance(value, dict) else {}
        if not isinstance(name := fields.get("name") or fields.get("tool_name"), str):
            raise ValueError("it names no tool")
        arguments = fields.get("arguments", fields.get("parameters", {}))
        calls.append(
            ParsedCall(name, parse_json(arguments) if type(arguments) is str else arguments)
        )
    return calls


def named_json(body: str) -> list[ParsedCall]:
    """A name, any markers, then the arguments as JSON."""
    if body.lstrip().startswith("["):  # Mistral's older form
        return objects(body)
    if not (found := re.fullmatch(r"\s*(?:functions\.)?([\w.-]+)[^{]*(\{.*\})\s*", body, re.S)):
        raise ValueError("it is not a name and a JSON object")
    return [ParsedCall(found[1], parse_json(found[2]))]


def function_tags(body: str) -> list[ParsedCall]:
    """`<function=add><parameter=a>17</parameter></function>`."""
    if body.lstrip().startswith("{"):  # these models also write the older JSON format
        return objects(body)
    if not (found := re.fullmatch(r"\s*<function=([^>\n]+)>(.*)</function>\s*", body, re.S)):
        raise ValueError("its function tags are not whole")
    # A value may hold a closing tag, so one counts only before the next parameter or the end.
    field = r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>(?=\s*(?:<parameter=|\Z))"
    return [ParsedCall(found[1].strip(), _fields(field, found[2]))]


def key_value_tags(body: str) -> list[ParsedCall]:
    """`add<arg_key>a</arg_key><arg_value>17</arg_value>`."""
    name, tag, rest = body.partition("<arg_key>")
    field = r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>(?=\s*(?:<arg_key>|\Z))"
    return [ParsedCall(name.strip(), _fields(field, tag + rest))]


def invoke_tags(body: str) -> list[ParsedCall]:
    """`<invoke name="add"><parameter name="a">17</parameter></invoke>`, with any prefix."""
    call = r'<[^<>\s]*invoke name="([^"]+)">(.*?)</[^<>\s]*invoke>'
    field = r'<[^<>\s]*parameter name="([^"]+)"[^>]*>(.*?)</[^<>\s]*parameter>'
    return [ParsedCall(name, _fields(field, inner)) for name, inner in _pairs(call, body)]


def gemma(body: str) -> list[ParsedCall]:
    """`call:add{a:17,b:<|"|>text<|"|>}`."""
    if not (found := re.fullmatch(r"\s*call:([^{\s]+)\s*(\{.*\})\s*", body, re.S)):
        raise ValueError("it is not a name and its arguments")

    def as_json(piece: re.Match[str]) -> str:
        text, key = piece["text"], piece["key"]
        return piece[0] if text is None and key is None else json.dumps(key or text)

    pieces = (
        r'<\|"\|>(?P<text>.*?)<\|"\|>|"(?:[^"\\]|\\.)*"'
        r'|(?P<key>[^\s"<,:{}\[\]][^"<,:{}\[\]]*)(?=:)'
    )
    return [ParsedCall(found[1], parse_json(re.sub(pieces, as_json, found[2], flags=re.S)))]


def _fields(pattern: str, text: str) -> dict[str, Untyped]:
    return {key.strip(): Untyped(value) for key, value in _pairs(pattern, text)}


def _pairs(pattern: str, text: str) -> Iterator[tuple[str, str]]:
    """Anything left between them is an error: a call that was half understood must not run."""
    one, at, end = re.compile(r"\s*" + pattern, re.S), 0, len(text.rstrip())
    while at < end:
        if not (found := one.match(text, at)):
            raise ValueError("its argument tags are not whole")
        yield found[1], found[2]
        at = found.end()
