"""A CSV file or a sheet as rows of text, which can be gone through more than once."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO

from desktop.common.text_input import detect_encoding
from desktop.documents.formats import refusal
from desktop.documents.tables import numbers

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
_DELIMITERS = "\t;|,"  # in a tie, a comma is more likely to be in the values
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES = 200
_LONGEST_CELL = 1_000_000
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.I)


@dataclass
class Grid:
    rows: Callable[[], Iterator[list[str]]]
    sheet: str = ""
    has_semicolons: bool = False
    typed_columns: set[int] = field(default_factory=set)  # their numbers have a decimal point
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def delimited(name: str, opener: Opener, encoding: str) -> Grid:
    """`encoding` is empty for Unicode. The file is streamed, since it may be large."""
    if not encoding:
        with opener() as file:
            start = file.read(4096)
        encoding = (b"\0" in start.rstrip(b"\0") and detect_encoding(start)) or "utf-8"

    @contextmanager
    def lines() -> Iterator[Iterator[str]]:
        with opener() as file, io.TextIOWrapper(file, encoding, "replace") as text:
            yield itertools.chain([text.readline().lstrip("\ufeff")], text)

    with lines() as text:
        sample = list(itertools.islice(text, _SAMPLE_LINES))
    csv.field_size_limit(_LONGEST_CELL)
    told = _SEP_LINE.fullmatch(sample[0])
    delimiter = told[1] if told else _delimiter(sample)
    # In a TSV file a quote is often only a quote.
    has_quotes = delimiter != "\t" or _is_well_quoted(sample, delimiter)

    def rows() -> Iterator[list[str]]:
        with lines() as text:
            # The last line shows whether a quote was left open, which would swallow the rest.
            reader = csv.reader(
                itertools.chain(itertools.islice(text, bool(told), None), [_NO_DELIMITER * 2]),
                delimiter=delimiter,
                skipinitialspace=True,
                quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
            )
            last: list[str] = []
            count = 0
            try:
                for count, (row, last) in enumerate(itertools.pairwise(reader), 1):  # noqa: B007
                    yield row
            except csv.Error:
                last = ["too long"]
            if "".join(last).strip(_NO_DELIMITER) or not count:
                problem = (
                    f"has a quote that is never closed, or too long a cell, near row {count + 1}"
                )
                raise refusal(name, problem, "Mend that row, and attach it again.")

    return Grid(rows, has_semicolons=delimiter == ";")


def _is_well_quoted(sample: Sequence[str], delimiter: str) -> bool:
    try:
        list(csv.reader(sample, delimiter=delimiter, strict=True))
    except csv.Error as error:
        return len(sample) == _SAMPLE_LINES and "end of data" in str(error)
    return True


def _delimiter(sample: Sequence[str]) -> str:
    """The one that gives most rows the same width."""

    def score(delimiter: str) -> float:
        try:
            rows = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
            widths = [len(row) for row in rows if row]
        except csv.Error:
            return 0
        for width, count in Counter(each for each in widths if each > 1).most_common(1):
            if 2 * count > len(widths) or widths[0] > 1 or count > 1 < widths[-1]:
                runs = (len(list(run)) for each, run in itertools.groupby(widths) if each == width)
                return (count + max(runs)) / len(widths)
        return 0

    best = max(_DELIMITERS, key=score)
    first, *others = [line.strip() for line in sample if line.strip()] or [""]
    values = numbers.shapes(numbers.SEPARATOR.join(others))
    is_one_column = best not in first and all(
        numbers.number(each) or numbers.is_missing(each) for each in values
    )
    if is_one_column or not score(best):  # such as a header over 1,5 and 2,5
        return _NO_DELIMITER
    return best


def sheets(name: str, kind: str, data: bytes) -> Iterator[Grid]:
    """What a person sees, as the readers give it to a model."""
    from desktop.documents.formats.sheets import sheets_of
    from desktop.documents.formats.sheets.cells import Budget, column_letters
    from desktop.documents.formats.sheets.layout import Layout

    budget = Budget(name)
    for sheet in sheets_of(kind, data, budget):
        layout = Layout(sheet, budget)
        rows = layout.cells()
        typed = {
            position
            for cells in sheet.rows.values()
            for column, cell in cells.items()
            if isinstance(cell.value, float) and not cell.value.is_integer()
            if (position := layout.position_of(column)) is not None
        }
        remarks = [f"{column_letters(c.column)}{c.row + 1}: {c.text}" for c in layout.comments()]
        notes = [f"Left out: {note}" for note in layout.left_out]
        notes += [f"The sheet {sheet.name} is hidden."] * sheet.is_hidden
        yield Grid(partial(iter, rows), sheet.name, False, typed, notes, sheet.text_boxes + remarks)
