"""Writes a tool's calls as rules in llguidance's kind of Lark grammar, in any family's form."""

import json
import re
from collections.abc import Iterator

from llguidance import regex_to_lark

from backends.protocol.messages import Tool
from backends.runtime.tool_call_formats import NAME, ToolCallFormat
from backends.runtime.tool_schemas import violation
from backends.sampling import schema_parts as parts
from backends.sampling import schema_rewrites, schemas
from backends.sampling.schema_parts import Branch, Schema

_ANY = "(?s:.*)"
_PATTERN_PIECE = re.compile(r"\\.|\[(?:\\.|[^\\\]])*\]|.", re.S)


class Rules:
    def __init__(self, special: dict[str, int], any_layout: bool = False) -> None:
        self._special, self._any_layout = special, any_layout
        self._names: dict[str, str] = {}
        self.lines: list[str] = []

    def add(self, rule: str, option: str = "", kind: str = "rule") -> str:
        if (key := f"{kind}{option}: {rule}") not in self._names:
            self._names[key] = f"{kind}_{len(self.lines)}"
            self.lines.append(f"{self._names[key]}{option}: {rule}")
        return self._names[key]

    def literal(self, text: str) -> str:
        return " ".join(
            f"<[{self._special[piece]}]>" if piece in self._special else _quoted(piece)
            for piece in self._pieces(text)
        )

    def _pieces(self, text: str) -> list[str]:
        markers = sorted((each for each in self._special if each in text), key=len, reverse=True)
        pattern = "|".join(map(re.escape, markers)) or "(?!)"
        return list(filter(None, re.split(f"({pattern})", text)))

    def call(self, form: ToolCallFormat, tool: Tool) -> str:
        head = self.literal(form.head.replace(NAME, tool.name))
        return self.add(f"{head} {self.arguments(form, tool)} {self.literal(form.tail)}")

    def arguments(self, form: ToolCallFormat, tool: Tool) -> str:
        root = tool.parameters
        schemas.check_width(root)
        if not form.field:
            return self._json(root | {"type": "object"}, {"type": "object"})
        ways = parts.branches(root, root)[: schemas.MOST_ALTERNATIVES] or [[]]
        return self.add(" | ".join(self._fields(form, form.field, way, root) for way in ways))

    def _json(self, schema: Schema, otherwise: Schema) -> str:
        """A call is validated once it is written, so an unsupported schema can be relaxed here."""
        for each in (schema, _without_patterns(schema)):
            rule = schemas.as_rule(each, lenient=True, any_layout=self._any_layout)
            if f"rule: {rule}" in self._names or not schemas.problem_with(f"start: {rule}"):
                return self.add(rule)
        return self.add(schemas.as_rule(otherwise, any_layout=self._any_layout))

    def _fields(
        self, form: ToolCallFormat, around: tuple[str, str], branch: Branch, root: Schema
    ) -> str:
        """Any of its properties, in order, that leaves no required one out."""
        required = [str(key) for part in branch for key in parts.listed(part, "required")]
        others = [part["additionalProperties"] for part in branch if "additionalProperties" in part]
        named = parts.fields(branch)
        named |= {key: {"allOf": others or [{}]} for key in required if key not in named}
        between = self.literal(form.between_fields)
        if not named and others and (value := self._value(form, around[1], others[0], root)):
            start, end = map(self.literal, around[0].split(NAME))
            field = self.add(f"{start} /[A-Za-z_][A-Za-z0-9_.-]{{0,63}}/ {end} {value}")
            return self.add(f"({field} ({between} {field})*)?")
        first = later = '""'
        for key, schema in reversed(named.items()):
            if value := self._value(form, around[1], schema, root):
                field = self.add(f"{self.literal(around[0].replace(NAME, key))} {value}")
                first = self.add(f"{field} {later}" + f" | {first}" * (key not in required))
                later = self.add(f"({between} {field}){'?' * (key not in required)} {later}")
        return first

    def _value(self, form: ToolCallFormat, after: str, schema: object, root: Schema) -> str:
        """With what closes it. Empty if no value fits."""
        ways = parts.branches(schema, root)
        rules = parts.standalone(schema, root) if isinstance(schema, dict) else {}
        types = set().union(*map(parts.types, ways))
        options = []
        if "string" in types and not form.json_values:
            # In bare tags, a text that may be anything takes in every other value.
            is_any = not form.quote and any(map(_is_any_text, ways))
            types = set() if is_any else types - {"string"}
            opening = self.literal(form.quote)
            options = [f"{opening} {text}" for text in self._texts(ways, rules, form.quote + after)]
        if types:
            only = {"type": sorted(types)}
            whole = rules | {"allOf": [*parts.listed(rules, "allOf"), only]}
            options.append(f"{self._json(whole, only)} {self.literal(after)}")
        return self.add(" | ".join(options)) if options else ""

    def _texts(self, ways: list[Branch], rules: Schema, after: str) -> Iterator[str]:
        listed = [v for way in ways for v in parts.choices(way) or () if isinstance(v, str)]
        if len(listed) <= 100:  # another keyword may rule some out, but checking is slow
            listed = [value for value in listed if not violation(value, rules)]
        if listed:
            words = self.add(" | ".join(map(_quoted, listed)), kind="TEXT")
            yield f"{words} {self.literal(after)}"
        for way in ways:
            if "string" in parts.types(way) and parts.choices(way) is None:
                yield self._text(_conditions(way), after)

    def _text(self, conditions: list[str], after: str) -> str:
        if self._pieces(after.lstrip())[0] in self._special:
            if not conditions:
                return f"/(?s:.+)/? {self.literal(after.lstrip())}"
            return f"{self.add(' & '.join(conditions), kind='TEXT')} {self.literal(after.lstrip())}"
        first, text = self._pieces(after)[0], f"/{_ANY}/"
        if conditions:
            unclosed = f"~(/{_ANY}/ {_quoted(first.strip() or first)} /{_ANY}/)"
            text = self.add(" & ".join([*conditions, unclosed]), kind="TEXT")
        closed = self.add(f"{text} {_quoted(first)}", "[lazy]")
        return f"{closed} {self.literal(after.removeprefix(first))}"


def _is_any_text(branch: Branch) -> bool:
    is_open = "string" in parts.types(branch) and parts.choices(branch) is None
    return is_open and not _conditions(branch)


def _conditions(branch: Branch) -> list[str]:
    """Regular expressions that a text must all match, where llguidance can compile them."""
    least, most = schema_rewrites.lengths(branch)
    found = []
    if least or most is not None:
        found.append(f"/(?s:.{{{least},{'' if most is None else most}}})/")
    for part in branch:
        pattern = part.get("pattern", schema_rewrites.FORMAT_PATTERNS.get(str(part.get("format"))))
        if isinstance(pattern, str):
            found += map(_searched, schema_rewrites.plain_patterns(pattern))
    return [each for each in found if not schemas.problem_with(f"start: {each}")]


def _searched(pattern: str) -> str:
    """A schema's pattern matches anywhere unless anchored, and a grammar's the whole text."""
    options: list[list[str]] = [[]]
    depth = 0
    for piece in _PATTERN_PIECE.findall(pattern):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and not depth:
            options.append([])
        else:
            options[-1].append(piece)
    whole = []
    for pieces in options:
        starts, ends = pieces[:1] == ["^"], pieces[-1:] == ["$"]
        middle = regex_to_lark("".join(pieces[starts : len(pieces) - ends]), "dw")
        whole.append(f"{_ANY * (not starts)}(?:{middle}){_ANY * (not ends)}")
    return f"/{'|'.join(whole)}/"


def _without_patterns(schema: Schema) -> Schema:
    plain = parts.with_children(
        schema, lambda each: _without_patterns(each) if isinstance(each, dict) else each
    )
    return {key: value for key, value in plain.items() if key != "pattern"}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
