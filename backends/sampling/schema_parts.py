"""The parts of a JSON Schema: its subschemas, its references and its alternatives."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
Branch = list[Schema]  # a value must fit each, if their references and alternatives are set aside

TYPES = frozenset({"string", "number", "integer", "boolean", "null", "array", "object"})
_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_DIRECT = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames", "contains"}
_DIRECT |= {"items", "prefixItems", "additionalItems", "unevaluatedItems"}
_DIRECT |= {"additionalProperties", "unevaluatedProperties"}
_MOST_BRANCHES, _MOST_VISITS = 2_000, 5_000
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_TYPE_NAMES |= {dict: "object", type(None): "null"}


def with_children(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """A copy with each direct subschema changed. Data, as under `default`, is left alone."""
    changed = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            changed[key] = {name: change(each) for name, each in value.items()}
        elif key in _DIRECT:
            changed[key] = [*map(change, value)] if isinstance(value, list) else change(value)
    return changed


def subschemas(schema: object) -> Iterator[Schema]:
    """It, and every one inside it."""
    waiting = [schema]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            yield each
            with_children(each, waiting.append)


def listed(schema: Schema, key: str) -> list[Any]:
    value = schema.get(key)
    return value if isinstance(value, list) else []


def properties(schema: Schema) -> Schema:
    value = schema.get("properties")
    return value if isinstance(value, dict) else {}


def referred_to(schema: Schema, root: Schema) -> object:
    """None unless its `$ref` is a pointer into `root`."""
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
        start, *steps = unquote(schema["$ref"]).split("/")
        target: Any = root
        for step in steps:
            name = step.replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) else name]
        return target if start == "#" else None
    return None


def standalone(schema: Schema, root: Schema) -> Schema:
    """A part of `root`, with what its references need."""

    def moved(each: Any) -> Any:
        if not isinstance(each, dict):
            return each
        each = with_children(each, moved)
        if str(each.get("$ref")).partition("/")[0] == "#":
            each["$ref"] = f"#/$defs/root{each['$ref'][1:]}"
        return {key: value for key, value in each.items() if key not in ("$id", "$schema")}

    if not any("$ref" in each for each in subschemas(schema)):
        return schema
    return {"allOf": [moved(schema)], "$defs": {"root": moved(root)}}


def branches(schema: object, root: Schema) -> list[Branch]:
    """The ways to fit it, through `$ref`, `allOf`, `anyOf` and `oneOf`, up to a limit."""
    visits = iter(range(_MOST_VISITS))

    def ways(each: object, depth: int) -> list[Branch]:
        if not isinstance(each, dict) or depth > 32 or next(visits, None) is None:
            return [] if each is False else [[]]
        parts = [referred_to(each, root), *listed(each, "allOf")]
        factors = [[[each]], *(ways(part, depth + 1) for part in parts)]
        for key in ("anyOf", "oneOf"):
            if options := listed(each, key):
                factors.append([way for option in options for way in ways(option, depth + 1)])
        chosen = islice(product(*factors), _MOST_BRANCHES)
        return [[part for way in together for part in way] for together in chosen]

    return ways(schema, 0)


def choices(branch: Branch) -> list[Any] | None:
    """The only values that it may take, if it lists them."""
    lists = [[part["const"]] for part in branch if "const" in part]
    lists += [part["enum"] for part in branch if isinstance(part.get("enum"), list)]
    return [v for v in lists[0] if all(v in other for other in lists[1:])] if lists else None


def types(branch: Branch) -> set[str]:
    """All of `TYPES`, if it does not say."""
    allowed = set(TYPES)
    for part in branch:
        if named := part.get("type"):
            names = set(map(str, named if isinstance(named, list) else [named]))
            if names & TYPES:
                allowed &= names | {"integer"} if "number" in names else names
    if (values := choices(branch)) is not None:
        allowed &= {_TYPE_NAMES[type(value)] for value in values}
    return allowed


def fields(branch: Branch) -> Schema:
    """The schema of each property that it names."""
    found: Schema = {}
    for part in branch:
        for name, schema in properties(part).items():
            found[name] = {"allOf": [found[name], schema]} if name in found else schema
    return found


def any_fields(root: Schema) -> Schema:
    """The schema of each property that any of its branches names."""
    options: dict[str, list[object]] = {}
    for branch in branches(root, root):
        for name, schema in fields(branch).items():
            if schema not in options.setdefault(name, []):
                options[name].append(schema)
    return {name: {"anyOf": each} if each[1:] else each[0] for name, each in options.items()}
