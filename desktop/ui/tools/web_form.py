"""Choosing the provider that searches the web."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit

from backends.protocol.failure import Failure
from desktop.common.jobs import JobRunner
from desktop.store.settings import Settings
from desktop.tools.builtin.web.settings import NAMES, SEARCH, Provider, choose, what_leaves
from desktop.ui.fields import ChoiceButton, line_field
from desktop.ui.notices import announce
from desktop.ui.widgets import STRETCH, Button, Frame, Label, column, row

_KEPT = "It is kept in the system's keychain, if there is one, and in no backup."
_HINTS: dict[Provider, str] = {
    "": "",
    "searxng": "A SearXNG that you run or trust, with json among its search.formats.",
    "brave": f"Get a key at api-dashboard.search.brave.com. {_KEPT}",
    "tavily": f"Get a key at app.tavily.com. {_KEPT}",
}


class WebForm(Frame):
    def __init__(self, settings: Settings, jobs: JobRunner) -> None:
        super().__init__("card")
        self._settings, self._jobs = settings, jobs
        self._provider = ChoiceButton("Search provider", {"": "None", **NAMES}, self._pick)
        self._field = line_field("", "")
        self._field.returnPressed.connect(self._save)
        self._field.textChanged.connect(self._offer_saving)
        self._submit = Button("Save", self._save, "primary", name="Save the search provider")
        self._hint = Label("", "small", wraps=True)
        self._leaves = Label("", "small", wraps=True)
        self._problem = Label("", "bad", wraps=True)
        heading = row(Label("Web search", "heading"), STRETCH, self._provider)
        entry = row(self._field, STRETCH, self._submit)
        entry.setStretch(0, 1000)
        content = (heading, self._leaves, entry, self._hint, self._problem)
        self.setLayout(column(*content, margins=(16, 12, 16, 14)))
        self._show_saved()

    def showEvent(self, event: QShowEvent) -> None:
        if self.isEnabled() and not event.spontaneous():  # they may be back from copying a key
            self._show_saved()

    def _show_saved(self) -> None:
        self._provider.show_value(provider := self._settings.get(SEARCH).provider)
        self._leaves.setText(what_leaves(self._settings))
        self._pick(provider)

    def _pick(self, provider: Provider) -> None:
        saved, is_key = self._settings.get(SEARCH), provider != "searxng"
        key = "Saved. Paste another to replace it" if provider == saved.provider else "API key"
        self._field.clear()  # before a key could be shown as an address
        self._field.setEchoMode(
            QLineEdit.EchoMode.Password if is_key else QLineEdit.EchoMode.Normal
        )
        self._field.setAccessibleName("Search API key" if is_key else "SearXNG address")
        self._field.setPlaceholderText(key if is_key else "http://localhost:8080")
        self._field.setText("" if is_key else saved.address)
        self._field.setVisible(bool(provider))
        self._hint.show_text(_HINTS[provider])
        self._problem.show_text("")
        self._offer_saving()

    def _offer_saving(self) -> None:
        saved, provider = self._settings.get(SEARCH), self._provider.value
        is_new = (provider, self._field.text()) != (saved.provider, saved.address)
        self._submit.setVisible(is_new)

    def _save(self) -> None:
        provider, typed = self._provider.value, self._field.text()
        self.setEnabled(False)  # the keychain may keep it waiting
        self._jobs.start(
            lambda *_: choose(self._settings, provider, typed), self._saved, on_failure=self._saved
        )

    def _saved(self, failure: Failure | None) -> None:
        self.setEnabled(True)
        (self._field if failure else self._provider).setFocus()
        if failure:
            self._problem.show_text(str(failure))
        else:
            self._show_saved()
        announce(self, str(failure or "Saved."))
