"""Jupyter notebooks: each cell, and what it printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from desktop.common.text_input import well_formed
from desktop.documents.formats import plain
from desktop.documents.formats.omissions import Omissions
from desktop.documents.formats.outline import Outline
from desktop.documents.formats.web import markup
from desktop.store.attachments import Reading, Section

_ESCAPES = re.compile(r"\x1b(\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b]*+(\x07|\x1b\\))")
_BARE_OBJECT = re.compile(r"<[^\n]*>")  # such as <Figure size 640x480 with 1 Axes>
_INTERACTIVE = re.compile("widget-view|plotly|vega|bokehjs_exec|holoviews_exec|application/pdf")
_TYPES_OF_VERSION_3 = {"text": "text/plain", "html": "text/html", "latex": "text/latex"}
_TYPES_OF_VERSION_3 |= {"png": "image/png", "jpeg": "image/jpeg", "svg": "image/svg+xml"}


def read(name: str, data: bytes) -> Reading:
    book = json.loads(data)
    cells = [cell for sheet in book.get("worksheets") or [book] for cell in sheet["cells"]]
    about = book.get("metadata") or {}
    language = (about.get("language_info") or {}).get("name")
    language = language or (about.get("kernelspec") or {}).get("language") or ""
    sections, omitted, outline = list[Section](), Omissions(), Outline()
    for number, cell in enumerate(cells, 1):
        source = _text(cell.get("source") or cell.get("input"), omitted)
        if cell.get("cell_type") in ("markdown", "heading"):
            source = f"{'#' * min(cell['level'], 6)} {source}" if "level" in cell else source
            omitted.pictures += len(cell.get("attachments") or ())
            parts = list(plain.by_heading(source + "\n\n", outline))
        else:
            shown = "\n".join(filter(None, _outputs(cell.get("outputs") or [], omitted)))
            text = _fenced(source, language if cell.get("cell_type") == "code" else "")
            parts = [Section(text + _fenced(shown, "output"), heading=outline.path)]
        place = f"cell {number}"
        sections += [Section(part.text, place, part.heading) for part in parts if part.text.strip()]
    return Reading(sections, left_out=omitted.notes())


def _joined(lines: Any) -> str:
    return well_formed("".join(lines or "")).replace("\r\n", "\n")


def _text(lines: Any, omitted: Omissions) -> str:
    return plain.without_data_uris(_joined(lines), omitted).strip("\n").rstrip()


def _fenced(text: str, label: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{label}\n{text}\n{fence}\n\n" if text else ""


def _outputs(outputs: list[dict[str, Any]], omitted: Omissions) -> Iterator[str]:
    printed: list[str] = []  # a line may come in several pieces
    for output in outputs:
        if output.get("output_type") == "stream":
            printed.append(_joined(output.get("text")))
            continue
        yield _as_on_terminal(_text(printed, omitted))
        printed = []
        if "ename" in output:
            lines = output.get("traceback") or []
            text = _as_on_terminal(_text("\n".join(lines), omitted))
            error = _as_on_terminal(_text(f"{output['ename']}: {output.get('evalue')}", omitted))
            yield text if output["ename"] in text else f"{text}\n{error}".lstrip()
        else:
            old = {kind: output[key] for key, kind in _TYPES_OF_VERSION_3.items() if key in output}
            yield _shown(output.get("data") or old, omitted)
    yield _as_on_terminal(_text(printed, omitted))


def _as_on_terminal(text: str) -> str:
    """With no colour codes, and only the last state of a progress bar."""
    lines = _ESCAPES.sub("", text).replace("\b", "").split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _shown(forms: dict[str, Any], omitted: Omissions) -> str:
    """One of the forms that the same result is saved in."""
    text = _as_on_terminal(_text(forms.get("text/plain"), omitted))
    is_bare = not text or bool(_BARE_OBJECT.fullmatch(text))
    html = _joined(forms.get("text/html"))
    if any(kind.startswith("image/") for kind in forms) and "<table" not in html:
        omitted.pictures += 1
        return "[Picture]" if is_bare else f"{text}\n[Picture]"
    if any(_INTERACTIVE.search(kind) for kind in forms):
        omitted.embedded.append("interactive outputs")
        return "" if is_bare else text
    if "text/markdown" in forms:
        return _text(forms["text/markdown"], omitted)
    if html and (is_bare or "<table" in html):
        return "".join(part.text for part in markup.sections(html, omitted)).rstrip()
    if is_bare and "text/latex" in forms:
        return _text(forms["text/latex"], omitted)
    if is_bare and "application/json" in forms:
        return _text(json.dumps(forms["application/json"], ensure_ascii=False), omitted)
    return text
