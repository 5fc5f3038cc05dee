"""One model in a list, with the button that gets or uses it."""

from functools import partial

from PySide6.QtWidgets import QLayout

from backends.units import size_text
from desktop.models.catalogue import Entry
from desktop.models.model import ModelChoice
from desktop.ui.models.session import ModelSession
from desktop.ui.widgets import Button, ElidedLabel, Label, column, row


def model_row(title: str, summary: str, note: Label, *buttons: Button) -> QLayout:
    words = column(ElidedLabel(title, "heading"), Label(summary, "small", wraps=True), spacing=2)
    layout = row(words, note, *buttons, spacing=12, margins=(16, 12, 14, 12))
    layout.setStretch(0, 1)
    return layout


def starter_row(entry: Entry, session: ModelSession, note: Label, primary: bool) -> QLayout:
    get = Button(
        "Download",
        partial(session.select, ModelChoice(entry.name)),
        "primary" if primary else "",
        name=f"Download {entry.title}",
    )
    return model_row(entry.title, f"{size_text(entry.gb * 1e9)} · {entry.summary}", note, get)
