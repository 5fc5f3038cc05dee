"""One cell as text."""

import datetime
import functools
import itertools
import re
from collections.abc import Iterable

from desktop.documents.formats.office.contrast import blends_in
from desktop.documents.formats.office.number_formats import number_text, text_in_format
from desktop.documents.formats.sheets.cells import Cell, Error, Font, Formula, Run
from desktop.documents.formats.symbols import BOXES, box, in_unicode

_PLAIN = Font()
_COLOURED = re.compile(r"\[[a-zA-Z]{3}")


def cell_text(cell: Cell) -> str:
    """Empty if its format hides it."""
    value, (code, font, is_check_box, _) = cell.value, cell.style
    if isinstance(value, str):
        text = runs_text(cell.runs, font) if cell.runs else _marked(value, font)
        return text if code == "General" else text_in_format(text, code)
    if isinstance(value, bool):
        text = box(value) if is_check_box else str(value).upper()
    elif isinstance(value, int | float):
        text = number_text(value, code)
    elif isinstance(value, Error | Formula):
        text = value.text
    else:
        text = _iso(value)
    return _marked(text, font)


def without_faint(cell: Cell, has_known_fill: bool) -> Cell:
    """The same cell, unless some of it is tiny or in the colour of its fill."""
    style = cell.style
    # A number format can set a colour, as in [Red].
    fill = style.fill if has_known_fill and not _COLOURED.search(style.number_format) else ""
    if not cell.runs:
        return Cell("") if _is_faint(style.font, fill) and str(cell.value).strip() else cell
    runs = tuple(
        Run(" ", None) if _is_faint(run.font or style.font, fill) and run.text.strip() else run
        for run in cell.runs
    )
    if runs == cell.runs:
        return cell
    return Cell(cell.value, style, runs) if any(run.text.strip() for run in runs) else Cell("")


@functools.lru_cache(1024)
def _is_faint(font: Font, fill: str) -> bool:
    return font.is_tiny or blends_in(font.ink, fill)


def runs_text(runs: Iterable[Run], font: Font = _PLAIN) -> str:
    alike = itertools.groupby(
        (run for run in runs if run.text), lambda run: (run.font or font)._replace(ink="")
    )
    return "".join(_marked("".join(run.text for run in group), each) for each, group in alike)


def _marked(text: str, font: Font) -> str:
    is_plain = not (font.is_struck or font.script or font.symbols or text in BOXES)
    if is_plain or not (core := text.strip()):
        return text
    before, _, after = text.partition(core)
    if font.symbols and (len(core) == 1 or font.symbols == "symbol"):
        core = in_unicode(core, font.symbols)
    core = BOXES.get(core, core)
    if font.script:
        core = f"{'^' if font.script == 'raised' else '_'}({core})"
    return before + (f"~~{core}~~" if font.is_struck else core) + after


def _iso(value: datetime.date | datetime.time | datetime.timedelta) -> str:
    if isinstance(value, datetime.timedelta):
        seconds, rest = divmod(abs(value) // datetime.timedelta(milliseconds=1), 1000)
        sign = "-" * (value.days < 0)
        clock = f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return f"{clock}.{rest:03}" if rest else clock
    if isinstance(value, datetime.datetime | datetime.time):
        return value.isoformat(timespec="milliseconds").replace("T", " ").removesuffix(".000")
    return value.isoformat()
