"""Which JSON Schemas constrained decoding can enforce."""

import msgspec

from backends.protocol.failure import HomespunError
from backends.sampling import schema_parts
from backends.sampling.schema_rewrites import enforceable

ANY_OBJECT = '{"type": "object"}'
LONGEST_SCHEMA = 1_000_000  # characters
# A step's cost grows with the ways to go on, and other replies wait for it.
MOST_PROPERTIES, MOST_ALTERNATIVES = 2_000, 500
# One way to space it, or a model can write white space for ever.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_ANY_LAYOUT = {"whitespace_pattern": r"[ \t\r\n]{1,40}"}


def as_rule(schema: object, lenient: bool = False, any_layout: bool = False) -> str:
    """The right-hand side of a rule in llguidance's grammar. `lenient` skips what it lacks."""
    plain = enforceable(schema) if isinstance(schema, dict) else {}
    check_width(plain)
    layout = _ANY_LAYOUT if any_layout else _LAYOUT
    options = layout | {"lenient": lenient, "coerce_one_of": lenient}
    return "%json " + msgspec.json.encode(plain | {"x-guidance": options}).decode()


def check_width(schema: object) -> None:
    for part in schema_parts.subschemas(schema):
        named = {*schema_parts.properties(part), *map(str, schema_parts.listed(part, "required"))}
        if len(named) > MOST_PROPERTIES:
            raise refusal(f"one of its objects has over {MOST_PROPERTIES:,} properties")
        options = schema_parts.listed(part, "anyOf") + schema_parts.listed(part, "oneOf")
        if sum(isinstance(o, dict) and "const" not in o for o in options) > MOST_ALTERNATIVES:
            raise refusal(f"one of its values has over {MOST_ALTERNATIVES} alternative schemas")


def problem_with(grammar: str) -> str:
    from llguidance import LLMatcher

    is_error, messages = LLMatcher.validate_grammar_with_warnings(grammar)
    return messages[0] if is_error else ""


def check(schema: str) -> None:
    """Raises unless every part of the schema can be enforced."""
    if len(schema) > LONGEST_SCHEMA:
        raise refusal(f"it is over {LONGEST_SCHEMA:,} characters long")
    if problem := problem_with(f"start: {as_rule(msgspec.json.decode(schema))}"):
        raise refusal(problem)


def refusal(problem: str) -> HomespunError:
    reason = problem.partition("\n")[0].rpartition("JSON schema: ")[2][:300].rstrip(". ")
    message = f"This schema cannot be enforced: {reason}."
    return HomespunError("input", message, "Remove or simplify that part of it.", problem)
