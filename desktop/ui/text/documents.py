"""Filling a text document, and reading it back as a person would want it copied."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QTextCursor, QTextDocument

from desktop.ui.text_view import LINE_HEIGHT_PERCENT
from desktop.ui.theme import code_font, colours, zoom

_PIECE_LINES, _PIECE_CHARACTERS = 30, 2400


def prose_style(quoted: bool) -> str:
    theme = colours()
    colour = theme.muted if quoted else theme.text
    return f"""
        p, td, th, h1, h2, h3, h4, h5, h6 {{ margin: 0; color: {colour}; }}
        p {{ line-height: {LINE_HEIGHT_PERCENT}%; }}
        h1, h2, h3, h4, h5, h6, th, strong {{ font-weight: 700; }}
        h1 {{ font-size: x-large; }}
        h2 {{ font-size: large; }}
        h3, h4, h5, h6 {{ font-size: medium; }}
        a {{ color: {theme.accent}; }}
        code {{ font-family: '{code_font().family()}'; font-size: {round(13 * zoom())}px; }}
        code {{ background-color: {theme.panel}; white-space: pre-wrap; }}
        hr {{ background-color: {theme.line}; }}
        table {{ border-collapse: collapse; }}
        th, td {{ border-bottom: 1px solid {theme.line}; padding: 6px 10px 6px 0; }}
        .flipped {{ padding: 6px 0 6px 10px; }}
    """


def set_markup(document: QTextDocument, markup: str, widest: int = 600) -> bool:
    """Whether a formula in it is still being typeset."""
    if "<formula" not in markup:
        document.setHtml(markup)
        return False
    from desktop.ui.text.formulas import with_images

    markup, images, waits = with_images(markup, document, widest)
    for name, image in images.items():
        document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
    document.setHtml(markup)
    return waits


def span_of(document: QTextDocument, start: int = 0, end: int | None = None) -> QTextCursor:
    cursor, last = QTextCursor(document), document.characterCount() - 1
    cursor.setPosition(min(start, last))
    cursor.setPosition(last if end is None else min(end, last), QTextCursor.MoveMode.KeepAnchor)
    return cursor


def text_of(document: QTextDocument, start: int = 0, end: int | None = None) -> str:
    """A formula comes back as its LaTeX, and a table as lines of cells with tabs between."""
    lines: list[list[str]] = []
    block = document.begin()
    end = document.characterCount() if end is None else end
    while block.isValid():
        at, text = block.position(), ""
        cursor = QTextCursor(block)
        if at + block.length() > start and at <= end:
            for letters in block.textFormats():
                left, right = (
                    max(start, at + letters.start),
                    min(end, at + letters.start + letters.length),
                )
                if left < right and letters.format.isImageFormat():
                    from desktop.ui.text.formulas import source_of

                    text += source_of(letters.format.toImageFormat().name()) * (right - left)
                elif left < right:
                    text += span_of(document, left, right).selectedText()
            table = cursor.currentTable()
            if lines and table and table.cellAt(cursor).column():
                # A right-to-left table has its cells in reverse.
                flips = table.format().alignment() & Qt.AlignmentFlag.AlignRight
                lines[-1].insert(0 if flips else len(lines[-1]), text)
            else:
                lines.append([text])
        block = block.next()
    joined = "\n".join(map("\t".join, lines)).replace("\u2028", "\n")
    return joined.strip("\n") if document.rootFrame().childFrames() else joined


def plain_pieces(text: str, start: int = 0) -> list[tuple[int, int]]:
    """Spans of bounded size. Where a line break parts two, neither has it."""
    spans = []
    while len(text) - start > _PIECE_CHARACTERS or text.count("\n", start) >= _PIECE_LINES:
        window = text[start : start + _PIECE_CHARACTERS]
        end = len("\n".join(window.split("\n")[:-1][:_PIECE_LINES]))
        if "\n" in window:
            spans.append((start, start + end))
            start += end + 1
        else:
            spans.append((start, start := start + (window.rfind(" ") + 1 or len(window))))
    return [*spans, (start, len(text))]
