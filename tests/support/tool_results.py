"""Calls of the built-in tools with their results, as a chat stores them."""

from msgspec.structs import replace

from backends.protocol.messages import CallPart, Column, Message, ResultPart, Table, WebSource
from desktop.tools.charts.columns import chart_of


def table_of(columns, *rows):
    """A name that ends in # is a column of numbers, and one that ends in @ of dates."""
    types = {"#": "number", "@": "date"}
    named = (Column(name.rstrip("#@"), types.get(name[-1], "text")) for name in columns.split())
    return Table(tuple(named), rows, len(rows))


def drawing(chart):
    arguments = {"kind": chart.kind, "query": "SELECT region, total FROM sales"}
    return CallPart("", "chart", arguments), ResultPart("", "Drawn.", chart=chart)


SALES = table_of(
    "code region total#",
    *(("007", "North", 1200), ("010", "=1+1", -340.5)),
    *(("123456789012345678", "<b>a|b</b>", 800), ("1E5", "東京", 2900)),
)
PYTHON = CallPart("", "python", {"code": "import math\nprint(math.pi)"}), ResultPart("", "3.14")
SQL = (
    CallPart("", "sql", {"query": "SELECT code, region, SUM(amount) AS total\nFROM sales"}),
    ResultPart("", "code,region,total\nNote: 03/04 was read as 3 April.", table=SALES),
)
CHART = drawing(
    chart_of(table_of("region total#", *(row[1:] for row in SALES.rows)), "bar", "Sales by region")
)
PAGES = (
    CallPart("", "web_search", {"query": "otters"}),
    ResultPart(
        "",
        "Otters hold hands.",
        sources=(
            WebSource("Otters & <b>friends</b>", "https://otters.example/a", "They hold hands."),
            WebSource("Otters & <b>friends</b>", "https://otters.example/a", "They swim."),
            WebSource("A file", "file:///notes.txt"),
        ),
        sent=("GET https://search.example/search?q=otters&format=json",),
    ),
)


def chat_with(chats, *steps):
    parts = []
    for index, (call, result) in enumerate(steps):
        parts += replace(call, id=str(index)), replace(result, call_id=str(index))
    chat = chats.create("Tools")
    reply = Message.of("assistant", "There it is.", after=tuple(parts))
    chats.add(chat.id, None, Message.of("user", "Show me"), reply)
    return chats.get(chat.id)
