"""What a model's memory goes to, against what is free now."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text, speed_text, tokens_text
from desktop.cluster import wording
from desktop.cluster.trust import PEERS
from desktop.inference.estimator import Estimate
from desktop.models.overview import ModelVariant
from desktop.ui.notices import NoticeCard
from desktop.ui.theme import colours
from desktop.ui.widgets import STRETCH, ElidedLabel, Frame, Label, clear, column, row

_SLOWEST_TOLD = 0.1  # tokens a second
_HEIGHT, _SPLIT_NOTES_HEIGHT = 98, 32


def pace_text(tokens_per_s: float) -> str:
    if tokens_per_s < _SLOWEST_TOLD:
        return f"under {speed_text(_SLOWEST_TOLD)}"
    return f"about {speed_text(tokens_per_s)}"


def verdict_text(estimate: Estimate | None) -> str:
    if estimate is None:
        return "Estimating…"
    if estimate.tokens_per_s is None or estimate.level == "bad":
        return f"● {estimate.verdict}"
    return f"● {estimate.verdict} · {pace_text(estimate.tokens_per_s)}"


class _MemoryBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.parts: tuple[int, ...] = ()
        self.free = 1
        self.setFixedHeight(14)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, outline = colours(), QPainterPath()
        outline.addRoundedRect(QRectF(self.rect()), 5, 5)
        faded = QColor(theme.accent)
        faded.setAlphaF(0.55)
        scale, left = self.width() / max(1, self.free, sum(self.parts)), 0.0
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setClipPath(outline)
            painter.fillRect(self.rect(), QColor(theme.line))
            for size, colour in zip(
                self.parts, (QColor(theme.accent), faded, QColor(theme.muted)), strict=False
            ):
                painter.fillRect(QRectF(left, 0, size * scale, self.height()), colour)
                left += size * scale
            if left > (limit := self.free * scale):
                painter.fillRect(QRectF(limit, 0, left - limit, self.height()), QColor(theme.bad))


class MemoryView(QWidget):
    """It takes its room before there is an estimate, so that nothing moves when one arrives."""

    def __init__(self) -> None:
        super().__init__()
        self._heading, self._bar = ElidedLabel("", "heading"), _MemoryBar()
        self.parts, self.total = ElidedLabel("", "small"), ElidedLabel("", "small")
        self._notes = Label("", "small", wraps=True)
        top = row(self._heading, STRETCH, self.total)
        self._figures = Frame("", column(top, self._bar, self.parts, self._notes, spacing=6))
        self._problem = column()
        self.setLayout(column(self._figures, self._problem, STRETCH, spacing=0))

    def show_pending(self) -> None:
        self.setMinimumHeight(_HEIGHT + _SPLIT_NOTES_HEIGHT * PEERS.any())
        self._show("Memory", (), 1)
        for label in (self.parts, self.total, self._notes):
            label.clear()

    def show_problem(self, card: NoticeCard) -> None:
        clear(self._problem)
        self._figures.hide()
        self._problem.addWidget(card)

    def show_estimate(self, variant: ModelVariant, estimate: Estimate, is_rough: bool) -> None:
        """A rough one is for a typical model of that size, since this one could not be read."""
        plan, usage = estimate.plan, estimate.plan.usage
        at = ", ".join(filter(None, [variant.label, f"{tokens_text(plan.context)} context"]))
        parts = usage.weights, usage.cache, usage.working
        self._show(f"Memory at {at}", parts, estimate.free_bytes)
        named = zip(("Weights", "Context", "Working"), parts, strict=True)
        self.parts.setText(" · ".join(f"{name} {size_text(size)}" for name, size in named))
        self.total.setText(f"{size_text(usage.total)} of {size_text(estimate.free_bytes)} free")
        notes = [f"{size_text(usage.on_gpu)} of it is on the GPU."] if usage.on_gpu else []
        notes += [f"{line}." for line in wording.shares(estimate.shares)] + [estimate.unsplit]
        if is_rough:
            notes.append("A rough guess, for a typical model of this size.")
        elif plan.context > variant.config.trained_context:
            trained = tokens_text(variant.config.trained_context)
            notes.append(f"It was trained on {trained}, and may write nonsense beyond that.")
        elif estimate.tokens_per_s_full and estimate.level != "bad":
            notes.append(f"With the context full, expect {pace_text(estimate.tokens_per_s_full)}.")
        self._notes.setText(" ".join(filter(None, notes)))

    def _show(self, heading: str, parts: tuple[int, ...], free: int) -> None:
        clear(self._problem)
        self._figures.show()
        self._heading.setText(heading)
        self._bar.parts, self._bar.free = parts, free
        self._bar.update()
