"""Colours source code, a line at a time, without changing its text."""

from functools import cache, lru_cache
from typing import Any

from pygments.lexer import Lexer
from pygments.token import Comment, Generic, Keyword, Name, Number, String
from PySide6.QtGui import QColor, QTextCharFormat, QTextDocument, QTextLayout

from desktop.ui.theme import colours

Line = list[tuple[int, int, str]]  # the start and length of each coloured run, and its colour
LONGEST_LEXED = 30_000  # characters; more would stall the window
_COLOUR_NAMES = (
    (Comment, "muted"),
    (Keyword, "keyword"),
    (String, "good"),
    (Number, "accent"),
    (Name.Function, "name"),
    (Name.Class, "name"),
    (Name.Builtin, "name"),
    (Name.Tag, "name"),
    (Generic.Inserted, "good"),
    (Generic.Deleted, "bad"),
)


@cache
def _lexer(language: str) -> Lexer | None:
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@cache
def _colour_name(token_type: Any) -> str | None:
    return next((name for family, name in _COLOUR_NAMES if token_type in family), None)


@lru_cache(maxsize=4)
def coloured_lines(language: str, code: str) -> tuple[list[Line], int]:
    """With the last line that starts outside any string or comment, where lexing can resume."""
    if len(code) > LONGEST_LEXED or not (lexer := _lexer(language.lower())):
        return [], 0
    lines: list[Line] = [[]]
    at = settled = 0
    last = code.count("\n")
    for token_type, text in lexer.get_tokens(code):
        for index, piece in enumerate(text.split("\n")):
            if index:
                lines.append([])
                at = 0
                settled = (
                    settled if _colour_name(token_type) or len(lines) > last + 1 else len(lines) - 1
                )
            length = len(piece.encode("utf-16-le")) // 2  # Qt counts UTF-16 units
            if length and (name := _colour_name(token_type)):
                lines[-1].append((at, length, name))
            at += length
    return lines, settled


def paint(document: QTextDocument, lines: list[Line], skip: int = 0) -> None:
    theme, styles = colours(), {}
    for _, name in _COLOUR_NAMES:
        styles[name] = QTextCharFormat()
        styles[name].setForeground(QColor(getattr(theme, name)))
    block = document.findBlockByNumber(skip)
    start = block.position()
    for line in lines[: document.blockCount() - skip]:
        ranges = [QTextLayout.FormatRange() for _ in line]
        for each, (at, length, name) in zip(ranges, line, strict=True):
            each.start, each.length, each.format = at, length, styles[name]
        block.layout().setFormats(ranges)
        block = block.next()
    document.markContentsDirty(start, document.characterCount() - start)
