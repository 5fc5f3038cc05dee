"""A model's versions, a row each: how good, how large, how it would run here."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text
from desktop.inference.estimator import Estimate
from desktop.models import quantisations
from desktop.models.model import ModelChoice
from desktop.models.overview import ModelVariant
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.memory import verdict_text
from desktop.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    Frame,
    Label,
    clear,
    column,
    row,
    set_kind,
)

_ALWAYS_LISTED = ("Q3_K_M", "Q4_K_M", "Q6_K", "Q8_0")
_SHORT_LIST = 6
_BUTTON_WIDTH = 100
_STATES = {"running": "Downloading", "paused": "Paused"}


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


class _VariantRow(Frame):
    def __init__(
        self, manager: ModelManager, variant: ModelVariant, select: Callable[[], object]
    ) -> None:
        self._manager, self.variant = manager, variant
        self._quality, self._verdict = ElidedLabel(), ElidedLabel("", "small")
        self._label = Button(variant.label, select, "tag", name=f"Show memory at {variant.label}")
        self._label.setCheckable(True)
        self._button = Button("Download", self._act)
        self._button.setMinimumWidth(_BUTTON_WIDTH)
        parts = f", {variant.files} files" if variant.files > 1 else ""
        size = Label(size_text(variant.download_size) + parts, "muted")
        words = column(row(self._label, self._quality, STRETCH, size), self._verdict, spacing=0)
        layout = row(words, self._button, spacing=12, margins=(0, 7, 0, 9))
        layout.setStretch(0, 1)
        super().__init__("row", layout)

    def refresh(
        self, estimate: Estimate | None, is_best: bool, has_rivals: bool, is_current: bool
    ) -> None:
        variant = self.variant
        is_advised = is_best and has_rivals and estimate and estimate.level != "bad"
        self._quality.setText(
            "Best balance here" if is_advised else quantisations.quality(variant.label)
        )
        self._label.setChecked(is_current)
        self._verdict.setText(verdict_text(estimate))
        set_kind(self._verdict, estimate.level if estimate else "small")
        download = self._manager.downloads.find(variant.choice)
        state = download.state if download else "cancelled"
        if state != "cancelled":
            text = name = _STATES.get(state, "In the queue")
        elif self._manager.installed.version_of(variant.choice):
            text, name = "Chat", f"Chat with {variant.label}"
        else:
            text, name = "Download", f"Download {variant.label}"
        self._button.set_label(text)
        self._button.setAccessibleName(name)
        self._button.setEnabled(state == "cancelled" and (not estimate or estimate.supported))
        is_urged = is_best and state == "cancelled" and not (estimate and estimate.level == "bad")
        set_kind(self._button, "primary" if is_urged else "")

    def _act(self) -> None:
        if model := self._manager.installed.version_of(self.variant.choice):
            self._manager.chat_with(model.choice)
        else:
            self._manager.download(self.variant.choice)


class VariantList(QWidget):
    """Its rows stay in place as estimates arrive, so that a click lands where it was aimed."""

    selected = Signal(object)

    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager = manager
        self._layout = column(spacing=0)
        self._more = Button("Show all versions", self._show_all, "quiet", "down")
        self.setLayout(column(self._layout, self._more, spacing=0))
        self._variants: Sequence[ModelVariant] = []
        self._rows: list[_VariantRow] = []
        self._estimates: Mapping[ModelChoice, Estimate] = {}
        self._current: ModelVariant | None = None
        manager.downloads.changed.connect(self._refresh)
        manager.installed.changed.connect(self._refresh)

    def show_variants(self, variants: Sequence[ModelVariant]) -> None:
        self._variants, self._estimates, self._current = variants, {}, None
        usual = [each for each in variants if each.is_default or each.label in _ALWAYS_LISTED]
        self._list(usual if usual and len(variants) > _SHORT_LIST else variants)

    def show_estimates(
        self, estimates: Mapping[ModelChoice, Estimate], current: ModelVariant | None
    ) -> None:
        self._estimates, self._current = estimates, current
        self._refresh()

    def _show_all(self) -> None:
        self._list(self._variants)

    def _list(self, variants: Sequence[ModelVariant]) -> None:
        clear(self._layout)
        self._rows = []
        for variant in variants:
            self._add_row(variant)
        self._refresh()

    def _add_row(self, variant: ModelVariant) -> None:
        self._rows.append(_VariantRow(self._manager, variant, partial(self.selected.emit, variant)))
        self._layout.addWidget(self._rows[-1])

    def _refresh(self) -> None:
        if not (variants := self._variants):
            return
        best = best_variant(variants, self._estimates)
        is_settled = len(self._estimates) == len(variants)
        if is_settled and all(each.variant is not best for each in self._rows):
            self._add_row(best)
        for each in self._rows:
            estimate = self._estimates.get(each.variant.choice)
            each.refresh(
                estimate, each.variant is best, len(variants) > 1, each.variant is self._current
            )
        self._more.set_label(text := f"Show all {len(variants)} versions")
        self._more.setAccessibleName(text)
        self._more.setVisible(len(self._rows) < len(variants))
