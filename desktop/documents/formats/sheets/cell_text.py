"""One cell as text."""

import datetime
import itertools
from collections.abc import Iterable

from desktop.documents.formats.office.number_formats import number_text, text_in_format
from desktop.documents.formats.sheets.cells import Cell, Error, Font, Formula, Run
from desktop.documents.formats.symbols import BOXES, box, in_unicode

_PLAIN = Font()


def cell_text(cell: Cell) -> str:
    """Empty if its format hides it."""
    value, (code, font, is_check_box) = cell.value, cell.style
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


def runs_text(runs: Iterable[Run], font: Font = _PLAIN) -> str:
    alike = itertools.groupby(runs, lambda run: run.font or font)
    return "".join(_marked("".join(run.text for run in group), each) for each, group in alike)


def _marked(text: str, font: Font) -> str:
    if font == _PLAIN or not (core := text.strip()):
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
