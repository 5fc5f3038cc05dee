"""Puts a tool's schema in a form that a template can show.

Some templates walk a schema, and fail on or leave out what they do not expect. Each form here is
plainer than the last, and the first that the template shows whole is used. Calls are still checked
against the schema as it was given.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from backends.protocol.messages import Tool
from backends.sampling import schema_parts as parts
from backends.sampling.schema_parts import Schema

_MOST_INLINED = 2_000  # references, which can multiply
_STRUCTURE = ("anyOf", "oneOf", "allOf", "$ref", "prefixItems", "patternProperties")
_WORD = re.compile(r"[a-z0-9]+")


def fitted(tool: Tool, render: Callable[[Tool], str]) -> Tool:
    """`render` gives a prompt that offers one tool, or nothing if the template fails."""
    anyway = Counter(_WORD.findall(render(Tool("_", "")).lower()))

    def is_shown(parameters: Schema) -> bool:
        prompt = render(Tool("_", "", parameters))
        shown = Counter(_WORD.findall(prompt.lower())) - anyway
        return bool(prompt) and _needed_words(parameters) <= shown.keys()

    def kept_or_flat(name: str, schema: Any) -> Any:
        return schema if is_shown({"properties": {name: schema}}) else _flat(schema)

    if is_shown(tool.parameters):
        return tool
    whole = _inlined(tool.parameters)
    if is_shown(whole):
        return Tool(tool.name, tool.description, whole)
    musts = [
        {str(name) for part in way for name in parts.listed(part, "required")}
        for way in parts.branches(whole, whole)
    ]
    fields = parts.any_fields(whole)
    fields |= {name: {} for each in musts for name in sorted(each) if name not in fields}
    fields = {name: kept_or_flat(name, each) for name, each in fields.items()}
    required = [name for name in fields if all(name in each for each in musts)]
    plain: Schema = {"type": "object", "properties": fields, "required": required}
    description = tool.description
    rest = {key: value for key, value in whole.items() if key not in ("properties", "required")}
    if _needed_words(rest) or not is_shown(plain):
        description = f"{description} Its arguments' JSON Schema: {_json(whole)}".strip()
    return Tool(tool.name, description, plain if render(Tool("_", "", plain)) else {})


def _needed_words(schema: Schema) -> set[str]:
    """Its names, its listed values, and the keywords without which it would mean something else."""
    needed: list[object] = []
    for part in parts.subschemas(schema):
        needed += [*parts.properties(part), *(key for key in _STRUCTURE if key in part)]
        needed += parts.listed(part, "required")
        values = parts.choices([part]) or ()
        needed += (value for value in values if type(value) in (str, int))
    plain = (text for text in map(str, needed) if text.isascii() and text.isprintable())
    return set(_WORD.findall(" ".join(plain).lower()))


def _inlined(root: Schema) -> Schema:
    """The same, with references written out, and in OpenAPI's words for null and constants."""
    left = iter(range(_MOST_INLINED))

    def inlined(schema: Any, within: tuple[int, ...]) -> Any:
        if not isinstance(schema, dict):
            return schema
        within = (*within, id(schema))
        own = {k: v for k, v in schema.items() if k not in ("$defs", "definitions", "$ref")}
        own = parts.with_children(own, lambda each: inlined(each, within))
        if "$ref" in schema:
            target = parts.referred_to(schema, root)
            if id(target) in within or len(within) > 32 or next(left, None) is None:
                name = str(schema["$ref"]).rpartition("/")[2].strip("#") or "the arguments"
                return {"type": "object", "description": f"As {name} above."} | own
            own = _joined(inlined(target, within), own)
        for key in ("anyOf", "oneOf", "allOf"):
            options = parts.listed(own, key)
            others = [each for each in options if each != {"type": "null"}]
            if len(others) == 1:
                del own[key]
                own = _joined(others[0], own) | ({"nullable": True} if options[1:] else {})
        named = parts.listed(own, "type")
        if len(others := [each for each in named if each != "null"]) == 1:
            own |= {"type": others[0]} | ({"nullable": True} if named[1:] else {})
        if "const" in own:
            own["enum"] = [own.pop("const")]
        if "type" not in own and len(types := parts.types([own])) == 1:
            own["type"] = types.pop()
        return own

    return dict(inlined(root, ()))


def _joined(inner: object, outer: Schema) -> Schema:
    if not isinstance(inner, dict):
        return outer
    joined = inner | outer
    if fields := parts.properties(inner) | parts.properties(outer):
        joined["properties"] = fields
    if required := parts.listed(inner, "required") + parts.listed(outer, "required"):
        joined["required"] = required
    return joined


def _flat(schema: object) -> Schema:
    """Only a type and a description, which holds all the rest."""
    given = dict(schema) if isinstance(schema, dict) else {} if schema else {"not": {}}
    types = set().union(*map(parts.types, parts.branches(given, given)))
    kinds = ("string", "object", "array", "number", "integer", "boolean")
    flat: Schema = {"type": next((kind for kind in kinds if kind in types), "string")}
    words = str(given.pop("description", ""))
    rest = f"JSON Schema: {_json(given)}" if given else "Any JSON value."
    return flat | {"description": f"{words} {rest}".strip()}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
