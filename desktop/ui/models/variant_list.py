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
    offers: Sequence[ModelVariant], estimates: Mapping[ModelChoice, Estimate]
) -> ModelVariant:
    """The usual choice, unless only a smaller one fits."""
    usual = next((offer for offer in offers if offer.is_default), offers[0])
    fitting = [
        offer
        for offer in offers
        if offer.choice in estimates and estimates[offer.choice].plan.fit == "fits"
        if offer.config.weight_bytes <= usual.config.weight_bytes
    ]
    return max(
        fitting, key=lambda offer: (offer is usual, offer.config.weight_bytes), default=usual
    )


class VariantList(QWidget):
    selected = Signal(object)

    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager = manager
        self._layout = column(spacing=0)
        self.setLayout(self._layout)
        self._offers: Sequence[ModelVariant] = []
        self._estimates: Mapping[ModelChoice, Estimate] = {}
        self._current: ModelVariant | None = None
        self._shows_all = False
        manager.downloads.changed.connect(self._refresh)
        manager.installed.changed.connect(self._refresh)

    def show_variants(
        self,
        offers: Sequence[ModelVariant],
        estimates: Mapping[ModelChoice, Estimate],
        current: ModelVariant | None,
    ) -> None:
        self._shows_all &= offers is self._offers
        self._offers, self._estimates, self._current = offers, estimates, current
        self._refresh()

    def _show_all(self) -> None:
        self._shows_all = True
        self._refresh()

    def _refresh(self) -> None:
        focused = self.focusWidget()
        refocus = focused.accessibleName() if focused and focused.hasFocus() else None
        clear(self._layout)
        if not (offers := self._offers):
            return
        best = best_variant(offers, self._estimates)
        if len(offers) > _SHORT_LIST and not self._shows_all:
            offers = [o for o in offers if o is best or o.is_default or o.label in _ALWAYS_LISTED]
        for offer in offers:
            self._layout.addWidget(Frame("row", self._row(offer, offer is best)))
        if len(offers) < len(self._offers):
            self._layout.addWidget(
                Button(f"Show all {len(self._offers)} versions", self._show_all, "quiet", "down")
            )
        for button in self.findChildren(Button):
            if button.accessibleName() == refocus:
                button.setFocus()

    def _row(self, offer: ModelVariant, is_best: bool) -> QLayout:
        estimate = self._estimates.get(offer.choice)
        label = Button(
            offer.label,
            partial(self.selected.emit, offer),
            "tag",
            name=f"Show memory at {offer.label}",
        )
        label.setCheckable(True)
        label.setChecked(offer is self._current)
        is_advised = is_best and len(self._offers) > 1 and estimate and estimate.level != "bad"
        quality = "Best balance here" if is_advised else quantisations.quality(offer.label)
        verdict = ElidedLabel(
            f"● {estimate.summary}" if estimate else "Estimating…",
            estimate.level if estimate else "small",
        )
        words = column(row(ElidedLabel(quality), label, STRETCH), verdict, spacing=0)
        parts = f", {offer.files} files" if offer.files > 1 else ""
        size = Label(size_text(offer.download_size) + parts, "muted")
        button = self._button(offer, is_best)
        if estimate and not estimate.supported:
            button.setEnabled(False)
        layout = row(words, size, button, spacing=12, margins=(0, 7, 0, 9))
        layout.setStretch(0, 1)
        return layout

    def _button(self, offer: ModelVariant, is_best: bool) -> Button:
        manager, kind = self._manager, "primary" if is_best else ""
        download = manager.downloads.find(offer.choice)
        if download and download.state != "cancelled":
            button = Button("In the queue" if download.state != "running" else "Downloading")
            button.setEnabled(False)
            return button
        if model := manager.installed.version_of(offer.choice):
            return Button(
                "Chat",
                partial(manager.chat_with, model.choice),
                kind,
                name=f"Chat with {offer.label}",
            )
        return Button(
            "Download",
            partial(manager.download, offer.choice),
            kind,
            name=f"Download {offer.label}",
        )
