"""The rows of a message other than its Markdown and its footer."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from PySide6.QtGui import (
    QColor,
    QTextCharFormat,
    QTextDocument,
)

from backends.common.units import percent_text
from desktop.ui.chat.composer import MessageEdit
from desktop.ui.text.documents import span_of
from desktop.ui.text.rows import Row, RowView, passive_text
from desktop.ui.text_view import TextView
from desktop.ui.theme import colours
from desktop.ui.widgets import STRETCH, Button, Label, column, row

_UNLIKELY = 0.1


class QuotedView(RowView):
    text: TextView

    def __init__(self, name: str, kind: str) -> None:
        super().__init__()
        self.text = passive_text(name, kind)
        self.setProperty("kind", "quote")
        self.setLayout(row(self.text, margins=(14, 0, 0, 0)))

    def show_data(self, data: str) -> None:
        self.text.show_plain(data)


class FoldView(RowView):
    def __init__(self, name: str, toggle: Callable[[], None]) -> None:
        super().__init__()
        self._button = Button("", toggle, "fold", "right", name)
        self._button.setCheckable(True)
        self._button.setToolTip("")
        self.setLayout(row(self._button, STRETCH))

    def show_data(self, data: tuple[str, bool]) -> None:
        label, is_open = data
        self._button.set_label(label)
        self._button.setAccessibleDescription(label)
        self._button.set_icon("down" if is_open else "right")
        self._button.setChecked(is_open)


class EditorView(RowView):
    def __init__(
        self,
        verb: str,
        room: Callable[[], int],
        note: Callable[[str], None],
        save: Callable[[str], None],
        cancel: Callable[[], None],
    ) -> None:
        super().__init__()
        self._note = note
        self.edit = MessageEdit("Edited message", tallest=max(60, min(360, room() - 110)))
        self.setFocusProxy(self.edit)
        self.edit.submitted.connect(lambda: save(self.edit.source))
        self.edit.escaped.connect(cancel)
        buttons = row(
            Label("The earlier version is kept.", "small"),
            STRETCH,
            Button("Cancel", cancel, name="Cancel editing"),
            Button(verb, self.edit.submitted.emit, "primary", name="Save the edit"),
        )
        self.setProperty("kind", "composer")
        self.setLayout(column(self.edit, buttons, margins=(14, 12, 12, 10)))

    def show_data(self, data: str) -> None:
        self.edit.set_source(data)
        # Only now, as Qt may spell the same text with other line breaks.
        self.edit.textChanged.connect(lambda: self._note(self.edit.source))


class ShadedTokens(NamedTuple):
    first: int  # its place in the reply
    texts: list[str]
    probs: list[float | None]
    chosen: int | None


class TokenRow(Row):
    has_text, lead = True, "\n"

    def fill(self, document: QTextDocument) -> None:
        document.setPlainText(_shown(self.data))


def _shown(tokens: ShadedTokens) -> str:
    return "".join(tokens.texts).replace("\r", " ").removesuffix("\n")


def _chances_of(tokens: ShadedTokens) -> list[float | None]:
    """A token that only begins a character has no text, so it counts with the one that ends it."""
    chances: list[float | None] = []
    begun = 1.0
    for text, chance in zip(tokens.texts, tokens.probs, strict=True):
        chances.append(None if chance is None else begun * chance)
        begun = 1.0 if text or chance is None else begun * chance
    return chances


class TokensView(RowView):
    """The less likely a token was, the stronger its shade. The unlikeliest are underlined too."""

    text: TextView

    def __init__(self, choose: Callable[[int], None]) -> None:
        super().__init__()
        self._choose = choose
        self.text = passive_text("Tokens of the reply", "prose")
        self.setLayout(row(self.text))

    def show_data(self, data: ShadedTokens) -> None:
        self._tokens, theme = data, colours()
        self._starts = [0, *accumulate(len(text.encode("utf-16-le")) // 2 for text in data.texts)]
        self._chances = _chances_of(data)
        self.text.show_plain(_shown(data))
        document = self.text.document()
        batch = span_of(document)
        batch.beginEditBlock()
        for index, chance in enumerate(self._chances):
            style, shade = QTextCharFormat(), QColor(theme.accent)
            shade.setAlphaF(0 if chance is None else 0.5 * (1 - chance) ** 1.5)
            style.setBackground(shade)
            if chance is not None and chance < _UNLIKELY:
                style.setUnderlineStyle(QTextCharFormat.UnderlineStyle.DotLine)
            if data.first + index == data.chosen:
                style.setBackground(QColor(theme.accent))
                style.setForeground(QColor(theme.on_accent))
            span_of(document, self._starts[index], self._starts[index + 1]).setCharFormat(style)
        batch.endEditBlock()

    def _index_at(self, position: int) -> int:
        return min(bisect_right(self._starts, position), len(self._tokens.texts)) - 1

    def click(self, position: int) -> None:
        self._choose(self._tokens.first + self._index_at(position))

    def tip(self, position: int) -> str:
        chance = self._chances[self._index_at(position)]
        return (
            "Not the model's own choice"
            if chance is None
            else f"The model gave this {percent_text(chance)}"
        )
