"""Finds a table's parts: its title, header, totals and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from desktop.documents.tables import dates, numbers

SAMPLE_ROWS = 60
_TOTAL_WORDS = (
    r"totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|somme|gesamt(?:summe|ergebnis)?"
    "|insgesamt|zwischensumme|razem|celkem|toplam|итого|всего|合計|合计|总计|総計|小計|합계"
)
_TOTAL = re.compile(rf"(^|\s)(sub-?)?({_TOTAL_WORDS})(:|\s|$)", re.I)
_STEMS = ("tot", "sum", "somme", "gesamt", "razem", "celkem", "toplam", "итог", "всего", *"計计계")
_ONLY_TOTAL = re.compile(
    rf"(grand |sub[- ]?|overall )?({_TOTAL_WORDS})( général| general)? ?:?", re.I
)
_FOOTNOTE = re.compile(r"[#*©]|(source|note|quelle|generated|exported|printed|created)s?\b", re.I)
_IN_BRACKETS = re.compile(r"[\[(]\D{1,12}[\])]")
_YEAR = re.compile(r"(19|20)\d\d")

_Kind = Literal["missing", "number", "date", "text"]


class Header(NamedTuple):
    names: list[str]  # none, if the table begins with its values
    start: int  # the index of the row after it
    titles: list[str]


def kind_of(cell: str) -> _Kind:
    shape = numbers.shapes(cell)[0]
    if numbers.is_missing(shape):
        return "missing"
    return "number" if numbers.number(shape) else "date" if dates.order_of(shape) else "text"


def find_header(sample: Sequence[list[str]]) -> Header:
    rows = {at: cells for at, row in enumerate(sample) if any(cells := [c.strip() for c in row])}
    if not rows:
        return Header([], 0, [])
    filled = {at: sum(map(bool, cells)) for at, cells in rows.items()}
    kinds = {at: dict(enumerate(map(kind_of, cells))) for at, cells in rows.items()}
    most = max(filled.values())
    wide = [at for at in rows if 2 * filled[at] > most or filled[at] > 2]
    body = wide[len(wide) // 2 :] if wide[1:] else []
    if not wide[1:]:
        wide, body = [at for at in rows if at >= wide[0]], [at for at in rows if at > wide[0]]
    seen = Counter(pair for at in body for pair in kinds[at].items())
    typed = {
        column: kind
        for (column, kind), count in seen.items()
        if kind in ("number", "date") and count > seen[column, "text"]
    }

    def is_data(at: int) -> bool:
        pairs = [(kinds[at].get(column, "missing"), kind) for column, kind in typed.items()]
        values = [rows[at][c] for c, kind in typed.items() if kinds[at].get(c) == kind]
        is_years = len(values) > 1 and all(map(_YEAR.fullmatch, values)) and at == wide[0]
        return bool(values) and not is_years and all(own in (k, "missing") for own, k in pairs)

    # A line such as "Exported, 2025" may look like data, but a header follows it.
    runs = (
        at
        for at, then in zip(wide, [*wide[1:], None], strict=True)
        if is_data(at) and (then is None or is_data(then))
    )
    first_data = next(runs, wide[-1] + 1)
    above = [at for at in wide if at < first_data and not is_data(at)]
    above = [at for at in above if not all(map(_is_unit, filter(None, rows[at])))] or above
    if above:
        fullest = [
            at
            for at in above
            if filled[at] >= max(filled[each] for each in above) - (not rows[at][0])
        ]
        # A title is set off by an empty row. Among rows of text alone, an empty one means little.
        near = fullest if typed else fullest[:2]
        at = next((each for each in near if each + 1 in rows), near[-1] if typed else near[0])
        at = near[0] if not typed and most > 1 else at
    else:
        at = wide[0]
        if not all(_YEAR.fullmatch(rows[at][c]) for c in typed if c < len(rows[at])) or all(
            _YEAR.fullmatch(rows[each][c]) for each in body for c in typed if c < len(rows[each])
        ):
            return Header([], at, _titles(rows, at))
    return _with_units(Header(rows[at], at + 1, _titles(rows, at)), rows.get(at + 1, []))


def _with_units(header: Header, below: list[str]) -> Header:
    """A row such as ",kg,[€]" under the names belongs to them."""
    pairs = zip(header.names, below, strict=False)
    units = {name: cell for name, cell in pairs if not numbers.is_missing(cell)}
    if not units or not all(map(_is_unit, units.values())):
        return header
    remark = ", ".join(f"{name} in {unit.strip('[]()')}" for name, unit in units.items())
    return Header(header.names, header.start + 1, [*header.titles, remark])


def _is_unit(cell: str) -> bool:
    number = numbers.number(f"9 {cell}")
    return bool(_IN_BRACKETS.fullmatch(cell) or (number and number.unit and number.end == 1))


def _titles(rows: dict[int, list[str]], end: int) -> list[str]:
    return [" ".join(filter(None, cells)) for at, cells in rows.items() if at < end]


def total_labels(cells: Sequence[str]) -> list[str]:
    text = numbers.SEPARATOR.join(cells).lower()
    if not any(stem in text for stem in _STEMS):  # which is much quicker
        return []
    return [cell for cell in set(cells) if len(cell) < 60 and _TOTAL.search(cell)]


def says_only_total(row: Sequence[str]) -> bool:
    return any(map(_ONLY_TOTAL.fullmatch, row))


def is_surely_total(row: Sequence[str]) -> bool:
    """Total is also a company's name, but a company's row has its other cells."""
    label = next((cell for cell in row if _ONLY_TOTAL.fullmatch(cell)), "")
    has_text = sum(kind_of(cell) in ("text", "date") for cell in row) > 1
    return bool(label) and not has_text and (not all(row) or label.lower() != "total")


def may_be_total(row: Sequence[str]) -> bool:
    kinds = [kind_of(cell) for cell in row]
    return "number" in kinds and "date" not in kinds and kinds.count("text") <= 2


def is_footnote(row: Sequence[str], width: int, is_set_off: bool) -> bool:
    cells = [cell for cell in row if cell.strip()]
    if len(cells) != 1 or kind_of(cells[0].strip()) != "text":
        return False
    return bool(_FOOTNOTE.match(cells[0]) and (width > 1 or is_set_off)) or (
        is_set_off and width > 1
    )
