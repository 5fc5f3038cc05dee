"""What a model's memory goes to, against what is free now."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text, speed_text, tokens_text
from desktop.cluster import wording
from desktop.inference.estimator import Estimate
from desktop.models.overview import ModelVariant
from desktop.ui.fields import ChoiceButton
from desktop.ui.theme import colours
from desktop.ui.widgets import STRETCH, ElidedLabel, Label, column, row

_CONTEXTS = [2**power for power in range(11, 21)]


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
    def __init__(self, context_chosen: Callable[[int | None], object]) -> None:
        super().__init__()
        self._heading, self._bar = ElidedLabel("", "heading"), _MemoryBar()
        self.context = ChoiceButton("Context", {None: ""}, context_chosen)
        self.parts, self.total = Label("", "small", wraps=True), Label("", "small")
        self.total.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._speed = Label("", "small", wraps=True)
        figures = row(self.parts, self.total)
        figures.setStretch(0, 1)
        self.setLayout(
            column(
                row(self._heading, STRETCH, self.context),
                self._bar,
                figures,
                self._speed,
                spacing=6,
            )
        )

    def show_estimate(self, variant: ModelVariant, estimate: Estimate, context: int | None) -> None:
        plan, usage, longest = estimate.plan, estimate.plan.usage, variant.config.trained_context
        sizes = {*(size for size in _CONTEXTS if size < longest), longest, context or longest}
        automatic = (
            "Automatic context" if context else f"{tokens_text(plan.context)} context (automatic)"
        )
        self.context.labels = {None: automatic} | {
            n: f"{tokens_text(n)} context" for n in sorted(sizes)
        }
        self.context.show_value(context)
        self._heading.setText(f"Memory at {variant.label}" if variant.label else "Memory")
        self._bar.parts, self._bar.free = (
            (usage.weights, usage.cache, usage.working),
            estimate.free_bytes,
        )
        self._bar.update()
        named = zip(("Weights", "Context", "Working"), self._bar.parts, strict=True)
        self.parts.setText(" · ".join(f"{name} {size_text(size)}" for name, size in named))
        self.total.setText(f"{size_text(usage.total)} of {size_text(estimate.free_bytes)} free")
        notes = [f"{size_text(usage.on_gpu)} of it is on the GPU."] if usage.on_gpu else []
        notes += [f"{line}." for line in wording.shares(estimate.shares)] + [estimate.unsplit]
        if estimate.tokens_per_s_full and estimate.level != "bad":
            notes.append(
                f"With the context full, expect about {speed_text(estimate.tokens_per_s_full)}."
            )
        self._speed.show_text(" ".join(filter(None, notes)))
