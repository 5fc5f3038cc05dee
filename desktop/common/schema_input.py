"""A JSON Schema as a person gives it."""

import msgspec

from backends.protocol.failure import HomespunError
from backends.sampling import schemas
from desktop.common import loose_json

# Without any of these it allows everything, and is more likely an example of the answer.
_KEYWORDS = {"type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


def read_schema(text: str, source: str = "The schema") -> str:
    """As strict JSON. It may come in the wrapping of an OpenAI request."""
    schema = loose_json.parse(text, source)
    for key in ("response_format", "json_schema", "schema"):
        if isinstance(schema, dict) and isinstance(schema.get(key), dict):
            schema = schema[key]
    if not isinstance(schema, dict) or (schema and not _KEYWORDS & schema.keys()):
        example = '{"type": "object", "properties": {"name": {"type": "string"}}}'
        raise HomespunError(
            "input", f"{source} is not a JSON Schema.", f"One looks like {example}."
        )
    schemas.check(strict := msgspec.json.encode(schema).decode())
    return strict
