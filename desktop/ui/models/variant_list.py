"""A model's versions, a row each: how good, how large, how it would run here."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLayout, QWidget

from backends.common.units import size_text
from desktop.inference.estimator import Estimate
from desktop.models import quantisations
from desktop.models.model import ModelChoice
from desktop.models.overview import ModelVariant
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import STRETCH, Button, ElidedLabel, Frame, Label, clear, column, row

_ALWAYS_LISTED = ("Q3_K_M", "Q4_K_M", "Q6_K", "Q8_0")
_SHORT_LIST = 6


def best_variant(
    variants: Sequence[ModelVariant], estimates: Mapping[ModelChoice, Estimate]
) -> ModelVariant:
    """The usual choice, unless only a smaller one fits."""
    usual = next((variant for variant in variants if variant.is_default), variants[0])
    fitting = [
        variant
        for variant in variants
        if variant.choice in estimates and estimates[variant.choice].plan.fit == "fits"
        if variant.config.weight_bytes <= usual.config.weight_bytes
    ]
    return max(
        fitting, key=lambda variant: (variant is usual, variant.config.weight_bytes), default=usual
    )


class VariantList(QWidget):
    selected = Signal(object)

    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager = manager
        self._layout = column(spacing=0)
        self.setLayout(self._layout)
        self._variants: Sequence[ModelVariant] = []
        self._estimates: Mapping[ModelChoice, Estimate] = {}
        self._current: ModelVariant | None = None
        self._shows_all = False
        manager.downloads.changed.connect(self._refresh)
        manager.installed.changed.connect(self._refresh)

    def show_variants(
        self,
        variants: Sequence[ModelVariant],
        estimates: Mapping[ModelChoice, Estimate],
        current: ModelVariant | None,
    ) -> None:
        self._shows_all &= variants is self._variants
        self._variants, self._estimates, self._current = variants, estimates, current
        self._refresh()

    def _show_all(self) -> None:
        self._shows_all = True
        self._refresh()

    def _refresh(self) -> None:
        focused = self.focusWidget()
        refocus = focused.accessibleName() if focused and focused.hasFocus() else None
        clear(self._layout)
        if not (variants := self._variants):
            return
        best = best_variant(variants, self._estimates)
        if len(variants) > _SHORT_LIST and not self._shows_all:
            variants = [
                o for o in variants if o is best or o.is_default or o.label in _ALWAYS_LISTED
            ]
        for variant in variants:
            self._layout.addWidget(Frame("row", self._row(variant, variant is best)))
        if len(variants) < len(self._variants):
            self._layout.addWidget(
                Button(f"Show all {len(self._variants)} versions", self._show_all, "quiet", "down")
            )
        for button in self.findChildren(Button):
            if button.accessibleName() == refocus:
                button.setFocus()

    def _row(self, variant: ModelVariant, is_best: bool) -> QLayout:
        estimate = self._estimates.get(variant.choice)
        label = Button(
            variant.label,
            partial(self.selected.emit, variant),
            "tag",
            name=f"Show memory at {variant.label}",
        )
        label.setCheckable(True)
        label.setChecked(variant is self._current)
        is_advised = is_best and len(self._variants) > 1 and estimate and estimate.level != "bad"
        quality = "Best balance here" if is_advised else quantisations.quality(variant.label)
        verdict = ElidedLabel(
            f"● {estimate.summary}" if estimate else "Estimating…",
            estimate.level if estimate else "small",
        )
        words = column(row(ElidedLabel(quality), label, STRETCH), verdict, spacing=0)
        parts = f", {variant.files} files" if variant.files > 1 else ""
        size = Label(size_text(variant.download_size) + parts, "muted")
        button = self._button(variant, is_best)
        if estimate and not estimate.supported:
            button.setEnabled(False)
        layout = row(words, size, button, spacing=12, margins=(0, 7, 0, 9))
        layout.setStretch(0, 1)
        return layout

    def _button(self, variant: ModelVariant, is_best: bool) -> Button:
        manager, kind = self._manager, "primary" if is_best else ""
        download = manager.downloads.find(variant.choice)
        if download and download.state != "cancelled":
            button = Button("In the queue" if download.state != "running" else "Downloading")
            button.setEnabled(False)
            return button
        if model := manager.installed.version_of(variant.choice):
            return Button(
                "Chat",
                partial(manager.chat_with, model.choice),
                kind,
                name=f"Chat with {variant.label}",
            )
        return Button(
            "Download",
            partial(manager.download, variant.choice),
            kind,
            name=f"Download {variant.label}",
        )
