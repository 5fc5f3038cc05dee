"""Cells that look the same are made the same, so that a query finds them all."""

import re
import unicodedata
from collections.abc import Iterable

from desktop.documents.tables.numbers import SEPARATOR

_KEPT_AS_TEXT = re.compile(r"""^(?:="([^"]*)"|'(0\d+))$""")  # from a spreadsheet's conversions
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_NUMERAL = re.compile(r"[\W\d年月日円元]+")
_ASCII = bytes(range(128))
_ARABIC_MARKS = str.maketrans("\u066b\u066c", ".,")


def normalised(column: Iterable[str]) -> list[str]:
    """Each step is skipped unless some cell needs it, since there may be millions."""
    joined = "".join(cells := list(map(str.strip, column)))
    if SEPARATOR in joined:
        cells = [cell.replace(SEPARATOR, "") for cell in cells]
    if '="' in joined or "'0" in joined:
        cells = [_KEPT_AS_TEXT.sub(r"\1\2", cell) for cell in cells]
    if joined.isascii():
        return cells
    if "\xa0" in joined or not unicodedata.is_normalized("NFC", joined):
        cells = [unicodedata.normalize("NFC", cell.replace("\xa0", " ")) for cell in cells]
    if _OTHER_DIGIT.search(joined.encode().translate(None, _ASCII).decode()):
        cells = [_in_ascii(cell) if _NUMERAL.fullmatch(cell) else cell for cell in cells]
    return cells


def _in_ascii(numeral: str) -> str:
    narrow = unicodedata.normalize("NFKC", numeral).translate(_ARABIC_MARKS)
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), narrow)
