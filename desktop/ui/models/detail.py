"""One model's page: what it is, its versions, the memory it needs, its settings and its card."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QTimer, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError
from backends.protocol.options import LoadOptions
from desktop.inference.estimator import Estimate
from desktop.models import catalogue
from desktop.models.draft_models import suggested_draft_model
from desktop.models.model import Model, ModelChoice, default_engine
from desktop.models.overview import ModelVariant, Overview, overview_of, starter_overview
from desktop.models.resolve import reference_for
from desktop.ui.flow import Flow
from desktop.ui.models.actions import ModelActions
from desktop.ui.models.context_field import ContextField
from desktop.ui.models.load_settings import LoadSettings
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.memory import MemoryView, verdict_text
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
    set_kind,
    set_tip,
)

T = TypeVar("T")
_SETTLE_MS = 150  # so that arrowing down the list asks the hub nothing
_CARD_PREVIEW = 6000  # characters


class ModelDetail(Scroller):
    """What arrives late goes below what is there, or into room that was kept for it."""

    looked_up = Signal(str)  # a repository, for its other versions

    def __init__(self, manager: ModelManager, when_empty: str) -> None:
        self._title, self._name = Label("", "title", wraps=True), ElidedLabel("", "muted")
        self._waiting, self._pills, self._problem = Bar("Reading about the model"), Flow(), column()
        self._waiting.show_share(0, 0)
        self._actions, self._variants = ModelActions(manager), VariantList(manager)
        self._verdict, self._companions = ElidedLabel("", "small"), Label("", "small", wraps=True)
        self.memory, self._settings = MemoryView(), LoadSettings(manager)
        self._trial = ContextField("Try a size, to see what it would need. Nothing is saved.")
        self._others = Button("Other versions and the model card", self._look_up, "quiet", "right")
        self._offline = Label("", "small", wraps=True)
        self.card = MarkdownView("Model card")
        self._whole_card = Button("Show the whole card", self._show_whole_card, "quiet", "down")
        self._card_part = Frame(
            "", column(Label("Model card", "heading"), self.card, self._whole_card)
        )
        self._read_part = Frame(
            "",
            column(
                *(self._pills, self._problem, self._offline, self._variants, self._verdict),
                *(self.memory, self._trial, self._settings, self._companions, self._card_part),
                self._others,
                spacing=12,
            ),
        )
        heading = column(self._title, self._name, spacing=2)
        self._body = Frame(
            "", column(heading, self._actions, self._waiting, self._read_part, spacing=12)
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
        self._loaded_context: int | None = None
        self._fetched: dict[ModelChoice, Overview] = {}
        self._jobs: dict[str, CancelToken] = {}
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settle.timeout.connect(self._read)
        self._variants.selected.connect(self._pick)
        self._settings.changed.connect(self._estimate)
        self._trial.changed.connect(self._try_context)
        manager.installed.changed.connect(self._follow_list)
        manager.session.changed.connect(self._follow_load)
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
        self._trial.start_afresh()
        self._trial.show_value(None)
        self._offline.hide()
        self._begin(self._manager.installed.standing_for(choice))
        if self._model:
            self._read()
        elif choice in self._fetched:
            self._show(self._fetched[choice], False)
        else:
            self._settle.start()

    def _begin(self, model: Model | None) -> None:
        assert self._choice is not None
        self._model = model
        self.overview = Overview(model.name if model else self._outline(self._choice).name)
        self._show_name()
        self._actions.setVisible(model is not None)
        if model:
            self._actions.show_model(model)
        self._read_part.hide()
        self._waiting.show()

    def _show_name(self) -> None:
        self._title.setText(catalogue.friendly_title(self.overview.name))
        self._name.setText(self.overview.name)

    def _follow_list(self) -> None:
        """The model may have been deleted, or listed only after its page was opened."""
        if not self._choice:
            return
        installed = self._manager.installed
        if self._model:
            is_stale = installed.named(self._model.name) is None
        else:  # a list of versions stays, and offers Chat for the one that has arrived
            is_found = installed.standing_for(self._choice) is not None
            is_stale = is_found and self._choice not in self._fetched
        if is_stale:
            self.show_choice(self._choice)

    def _follow_load(self) -> None:
        if self._model and self._context_in_use() != self._loaded_context:
            self._estimate()

    def _context_in_use(self) -> int | None:
        """An automatic context was sized at the load, and might come out otherwise now."""
        session, model = self._manager.session, self._model
        if model and session.runner and session.is_current(model) and session.ready:
            return None if session.is_outdated else session.runner.info.context
        return None

    def _look_up(self) -> None:
        if self._model and self._model.repository:
            self.looked_up.emit(self._model.repository)

    @staticmethod
    def _outline(choice: ModelChoice) -> Overview:
        starter = catalogue.named(choice.text)
        return starter_overview(starter) if starter else Overview(choice.text)

    def _read(self) -> None:
        if not (choice := self._model.choice if self._model else self._choice):
            return
        manager, model, is_here = self._manager, self._model, self._model is not None
        installed = manager.installed.models
        account = manager.machine.estimator().account

        def read(cancel: CancelToken) -> tuple[Overview, bool, Model | None]:
            overview = overview_of(choice, manager.registry, cancel)
            config = overview.config
            drafter = suggested_draft_model(model, config, installed) if model and config else None
            # Asked now, or the settings for a GPU would appear among the others later.
            with contextlib.suppress(HomespunError):  # the estimate then says what is wrong
                return overview, is_here and bool(account.gpus(default_engine(), cancel)), drafter
            return overview, False, drafter

        def show(found: tuple[Overview, bool, Model | None]) -> None:
            overview = found[0]
            if not overview.problem and overview.variants[0].download_size:
                self._fetched[choice] = overview
            self._show(*found)

        def failed(failure: Failure) -> None:
            if not is_here and (here := self._version_here(choice)):
                self._begin(here)
                self._offline.show_text("Its other versions cannot be looked up just now.")
                set_tip(self._offline, str(failure))
                self._read()
            else:
                self._show(replace(self._outline(choice), problem=failure), False)

        self._waiting.show()
        self._run("overview", read, show, failed)

    def _version_here(self, choice: ModelChoice) -> Model | None:
        with contextlib.suppress(HomespunError):
            repository = reference_for(choice).repository
            return next(iter(self._manager.installed.versions_in(repository)), None)
        return None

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

    def _show(self, overview: Overview, has_gpu: bool, drafter: Model | None = None) -> None:
        self.overview, self._estimates, self._picked = overview, {}, None
        model, variants = self._model, overview.variants
        self._show_name()
        self._waiting.hide()
        clear(self._pills)
        for trait in overview.traits:
            self._pills.addWidget(pill := Label(trait[:40], "pill"))
            pill.show()  # now, so that the page is laid out with it
        clear(self._problem)
        if overview.problem:
            retry = Button("Try again", self._read, name="Read about it again")
            self._problem.addWidget(NoticeCard(overview.problem, [retry]))
        self._variants.show_variants([] if model else variants)
        self.memory.setVisible(bool(variants))
        for part in (self._variants, self._trial):
            part.setVisible(bool(variants and not model))
        for own_part in (self._verdict, self._settings):
            own_part.setVisible(bool(variants and model))
        self._others.setVisible(bool(model and model.repository and self._offline.isHidden()))
        if variants:
            self._trial.longest = variants[0].config.trained_context
            if model:
                self._settings.show_model(variants[0], has_gpu, drafter)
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
        self._read_part.show()
        self._estimate()

    def _show_whole_card(self) -> None:
        self._whole_card.hide()
        self.card.show_markdown(self.overview.card)

    def _try_context(self, context: int | None) -> None:
        self._context = context
        self._trial.show_automatic(None)
        self._estimate()

    def _estimate(self) -> None:
        self._loaded_context = self._context_in_use()
        if not (variants := self.overview.variants):
            return
        estimator = self._manager.machine.estimator()
        wanted = LoadOptions(context=self._context or self._loaded_context)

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

        def failed(failure: Failure) -> None:
            self._verdict.setText("No estimate")
            set_kind(self._verdict, "small")
            retry = Button("Try again", self._estimate, name="Estimate again")
            self.memory.show_problem(NoticeCard(failure, [retry]))

        began = time.monotonic()
        self._run("estimates", work, self._show_estimates, failed)

    def _pick(self, variant: ModelVariant) -> None:
        self._picked = variant
        self._show_estimates(self._estimates)

    def _show_estimates(self, estimates: dict[ModelChoice, Estimate]) -> None:
        self._estimates, variants = estimates, self.overview.variants
        variant = self._picked or (best_variant(variants, estimates) if variants else None)
        estimate = estimates.get(variant.choice) if variant else None
        self._variants.show_estimates(estimates, variant)
        self._verdict.setText(verdict_text(estimate))
        set_kind(self._verdict, estimate.level if estimate else "small")
        if not variant or not estimate:
            self.memory.show_pending()
            self._trial.show_automatic(None)
        elif not estimate.supported:
            architecture = variant.config.architecture
            text = f"This version of {variant.engine} cannot run its architecture ({architecture})."
            self.memory.show_problem(
                NoticeCard(f"{text} Update Homespun, or choose another model.")
            )
        else:
            self.memory.show_estimate(variant, estimate, is_rough=self.overview.config is None)
            saved = self._manager.registry.settings_for(variant.choice.text).load.context
            self._trial.show_automatic(estimate.plan.context, is_saved=bool(saved))
            if self._model:
                self._settings.show_plan(estimate.plan)
