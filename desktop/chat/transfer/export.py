"""A chat as Markdown or HTML, and the passages that every readable export is made of."""

import base64
import html
from collections.abc import Iterator, Sequence

from backends.protocol.messages import AttachmentPart, Chart, Table
from desktop.chat.transfer.call_passages import Passage, call_passages
from desktop.documents.wording import by_source, how_found
from desktop.markdown.containing import contained
from desktop.markdown.escaping import literal, literal_line
from desktop.markdown.fences import json_block
from desktop.markdown.maths import as_typed, with_formulas
from desktop.markdown.parser import normalised, to_html
from desktop.markdown.typeset import typeset
from desktop.store.records import SavedMessage, WholeChat
from desktop.store.tree import Tree
from desktop.tools import tables
from desktop.tools.charts.canvas import DARK
from desktop.tools.charts.drawing import drawn
from desktop.tools.charts.plot import described

_PAGE = """<!doctype html>
<html><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width"><title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 760px; margin: 2em auto; padding: 0 1em; }}
section > h2:first-child {{ font-size: 13px; opacity: .65; margin: 2em 0 .4em; }}
pre {{ background: #8881; border-radius: 8px; padding: 1em; overflow-x: auto; }}
table {{ border-collapse: collapse; }}
.result {{ max-height: 30em; overflow: auto; }}
@media print {{ .result {{ max-height: none; }} }}
picture img {{ max-width: 100%; border-radius: 8px; filter: none; }}
td, th {{ border-bottom: 1px solid #8884; padding: .3em .8em; }}
p, li {{ unicode-bidi: plaintext; }}
.plain {{ white-space: pre-wrap; }}
.display {{ display: block; margin: .6em auto; max-width: 100%; }}
@media (prefers-color-scheme: dark) {{ img {{ filter: invert(1); }} }}
</style></head><body><h1>{title}</h1>
{body}</body></html>
"""


def shown_messages(whole: WholeChat) -> list[SavedMessage]:
    by_id = {saved.id: saved for saved in whole.messages}
    tree = Tree((saved.id, saved.parent_id) for saved in whole.messages)
    return [by_id[each] for each in tree.branch(whole.chat.leaf_id)]


def speaker(saved: SavedMessage) -> str:
    name = saved.message.role.capitalize()
    if saved.details and saved.details.model:
        name += f" ({saved.details.model})"
    return name + (", damaged record" if saved.damaged else "")


def _why_cut(saved: SavedMessage) -> str:
    details, message = saved.details, saved.message
    if details is None:
        is_unanswered = message.role == "assistant" and not (message.text or message.reasoning)
        return "It was never begun." if is_unanswered and not message.calls else ""
    if details.failure:
        return details.failure.message or "It failed."
    match details.finish_reason:
        case None:
            return "It had not finished when it was last saved."
        case "cancelled":
            return "It was stopped."
        case "tool_calls":
            return "It got no further than its tool calls."
        case "length":
            return "The context was full." if details.context_full else "It hit the length limit."
    return ""


def passages(
    saved: SavedMessage, missing: Sequence[AttachmentPart], most_cells: int = 100_000
) -> Iterator[Passage]:
    """A table is cut to `most_cells`, and says so."""
    if attached := saved.message.attachments:
        names = (part.name + " (missing)" * (part in missing) for part in attached)
        yield "plain", f"Attached: {', '.join(names)}"
    for turn in saved.message.rounds:
        if turn.reasoning:
            yield "reasoning", turn.reasoning
        if saved.details and saved.details.is_json and turn.text:
            yield "markdown", json_block(turn.text)
        elif turn.text:
            yield "markdown" if turn.role == "assistant" else "plain", turn.text
        for call in turn.calls:
            yield from call_passages(call, turn.results.get(call.id), most_cells)
    if saved.details and (sources := saved.details.sources):
        lead = how_found(sources) if sources.coverage else "Sources:"
        yield "plain", f"{lead} {'; '.join(by_source(sources))}".strip()
    if why := _why_cut(saved):
        yield "note", f"This reply was cut off. {why}"


def as_markdown(whole: WholeChat, missing: Sequence[AttachmentPart] = ()) -> str:
    sections = [f"# {literal_line(whole.chat.title)}"]
    if whole.chat.system_prompt:
        sections += ["## System", literal(whole.chat.system_prompt)]
    for saved in shown_messages(whole):
        sections.append(f"## {literal_line(speaker(saved))}")
        sections += map(_in_markdown, passages(saved, missing))
    return "\n\n".join(sections) + "\n"


def _in_markdown(passage: Passage) -> str:
    if isinstance(passage, Table):
        return tables.as_markdown(passage)
    if isinstance(passage, Chart):  # in words too, since some viewers show no such image
        return f"![Chart]({_address_of(drawn(passage).svg)})\n\n{literal_line(described(passage))}"
    kind, text = passage
    if kind == "reasoning":
        return _quoted(text)
    if kind == "note":
        return f"*{literal_line(text)}*"
    return literal(text) if kind == "plain" else contained(text)


def _quoted(markdown: str) -> str:
    # Quoting comes first, since it shifts tabs, and with them what counts as code.
    return contained("\n".join(f"> {line}" for line in normalised(markdown).split("\n")))


def as_html(whole: WholeChat, missing: Sequence[AttachmentPart] = ()) -> str:
    chat = whole.chat
    sections = [("System", _plain(chat.system_prompt))] if chat.system_prompt else []
    for saved in shown_messages(whole):
        sections.append((speaker(saved), "".join(map(_in_html, passages(saved, missing)))))
    return _PAGE.format(
        title=html.escape(chat.title),
        body="".join(
            f"<section><h2>{html.escape(name)}</h2>\n{body}</section>\n" for name, body in sections
        ),
    )


def _in_html(passage: Passage) -> str:
    if isinstance(passage, Table):
        return f'<div class="result">{tables.as_html(passage)}</div>'
    if isinstance(passage, Chart):
        light, dark = _address_of(drawn(passage).svg), _address_of(drawn(passage, DARK).svg)
        return (
            f'<picture><source media="screen and (prefers-color-scheme: dark)" srcset="{dark}">'
            f'<img alt="{html.escape(described(passage))}" src="{light}"></picture>'
        )
    kind, text = passage
    if kind == "reasoning":
        return f"<details><summary>Reasoning</summary>{_plain(text)}</details>"
    if kind == "note":
        return f"<p><em>{html.escape(text)}</em></p>"
    return _plain(text) if kind == "plain" else with_formulas(to_html(text), _formula_image)


def _plain(text: str) -> str:
    return f'<p class="plain" dir="auto">{html.escape(text)}</p>'


def _address_of(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def _formula_image(latex: str, display: bool) -> str:
    source = html.escape(as_typed(latex, display))
    if not (picture := typeset(latex, display, 17, "black")):
        return f"<code>{source}</code>"
    place = 'class="display"' if display else f'style="vertical-align: {-picture.descent:.1f}px"'
    return f'<img {place} alt="{source}" src="{_address_of(picture.svg)}">'
