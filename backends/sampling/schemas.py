"""Which JSON Schemas constrained decoding can enforce."""

import msgspec

from backends.protocol.failure import HomespunError

ANY_OBJECT = '{"type": "object"}'
LONGEST_SCHEMA = 1_000_000  # characters
# One way to space it, or a model can write white space for ever.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def as_rule(schema: object, lenient: bool = False) -> str:
    """The right-hand side of a rule in llguidance's grammar. `lenient` skips what it lacks."""
    if not isinstance(schema, dict):
        schema = {}
    options = _LAYOUT | {"lenient": lenient, "coerce_one_of": lenient}
    return "%json " + msgspec.json.encode(schema | {"x-guidance": options}).decode()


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
