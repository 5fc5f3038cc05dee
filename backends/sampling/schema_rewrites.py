"""Rewrites what zod, pydantic and OpenAPI emit, into keywords that llguidance enforces.

Whatever fits the result fits the original. What cannot be rewritten is left, to be refused by name.
"""

import re
from typing import Any

from backends.sampling import schema_parts as parts
from backends.sampling.schema_parts import Branch, Schema

_DATE = r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])"
FORMAT_PATTERNS = {  # for text that is no JSON value: a property's name, or an argument in tags
    "date": f"^{_DATE}$",
    "time": f"^{_TIME}$",
    "date-time": f"^{_DATE}T{_TIME}$",
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
}
_FORMATS = (*FORMAT_PATTERNS, "duration", "email", "hostname", "ipv4", "ipv6", "uri")
_NO_EFFECT: Schema = {
    "uniqueItems": False,
    "dependencies": {},
    "dependentRequired": {},
    "dependentSchemas": {},
    "not": False,
    "unevaluatedProperties": True,
    "unevaluatedItems": True,
}
_APPLICATORS = {"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "contains"}
# Bounds that only name the machine's number type overflow llguidance.
_LARGEST = {"maxLength": 2**31 - 1, "maxItems": 2**31 - 1}
_LARGEST |= dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), 2**53)
_WITHOUT_LOOKAHEAD = {  # zod's e-mail address, and pydantic's Decimal
    r"(?!\.)": r"^([^.]|$)",
    r"(?!.*\.\.)": r"^\.?([^.]+\.?)*$",
    r"(?!^[-+.]*$)": r"[^-+.]",
}
_LOOKAHEAD = re.compile(r"\(\?[=!](?:\\.|\[(?:\\.|[^\\\]])*\]|[^\\()\[])*\)")
_ONE_CHARACTER = r"\[(?:\\.|[^\\\]])*\]|\\[dwsS.-]|[\w.-]"
_ONE_REPEAT = re.compile(rf"\^((?:{_ONE_CHARACTER})*)({_ONE_CHARACTER})([*+])\$")
_NAME_KEYWORDS = {"not", "if"}  # that a name's pattern cannot stand for


def enforceable(root: Schema) -> Schema:
    def rewritten(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        if schema.get("not") in ({}, True):  # zod's `never` and `undefined`
            return False
        schema = {
            key: _bounded(key, value)
            for key, value in parts.with_children(schema, rewritten).items()
            if (key not in _NO_EFFECT or value != _NO_EFFECT[key])
            and (key != "format" or value in _FORMATS)  # any other is only an annotation
        }
        for kind, usual in (("Properties", "additionalProperties"), ("Items", "items")):
            if f"unevaluated{kind}" in schema and not _APPLICATORS & schema.keys():
                schema.setdefault(usual, schema.pop(f"unevaluated{kind}"))
        if isinstance(schema.get("pattern"), str):
            schema["pattern"], *more = plain_patterns(schema["pattern"])
            if more:
                schema["allOf"] = [*parts.listed(schema, "allOf"), *({"pattern": p} for p in more)]
        return _with_names(schema, root) if "propertyNames" in schema else schema

    return {"allOf": [rewritten(root)]} if "not" in root else dict(rewritten(root))


def _bounded(key: str, value: object) -> object:
    if key in _LARGEST and isinstance(value, int | float) and abs(value) > _LARGEST[key]:
        is_upper = "max" in key.lower()
        if is_upper == (value > 0):
            return _LARGEST[key] if is_upper else -_LARGEST[key]
    return value


def plain_patterns(pattern: str) -> list[str]:
    """Patterns that must all match, in place of one that starts by looking ahead."""
    more, rest = [], pattern.removeprefix("^")
    while pattern.startswith("^") and (found := _LOOKAHEAD.match(rest)):
        if found[0][2] == "!" and found[0] not in _WITHOUT_LOOKAHEAD:
            return [pattern]
        more.append(_WITHOUT_LOOKAHEAD.get(found[0]) or f"^({found[0][3:-1]})")
        rest = rest[found.end() :]
    return [f"^{rest}", *more] if more else [pattern]


def _with_names(schema: Schema, root: Schema) -> Schema:
    """`propertyNames` becomes `properties` and `patternProperties`, with no others allowed."""
    ways = [w for w in parts.branches(schema["propertyNames"], root) if "string" in parts.types(w)]
    patterns = [_name_pattern(way) for way in ways if parts.choices(way) is None]
    rest = {key: value for key, value in schema.items() if key != "propertyNames"}
    if "" in patterns:
        return rest
    if None in patterns:
        return schema
    names = [n for way in ways for n in parts.choices(way) or () if isinstance(n, str)]
    pattern, others = "|".join(filter(None, patterns)), schema.get("additionalProperties", True)
    known = parts.properties(schema)
    if isinstance(by_pattern := schema.get("patternProperties"), dict) and by_pattern:
        if others is False:  # a name would have to match two patterns
            return schema
        others = {"allOf": [others, *by_pattern.values()]}  # which suits a name whatever it matches
        known = {name: {"allOf": [each, others]} for name, each in known.items()}
    named = dict.fromkeys([*known, *names, *map(str, parts.listed(schema, "required"))])
    fits = {*names, *(name for name in named if pattern and _matches(pattern, name))}
    fields = {name: known.get(name, others) if name in fits else False for name in named}
    return rest | {
        "properties": fields,
        "patternProperties": {pattern: others} if pattern and others is not False else {},
        "additionalProperties": False,
    }


def _matches(pattern: str, text: str) -> bool:
    """llguidance says, because `re` has no time limit."""
    from llguidance import LLMatcher

    both = {"type": "string", "pattern": pattern, "const": text}
    return not LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(both))


def _name_pattern(branch: Branch) -> str | None:
    """Empty if any name will do, and None if no one pattern says which."""
    if any(_NAME_KEYWORDS & part.keys() for part in branch):
        return None
    patterns = [str(part["pattern"]) for part in branch if "pattern" in part]
    formats = [FORMAT_PATTERNS.get(str(part.get("format"))) for part in branch]
    patterns = patterns or list(filter(None, formats))[:1]
    least, most = lengths(branch)
    if patterns[1:]:
        return None
    pattern = "".join(patterns)
    if most is None and (not least or (least == 1 and pattern and not _matches(pattern, ""))):
        return pattern
    if not pattern.endswith("$") and pattern.startswith("^") and "|" not in pattern:
        pattern += r"[\s\S]*$"
    if not (found := _ONE_REPEAT.fullmatch(pattern or r"^[\s\S]*$")):
        return None
    fixed = len(re.findall(_ONE_CHARACTER, found[1]))
    fewest = max(least - fixed, int(found[3] == "+"))
    return f"^{found[1]}{found[2]}{{{fewest},{'' if most is None else most - fixed}}}$"


def lengths(branch: Branch) -> tuple[int, int | None]:
    def given(key: str) -> list[int]:
        return [part[key] for part in branch if type(part.get(key)) is int]

    return max(given("minLength"), default=0), min(given("maxLength"), default=None)
