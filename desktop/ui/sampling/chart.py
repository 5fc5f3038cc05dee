"""The chart under the sliders: the model's real candidates, and what the settings do to them."""

import math
from functools import partial

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy

from backends.common.units import percent_text
from backends.protocol.results import UNFINISHED
from backends.protocol.sampling_params import SAMPLING_PARAMS, Sampling
from desktop.ui.sampling.inspector import Inspector, Spot
from desktop.ui.theme import code_font, colours
from desktop.ui.widgets import Button, ElidedLabel, Frame, Label, column, row, set_tip

_ROWS = 7
_SHORTEST_SCALE = 0.25  # the probability that a full bar stands for, at the least
_LEAD = 80  # characters, which is more than fit
_EMPTY = "Once a model is loaded, its choices for a next word are charted here."


def _visible(piece: str) -> str:
    if not piece:
        return "(end)"
    if piece.endswith(UNFINISHED):
        return f"{piece.rstrip(UNFINISHED).strip()} (part)".lstrip()
    shown = piece.replace("\n", "⏎").replace("\t", "⇥")
    return shown.removeprefix(" ") if shown.strip() else "␣" * len(shown)


def _piece_at(spot: Spot, place: int) -> str:
    """For the token that was drawn, the reply tells which character it is a part of."""
    found = spot.candidates
    piece = found.pieces[place]
    if spot.trace and found.tokens[place] == spot.sampled and piece.endswith(UNFINISHED):
        later = next(filter(None, spot.trace.texts[found.position + 1 :]), "")
        return piece.rstrip(UNFINISHED) + later[:1] + UNFINISHED
    return piece


class Caption(ElidedLabel):
    """Quotes the words before the charted token. The earliest of them give way."""

    _words = ""

    def show_lead(self, lead: str) -> None:
        self._words = " ".join(lead[-4 * _LEAD :].split())[-_LEAD:]
        self.setText(_after(self._words))

    def shown_text(self) -> str:
        metrics = self.fontMetrics()
        room = self.contentsRect().width() - metrics.horizontalAdvance("after “”") - 2
        return _after(metrics.elidedText(self._words, Qt.TextElideMode.ElideLeft, room))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), self.alignment(), self.shown_text())


def _after(words: str) -> str:
    return f"after “{words}”" if words else "for the first word"


class CandidateBar(Button):
    def __init__(self) -> None:
        super().__init__("", kind="bar")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.word, self.figure = "", ""
        self.share, self.survives, self.was_drawn = 0.0, True, False
        self.place = 0

    def sizeHint(self) -> QSize:
        return QSize(120, 22)

    minimumSizeHint = sizeHint  # noqa: N815

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        theme, height = colours(), self.height()
        word_width, figure_width = self.width() * 2 // 5, 42
        full = self.width() - word_width - figure_width - 8
        middle = Qt.AlignmentFlag.AlignVCenter
        with QPainter(self) as painter:
            font = code_font()
            font.setPixelSize(12)
            font.setUnderline(self.was_drawn)
            painter.setFont(font)
            painter.setPen(QColor(theme.text if self.survives else theme.muted))
            word = painter.fontMetrics().elidedText(
                self.word, Qt.TextElideMode.ElideRight, word_width - 8
            )
            painter.drawText(QRect(4, 0, word_width, height), middle, word)
            painter.setFont(self.font())
            painter.setPen(QColor(theme.muted))
            figure_room = self.width() - word_width - 12
            figure = painter.fontMetrics().elidedText(
                self.figure, Qt.TextElideMode.ElideRight, figure_room
            )
            painter.drawText(
                QRect(0, 0, self.width() - 4, height), middle | Qt.AlignmentFlag.AlignRight, figure
            )
            room = min(full, figure_room - painter.fontMetrics().horizontalAdvance(figure))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.accent if self.survives else theme.line))
            painter.drawRoundedRect(
                QRectF(word_width, height / 2 - 5, max(2, min(room, full * self.share)), 10), 2, 2
            )


class Chart(Frame):
    def __init__(self, inspector: Inspector) -> None:
        super().__init__("card")
        self._inspector = inspector
        self._sampling = Sampling()
        self._drawn_for: tuple[Spot, Sampling] | None = None
        self.lead, self.summary = Caption("", "small"), Label(_EMPTY, "small", wraps=True)
        self._kept = ""
        self.bars = [CandidateBar() for _ in range(_ROWS)]
        for bar in self.bars:
            bar.clicked.connect(partial(self._branch, bar))
        self._steps = Frame(
            "",
            row(
                Button(
                    "", partial(inspector.step, -1), "quiet", "left", "Chart the previous token"
                ),
                Button("", partial(inspector.step, 1), "quiet", "right", "Chart the next token"),
                spacing=0,
            ),
        )
        top = column(
            ElidedLabel("What these settings allow", "label"),
            self.lead,
            spacing=0,
            margins=(4, 0, 0, 3),
        )
        self.summary.setContentsMargins(4, 4, 4, 0)
        bottom = row(self.summary, self._steps, spacing=0)
        bottom.setStretch(0, 1)
        self.setLayout(column(top, *self.bars, bottom, spacing=0, margins=(8, 10, 6, 10)))
        inspector.changed.connect(self._refresh)
        self._refresh()

    def show_sampling(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._refresh()

    def _refresh(self) -> None:
        inspector, spot = self._inspector, self._inspector.spot
        if spot and self._drawn_for != (spot, self._sampling):
            self._drawn_for = spot, self._sampling
            self._draw(spot)
        can_branch = inspector.can_branch
        for index, bar in enumerate(self.bars):
            bar.setVisible(spot is not None and index < len(spot.candidates.tokens))
            bar.setEnabled(can_branch)
        self._steps.setVisible(inspector.can_step)
        self.lead.setVisible(spot is not None)
        hint = " Click one to continue from it." * can_branch
        self.summary.setText(inspector.note or (self._kept + hint if spot else _EMPTY))

    def _draw(self, spot: Spot) -> None:
        # Imported late, so that start-up does not wait for numpy.
        from backends.sampling.token_probs import (
            LISTED,
            outcome,
        )

        found = spot.candidates
        result = outcome(found, self._sampling, len(found.tokens))
        outcomes = result.outcomes[:_ROWS]
        if drawn := [f for f in result.outcomes[_ROWS:] if found.tokens[f.place] == spot.sampled]:
            outcomes[-1] = drawn[0]
        for bar, fate in zip(self.bars, outcomes, strict=False):
            piece = _piece_at(spot, fate.place)
            bar.place, bar.word = fate.place, _visible(piece)
            bar.survives, bar.was_drawn = not fate.cut_by, found.tokens[fate.place] == spot.sampled
            bar.share = (fate.after or fate.before) / max(_SHORTEST_SCALE, outcomes[0].after)
            cut_by = ", ".join(SAMPLING_PARAMS[name].label.lower() for name in fate.cut_by)
            bar.figure = cut_by or percent_text(fate.after)
            fortune = f"cut by {cut_by}" if cut_by else f"{bar.figure} now"
            bar.setAccessibleName(f"{bar.word}, {fortune}")
            what = "Part of a character" if piece.endswith(UNFINISHED) else repr(piece)
            set_tip(bar, f"{what}: {percent_text(fate.before)} unfiltered, {fortune}")
            bar.update()
        self.lead.show_lead(spot.lead)
        total = len(found.tokens) + sum(count for _, count in found.rest)
        is_exact = result.kept <= LISTED or result.kept == total
        self._kept = (
            f"{'' if is_exact else 'About '}{result.kept:,} of {total:,} tokens can be drawn."
        )

    def _branch(self, bar: CandidateBar) -> None:
        if spot := self._inspector.spot:
            found = spot.candidates
            weighted = [*((logit, 1) for logit in found.logits), *found.rest]
            total = sum(count * math.exp(logit - found.logits[0]) for logit, count in weighted)
            self._inspector.branch(
                bar.place, math.exp(found.logits[bar.place] - found.logits[0]) / total
            )
