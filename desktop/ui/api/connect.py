"""Connect an app: choose it and a model, and copy what sets it up."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent

from backends.common.units import tokens_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from backends.protocol.options import LoadOptions
from desktop.api.connect.apps import APPS
from desktop.api.connect.context import obstacle
from desktop.api.connect.launch import launch_line
from desktop.api.connect.recipe import ClientApp, Endpoint
from desktop.api.settings import offer_fallback
from desktop.chat.session import ModelSession
from desktop.models.model import Model
from desktop.models.settings import ModelSettings
from desktop.ui.api import snippets
from desktop.ui.api.model_labels import model_labels, short_title
from desktop.ui.api.service import ApiService
from desktop.ui.fields import ChoiceButton
from desktop.ui.flow import Flow
from desktop.ui.notices import NoticeCard
from desktop.ui.text_view import TextView
from desktop.ui.theme import code_font
from desktop.ui.widgets import STRETCH, Button, CopyButton, Frame, Label, clear, column, row

_LAUNCH = "launch"
_FORMATS = {"sh": "bash or zsh", "powershell": "PowerShell", "settings": "Its settings"}
_LAUNCH_NOTE = "Run this in your project's folder. It starts {}, and changes none of its files."
_TALLEST_TEXT = 220


class _Offer(Struct, frozen=True):
    models: list[Model]
    model: Model | None = None
    context: int = 0
    obstacle: str = ""  # to the context that the app needs
    saved: ModelSettings = ModelSettings()


def _form_labels(app: ClientApp) -> dict[str, str]:
    """The likeliest comes first."""
    labels: dict[str, str] = {form: _FORMATS[form] for form in app.formats}
    if not app.package:
        return dict.fromkeys(labels, "New, in Docker") | {"settings": labels["settings"]}
    if app.shell_note:
        return {_LAUNCH: "One command"} | labels
    return labels | {_LAUNCH: "Its command line"}


class ConnectCard(Frame):
    chose_fallback = Signal()

    def __init__(self, service: ApiService, session: ModelSession) -> None:
        super().__init__()
        self._service, self._session = service, session
        self._app: ClientApp | None = None  # None is the person's own code
        self._wanted = ""  # a model's name. Until one is chosen, it is the chat's.
        self._offer: _Offer | None = None
        self._job: CancelToken | None = None
        self._tabs = {
            app: Button(app.title if app else "Your own code", partial(self._choose, app), "tab")
            for app in (None, *APPS.values())
        }
        for tab in self._tabs.values():
            tab.setCheckable(True)
        self._model = ChoiceButton("Model for the app", {"": "…"}, self._choose_model)
        self._form = ChoiceButton("Example", snippets.KINDS, lambda _: self._refresh())
        self._text = TextView("Example request", "listing", _TALLEST_TEXT)
        self._text.setFont(code_font())
        self._copy = CopyButton(lambda: self._text.plain_source)
        self._copy.clicked.connect(self._offer_fallback)
        self._code = Frame("code", column(self._text, margins=(14, 12, 14, 10)))
        self._note, self._told = Label("", "small", wraps=True), Label("", "small", wraps=True)
        self._warning, self._warned = column(), ""
        self.setLayout(
            column(
                Label("Connect an app", "heading"),
                Flow(*self._tabs.values(), spacing=2),
                row(self._model, self._form, STRETCH, self._copy),
                self._warning,
                self._code,
                self._note,
                self._told,
            )
        )
        self._choose(None)
        service.changed.connect(self._refresh)
        session.changed.connect(self._read)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()
        self._read()

    def _choose(self, app: ClientApp | None) -> None:
        self._app, labels = app, dict(snippets.KINDS)
        for each, tab in self._tabs.items():
            tab.setChecked(each is app)
        if app:
            labels = _form_labels(app)
        self._form.labels = labels
        self._form.show_value(next(iter(labels)))
        self._form.setAccessibleName("Form of the set-up" if app else "Example")
        self._text.setAccessibleName(f"Set-up for {app.title}" if app else "Example request")
        self._copy.setAccessibleName("Copy the set-up" if app else "Copy the example")
        self._told.hide()
        self._warn("")
        self._refresh()
        self._read()

    def _choose_model(self, name: str) -> None:
        self._wanted = name
        self._read()

    def _read(self) -> None:
        if not self.isVisible():
            return
        app, wanted = self._app, self._wanted

        def work(_: object, cancel: CancelToken) -> _Offer:
            models = (served := self._service.served()).models()
            model = next((each for each in models if each.name == wanted), next(iter(models), None))
            if not (model and app):
                return _Offer(models, model)
            context, reason = served.context_length(model) or 0, ""
            if not context or context < app.least_context:  # this raises if it cannot be read
                options, account = self._session.options_for(model), served.pool.account
                reason = obstacle(model, options, app.least_context, account, cancel)
            return _Offer(models, model, context, reason, served.registry.settings_for(model.name))

        def ended(outcome: _Offer | Failure) -> None:
            if self._job is job:
                self._job = None
                self._show(outcome)

        if self._job:
            self._job.cancel()
        job = self._job = self._service.worker.start(work, ended, on_failure=ended)

    def _show(self, outcome: _Offer | Failure) -> None:
        if isinstance(outcome, Failure):
            self._offer = _Offer([])
            self._warn(outcome)
        else:
            self._offer, app = outcome, self._app
            self._model.labels = model_labels(outcome.models)
            self._model.setVisible(bool(outcome.model))
            self._model.show_value(outcome.model.name if outcome.model else "")
            warning = app.warning(outcome.context) if app and outcome.model else ""
            if app and warning and not outcome.obstacle:
                self._warn(warning, Button(f"Use {tokens_text(app.least_context)}", self._widen))
            elif app and not outcome.model:
                self._warn("There is no model here yet. Download one under Models.")
            else:
                self._warn(f"{warning} {outcome.obstacle}".strip())
        self._refresh()

    def _warn(self, content: Failure | str, *actions: Button) -> None:
        """A card that says the same stays, and so keeps the focus."""
        if str(content) != self._warned:
            self._warned = str(content)
            clear(self._warning)
            if content:
                self._warning.addWidget(NoticeCard(content, actions))

    def _widen(self) -> None:
        if (offer := self._offer) and offer.model and self._app:
            load = LoadOptions(context=self._app.least_context).over(offer.saved.load)
            self._session.change_settings(offer.model.name, replace(offer.saved, load=load))
            self._read()

    def _refresh(self) -> None:
        service, app, offer, form = self._service, self._app, self._offer, self._form.value
        key = "YOUR_KEY" if service.key is None else service.key
        model = (offer and offer.model) or self._session.model
        text = note = ""
        if not app:
            text = snippets.snippet(form, service.address, key, model.name if model else "default")
        elif offer and offer.model and offer.context:
            endpoint = Endpoint(service.address, key, offer.model.name, offer.context)
            if form == _LAUNCH:
                text, note = launch_line(app, endpoint.model), _LAUNCH_NOTE.format(app.title)
            else:
                text, note = app.recipe(endpoint).text(form), app.note(form)
            if not service.is_on:
                note = f"Turn the API on first. {note}"
            note += f" The model has a context of {tokens_text(offer.context)}."
        elif self._job or not self._warned:
            note = "Working out the model's context…"
        if text != self._text.plain_source:
            self._text.show_plain(text)
        self._code.setVisible(bool(text))
        self._copy.setEnabled(bool(text))
        self._note.show_text(note)

    def _offer_fallback(self) -> None:
        model = self._offer and self._offer.model
        is_needed = self._app and self._app.names_own_models
        if model and is_needed and offer_fallback(self._service.stored, model.name):
            title = short_title(model.name)
            self._told.show_text(f"{title} now answers to unknown names, such as Claude's own.")
            self.chose_fallback.emit()
