"""A tool call in a readable export: what was asked, and what came back."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from backends.protocol.messages import CallPart, Chart, ResultPart, Table
from desktop.markdown.escaping import link, literal_line
from desktop.markdown.fences import fenced
from desktop.markdown.links import is_web_link
from desktop.tools import wording
from desktop.tools.tables import notes, size_of

Passage = tuple[Literal["reasoning", "markdown", "plain", "note"], str] | Table | Chart


def call_passages(call: CallPart, result: ResultPart | None, most_cells: int) -> Iterator[Passage]:
    table = result and (result.table or (result.chart and result.chart.data))
    code, language = wording.listing(call)
    if language or table:
        yield "plain", f"{wording.title(call)}: {wording.state(call, result)}"
        yield "markdown", fenced(code, language)
        if result and result.text and not table:
            yield "markdown", fenced(result.text)
    else:
        yield "markdown", fenced(wording.as_text(call, result))
    if not result:
        return
    if result.chart:
        yield result.chart
    if table and table.columns:
        rows = table.rows[: max(1, most_cells // len(table.columns))]
        yield (shown := replace(table, rows=rows, total=max(table.total, len(table.rows))))
        yield "note", size_of(shown)
        yield from (("plain", note) for note in notes(result.text))
    if result.sent:
        yield "plain", f"{wording.SENT}:"
        yield "markdown", fenced(wording.visible("\n".join(result.sent)))
    if pages := wording.pages(result):
        links = (
            link(s.title, s.url) if is_web_link(s.url) else literal_line(f"({s.title} {s.url})")
            for s in pages
        )
        yield "plain", "Web sources:"
        yield "markdown", "\n".join(f"- {each}" for each in links)
