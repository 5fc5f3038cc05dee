"""A sheet as it is read from any format: typed cells, and all that bears on how they look."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from desktop.documents.formats import refusal, too_long
from desktop.documents.formats.office.contrast import WHITE
from desktop.store.attachments import LONGEST_TEXT

MOST_CELLS = 5_000_000
_ADDRESS = re.compile(r"\$?([A-Za-z]{1,3})\$?(\d+)")


class Error(NamedTuple):
    text: str  # such as #DIV/0!


class Formula(NamedTuple):
    """One whose result is not in the file."""

    text: str


Value = str | bool | float | datetime.date | datetime.time | datetime.timedelta | Error | Formula
Script = Literal["", "raised", "lowered"]


class Font(NamedTuple):
    is_struck: bool = False
    script: Script = ""
    symbols: str = ""  # its name, if its letters are pictures
    ink: str = ""
    is_tiny: bool = False


class Run(NamedTuple):
    text: str
    font: Font | None  # None is the cell's own


class Style(NamedTuple):
    number_format: str = "General"  # in Excel's notation
    font: Font = Font()
    is_check_box: bool = False
    fill: str = WHITE  # empty if it cannot be known


class Cell(msgspec.Struct, frozen=True, gc=False):
    value: Value
    style: Style = Style()
    runs: tuple[Run, ...] = ()  # of rich text


class Area(NamedTuple):
    rows: range
    columns: range


class Comment(NamedTuple):
    row: int
    column: int
    author: str
    text: str


class CheckBox(NamedTuple):
    """A control that floats over a cell."""

    row: int
    column: int
    is_ticked: bool
    label: str


@dataclass
class Sheet:
    """Rows and columns count from 0, and empty cells are absent."""

    name: str
    is_hidden: bool = False
    rows: dict[int, dict[int, Cell]] = field(default_factory=dict)
    merged: list[Area] = field(default_factory=list)
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    check_boxes: list[CheckBox] = field(default_factory=list)
    text_boxes: list[str] = field(default_factory=list)
    margins: list[str] = field(default_factory=list)  # the words of page headers and footers
    unread: Counter[str] = field(default_factory=Counter)  # by noun, such as "chart"
    embedded: list[str] = field(default_factory=list)  # files, by name
    has_known_fills: bool = True  # not with conditional formats, styled tables or a wallpaper


class Budget:
    """What one file may cost. A few bytes can repeat a cell a billion times, so pay first."""

    def __init__(self, name: str) -> None:
        self.name, self._cells, self._characters = name, MOST_CELLS, LONGEST_TEXT

    def spend(self, cells: int = 0, characters: int = 0) -> None:
        self._cells -= cells
        self._characters -= characters
        if self._cells < 0:
            raise refusal(self.name, f"has over {MOST_CELLS:,} cells", "Attach a part of it.")
        if self._characters < 0:
            raise too_long(self.name)


def text_cell(runs: Iterable[Run], style: Style) -> Cell:
    runs = tuple(runs)
    is_rich = any(run.font not in (None, style.font) for run in runs)
    return Cell("".join(run.text for run in runs), style, runs if is_rich else ())


def iso_moment(text: str) -> datetime.date:
    moment = datetime.datetime.fromisoformat(text)
    moment += datetime.timedelta(microseconds=round(moment.microsecond, -3) - moment.microsecond)
    return moment if moment.time() != datetime.time.min else moment.date()


def column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + (ord(letter) & 31)
    return number - 1


def column_letters(number: int) -> str:
    return "" if number < 0 else column_letters(number // 26 - 1) + chr(65 + number % 26)


def area_at(reference: str) -> Area | None:
    """From `B2` or `B2:C9`."""
    if not (corners := _ADDRESS.findall(reference)):
        return None
    rows = [int(digits) - 1 for _, digits in corners]
    columns = [column_number(letters) for letters, _ in corners]
    return Area(range(min(rows), max(rows) + 1), range(min(columns), max(columns) + 1))
