"""What a model is told of the built-in tools. Every word costs context, so measure a change with
`benchmarks.tools --split development`.
"""

from backends.protocol.messages import Example, Tool

_TEXT = {"type": "string"}
_KIND = {"enum": ["bar", "line", "scatter"]}
_POINTS = {
    "labels": {"type": "array", "items": _TEXT},
    "values": {"type": "array", "items": {"type": "number"}},
}


def _tool(
    name: str,
    description: str,
    required: dict[str, object],
    optional: dict[str, object] | None = None,
    examples: tuple[Example, ...] = (),
) -> Tool:
    """They are strict, so constrained decoding holds a call to its schema once it is named."""
    fields = required | (optional or {})
    schema = {"type": "object", "properties": fields, "required": list(required)}
    return Tool(name, description, schema, True, examples)


PYTHON = _tool(
    "python",
    "Run Python, for any arithmetic or date. Print the answer.",
    {"code": _TEXT},
    examples=(
        Example(
            "What is 37 squared, less 18?", {"code": "print(37**2 - 18)"}, "1351", "It is 1351."
        ),
        Example(
            "Name the day of 9 May 2021.",
            {"code": "from datetime import *\nprint(date(2021, 5, 9).strftime('%A'))"},
            "Sunday",
            "It is a Sunday.",
        ),
        Example(
            "Which date is 10 days later than 2024-03-25?",
            {"code": "from datetime import *\nprint(date(2024, 3, 25) + timedelta(days=10))"},
            "2024-04-04",
            "It is 2024-04-04.",
        ),
    ),
)
SQL = _tool(
    "sql",
    "Answer a question about an attached table with one SQLite SELECT.",
    {"query": _TEXT},
    examples=(
        Example(
            "SQL table pets(kind TEXT, kg INTEGER)\nQuery it with the sql tool.\n\n"
            "What do the cats weigh together?",
            {"query": "SELECT SUM(kg) FROM pets WHERE kind = 'cat'"},
            "SUM(kg)\n12",
            "The cats weigh 12 kg together.",
        ),
    ),
)
CHART_OF_QUERY = _tool(
    "chart",
    "Show a chart of a SELECT: x first, then numbers.",
    {"kind": _KIND, "query": _TEXT},
    {"title": _TEXT},
)
CHART_OF_NUMBERS = _tool("chart", "Show a chart.", {"kind": _KIND, **_POINTS}, {"title": _TEXT})
TOOLS = (
    PYTHON,
    SQL,
    _tool(
        "chart",
        "Show a chart of a SELECT, or of labels and values.",
        {"kind": _KIND},
        {"query": _TEXT, **_POINTS, "title": _TEXT},
    ),
    _tool("web_search", "Search the web.", {"query": _TEXT}),
    _tool("fetch_page", "Read a web page.", {"url": _TEXT}, {"question": _TEXT}),
)
