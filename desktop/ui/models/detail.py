"""One model's page: what it is, its versions, the memory it needs, its settings and its card."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QTimer

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from backends.protocol.options import LoadOptions
from desktop.inference.estimator import Estimate
from desktop.models import catalogue
from desktop.models.model import Model, ModelChoice
from desktop.models.overview import ModelVariant, Overview, overview_of, starter_overview
from desktop.ui.flow import Flow
from desktop.ui.models.actions import ModelActions
from desktop.ui.models.load_settings import LoadSettings
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.memory import MemoryView
from desktop.ui.models.variant_list import VariantList, best_variant
from desktop.ui.notices import NoticeCard
from desktop.ui.text.markdown_rows import MarkdownView
from desktop.ui.widgets import (
    STRETCH,
    Bar,
    Button,
    ElidedLabel,
    Frame,
    Label,
    Scroller,
    clear,
    column,
)

T = TypeVar("T")
_SETTLE_MS = 150  # so that arrowing down the list asks the hub nothing
_CARD_PREVIEW = 6000  # characters


class ModelDetail(Scroller):
    def __init__(self, manager: ModelManager, when_empty: str) -> None:
        self._title, self._name = Label("", "title", wraps=True), ElidedLabel("", "muted")
        self._waiting, self._pills, self._problem = Bar("Reading about the model"), Flow(), column()
        self._waiting.show_share(0, 0)
        self._actions, self._variants = ModelActions(manager), VariantList(manager)
        self._verdict, self._companions = column(), Label("", "small", wraps=True)
        self.memory, self._settings = MemoryView(self._choose_context), LoadSettings(manager)
        self.card = MarkdownView("Model card")
        self._whole_card = Button("Show the whole card", self._show_whole_card, "quiet", "down")
        self._card_part = Frame(
            "", column(Label("Model card", "heading"), self.card, self._whole_card)
        )
        self._body = Frame(
            "",
            column(
                column(self._title, self._name, 6, self._pills, spacing=2),
                *(self._waiting, self._problem, self._verdict, self._actions, self._variants),
                *(self._companions, self.memory, self._settings, self._card_part),
                spacing=16,
            ),
        )
        self._body.setMaximumWidth(760)
        self._empty = Label(when_empty, "muted", wraps=True)
        super().__init__(
            "Model details", column(self._empty, self._body, STRETCH, margins=(26, 24, 26, 24))
        )
        self._manager = manager
        self._choice: ModelChoice | None = None
        self._model: Model | None = None
        self.overview = Overview("")
        self._estimates: dict[ModelChoice, Estimate] = {}
        self._picked: ModelVariant | None = None
        self._context: int | None = None  # tried out on a model that is not here yet
        self._fetched: dict[ModelChoice, Overview] = {}
        self._jobs: dict[str, CancelToken] = {}
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settle.timeout.connect(self._read)
        self._variants.selected.connect(self._pick)
        self._settings.changed.connect(self._estimate)
        self.show_choice(None)

    def show_choice(self, choice: ModelChoice | None) -> None:
        self._choice, self._context = choice, None
        self._empty.setVisible(choice is None)
        self._body.setVisible(choice is not None)
        self.verticalScrollBar().setValue(0)
        for job in self._jobs.values():
            job.cancel()
        self._jobs.clear()
        self._settle.stop()
        if choice is None:
            return
        self._model = self._manager.installed.named(choice.text)
        self._show(self._fetched.get(choice) or self._outline(choice))
        if choice not in self._fetched:
            self._waiting.show()
            self._settle.start()

    @staticmethod
    def _outline(choice: ModelChoice) -> Overview:
        starter = catalogue.named(choice.text)
        return starter_overview(starter) if starter else Overview(choice.text)

    def _read(self) -> None:
        if not (choice := self._choice):
            return

        def show(overview: Overview) -> None:
            if not overview.problem and overview.variants[0].download_size:
                self._fetched[choice] = overview
            self._show(overview)

        self._waiting.show()
        self._run(
            "overview",
            lambda cancel: overview_of(choice, self._manager.registry, cancel),
            show,
            lambda failure: self._show(replace(self._outline(choice), problem=failure)),
        )

    def _run(
        self,
        purpose: str,
        work: Callable[[CancelToken], T],
        done: Callable[[T], None],
        failed: Callable[[Failure], None],
    ) -> None:
        """A job replaces the one before it with the same purpose."""
        if earlier := self._jobs.get(purpose):
            earlier.cancel()
        job = self._jobs[purpose] = self._manager.worker.start(
            lambda _, cancel: work(cancel),
            lambda result: None if job.cancelled else done(result),
            on_failure=lambda failure: None if job.cancelled else failed(failure),
        )

    def _show(self, overview: Overview) -> None:
        self.overview, self._estimates, self._picked = overview, {}, None
        self._title.setText(catalogue.friendly_title(overview.name))
        self._name.setText(overview.name)
        self._waiting.hide()
        clear(self._pills)
        for trait in overview.traits:
            self._pills.addWidget(Label(trait[:40], "pill"))
        self._show_problem(overview.problem)
        self._actions.setVisible(self._model is not None)
        self._settings.setVisible(bool(self._model and overview.variants))
        if self._model:
            self._actions.show_model(self._model)
            if overview.variants:
                self._settings.show_model(overview.variants[0])
        companions = ", ".join(overview.companions[:8])
        self._companions.show_text(
            companions and f"Companion files, for images or drafts: {companions}"
        )
        self._card_part.setVisible(bool(overview.card))
        is_long = len(overview.card) > _CARD_PREVIEW
        preview = overview.card[:_CARD_PREVIEW].rpartition("\n")[0] if is_long else overview.card
        self.card.show_markdown(preview)
        self._whole_card.setVisible(is_long)
        self._show_estimates({})
        self._estimate()

    def _show_problem(self, failure: Failure | None) -> None:
        clear(self._problem)
        if failure:
            retry = Button("Try again", self._read, name="Read about it again")
            self._problem.addWidget(NoticeCard(failure, [retry]))

    def _show_whole_card(self) -> None:
        self._whole_card.hide()
        self.card.show_markdown(self.overview.card)

    def _choose_context(self, context: int | None) -> None:
        if self._model:
            self._settings.set_option("context", context)
        else:
            self._context = context
            self._estimate()

    def _estimate(self) -> None:
        estimator, variants = self._manager.machine.estimator(), self.overview.variants
        wanted = LoadOptions(context=self._context)

        def work(cancel: CancelToken) -> dict[ModelChoice, Estimate]:
            estimates = {}
            # A number format is timed when it is first met, so each is shown as it comes.
            for variant in sorted(variants, key=lambda variant: not variant.is_default):
                estimates[variant.choice] = estimator.estimate_variant(variant, wanted, cancel)
                if time.monotonic() - began > _SETTLE_MS / 1000:
                    self._manager.worker.post(partial(show_some, cancel, dict(estimates)))
            return estimates

        def show_some(cancel: CancelToken, estimates: dict[ModelChoice, Estimate]) -> None:
            if not cancel.cancelled:
                self._show_estimates(self._estimates | estimates)

        began = time.monotonic()
        self._run("estimates", work, self._show_estimates, self._show_problem)

    def _pick(self, variant: ModelVariant) -> None:
        self._picked = variant
        self._show_estimates(self._estimates)

    def _show_estimates(self, estimates: dict[ModelChoice, Estimate]) -> None:
        self._estimates, variants = estimates, self.overview.variants
        variant = self._picked or (best_variant(variants, estimates) if variants else None)
        estimate = estimates.get(variant.choice) if variant else None
        self._variants.setVisible(bool(variants) and not self._model)
        self._variants.show_variants([] if self._model else variants, estimates, variant)
        self.memory.setVisible(estimate is not None and estimate.supported)
        clear(self._verdict)
        if not variant or not estimate:
            return
        if not estimate.supported:
            architecture = variant.config.architecture
            text = f"This version of {variant.engine} cannot run its architecture ({architecture})."
            self._verdict.addWidget(NoticeCard(f"{text} Update Homespun, or choose another model."))
        elif self._model:
            self._verdict.addWidget(Label(f"● {estimate.summary}", estimate.level, wraps=True))
        context = self._settings.chosen.load.context if self._model else self._context
        self.memory.show_estimate(variant, estimate, context)
