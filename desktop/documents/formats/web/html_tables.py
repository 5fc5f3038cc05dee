"""A table's cells, each in its own column."""

import re
from collections.abc import Iterator

from turbohtml import Element

_WIDEST_SPAN, _LONGEST_NESTING_CELL = 100, 1000
_STRUCTURE = "table, h1, h2, h3, h4, h5, h6"


class Grid:
    """One group of rows. A cell that spans rows is repeated in each."""

    def __init__(self) -> None:
        self._above: dict[int, tuple[str, int]] = {}  # by column: the text, and its rows to come

    def row(self, cells: list[tuple[Element, str]]) -> list[str]:
        """Empty if it has no text of its own."""
        texts = {column: text for column, (text, _) in self._above.items()}
        self._above = {at: (text, left - 1) for at, (text, left) in self._above.items() if left > 1}
        column, width = 0, max((at + 1 for at, text in texts.items() if text), default=0)
        for cell, text in cells:
            while column in texts:
                column += 1
            width = max(width, column + 1)
            rows = number(cell.attr("rowspan"), 1) or 65_534  # 0 is to the end of the group
            for offset in range(min(number(cell.attr("colspan"), 1) or 1, _WIDEST_SPAN)):
                texts.setdefault(column, "" if offset else text)
                if rows > 1:
                    self._above[column] = texts[column], rows - 1
                column += 1
        has_text = any(text for _, text in cells)
        return [texts.get(at, "") for at in range(width)] if has_text else []

    @property
    def carried(self) -> int:
        return len(self._above)


def number(text: str | None, otherwise: int) -> int:
    found = re.match(r"\s*\+?([0-9]{1,9})", text) if text else None
    return int(found[1]) if found else otherwise


def children(element: Element) -> Iterator[Element]:
    return (child for child in element if isinstance(child, Element))


def is_layout(table: Element) -> bool:
    """Whether it only arranges a page, as in e-mail, so that its cells may hold whole sections."""
    if table.attr("role") in ("presentation", "none"):
        return True
    rows = (row for group in children(table) for row in children(group))
    return not any(cell.tag == "th" for row in rows for cell in children(row))


def holds_sections(cells: list[Element]) -> bool:
    """For a row of a layout table."""
    nesting = [cell for cell in cells if cell.select_one(_STRUCTURE)]
    if not nesting:
        return False
    lengths = [len(" ".join(cell.text.split())) for cell in cells]
    return sum(map(bool, lengths)) == 1 or max(lengths) > _LONGEST_NESTING_CELL
