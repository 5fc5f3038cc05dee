"""The Models page: what is installed, the starter models, and a box for any other."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit

from backends.units import size_text
from desktop.models import catalogue
from desktop.models.model import Model, ModelChoice
from desktop.ui.models.machine import Machine
from desktop.ui.models.picker import ask_for_file
from desktop.ui.models.rows import model_row, starter_row
from desktop.ui.models.session import ModelSession
from desktop.ui.widgets import STRETCH, Button, Frame, Label, Scroller, centred, clear, column, row


class ModelsPage(Scroller):
    def __init__(self, session: ModelSession, machine: Machine) -> None:
        self._summary = Label("", "muted", wraps=True)
        self.address = QLineEdit(placeholderText="Paste a Hugging Face link, or org/repo")
        self.address.setAccessibleName("Hugging Face repository or link")
        get = Button("Get", self._get_typed, name="Get this model")
        browse = Button("Open a file…", lambda: ask_for_file(self, session))
        self._rows = column(spacing=0)
        heading = column(Label("Models", "title"), self._summary, spacing=2)
        content = column(heading, row(self.address, get, browse), self._rows, STRETCH, spacing=16)
        super().__init__("Model list", centred(Frame("", content), (24, 24, 24, 16)))
        self._session, self._machine = session, machine
        self.address.returnPressed.connect(self._get_typed)
        session.changed.connect(self._refresh)
        machine.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._machine.look_for_gpus()
        self._refresh()

    def _get_typed(self) -> None:
        if text := self.address.text().strip():
            self._session.select(ModelChoice(text))

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        self._summary.setText(self._machine.summary)
        clear(self._rows)
        installed = self._session.library.models()
        if installed:
            self._add_heading("On this computer")
        for model in installed:
            self._add_installed(model)
        here = [catalogue.entry_for(model.repository) for model in installed]
        best = self._machine.recommended
        self._add_heading("Starter models")
        for entry in sorted(catalogue.entries(), key=lambda entry: entry is not best):
            if entry not in here:
                note = Label("Recommended" if entry is best else "", "good")
                if not entry.fits(self._machine.memory):
                    note = Label(f"Needs {entry.memory_gb} GB", "bad")
                self._rows.addWidget(
                    Frame("row", starter_row(entry, self._session, note, entry is best))
                )

    def _add_heading(self, text: str) -> None:
        self._rows.addWidget(Frame("", row(Label(text, "section"), margins=(16, 14, 0, 8))))

    def _add_installed(self, model: Model) -> None:
        note = Label("In use" if model.choice == self._session.choice else "", "good")
        use = Button("Chat", partial(self._session.select, model.choice), name=f"Use {model.name}")
        summary = f"{size_text(model.size)} · {model.name}"
        self._rows.addWidget(Frame("row", model_row(model.title, summary, note, use)))
