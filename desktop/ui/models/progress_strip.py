"""The strip that shows a model being fetched or loaded."""

from backends.events import Progress
from desktop.progress_text import STAGE_NAMES, progress_figures
from desktop.ui.models.session import ModelSession
from desktop.ui.widgets import Bar, Button, ElidedLabel, Frame, row


class ProgressStrip(Frame):
    def __init__(self, session: ModelSession) -> None:
        super().__init__("bottom")
        self._session = session
        self.title, self.figures = ElidedLabel(), ElidedLabel("", "small")
        self.bar = Bar("Model progress")
        self.bar.setMinimumWidth(60)
        cancel = Button("Cancel", session.cancel, name="Cancel getting the model")
        layout = row(self.title, self.bar, self.figures, cancel, spacing=14, margins=(20, 9, 20, 9))
        layout.setStretchFactor(self.bar, 1)
        self.setLayout(layout)
        self.hide()
        session.changed.connect(lambda: self.setVisible(session.busy))
        session.progressed.connect(self._show_progress)

    def _show_progress(self, progress: Progress) -> None:
        self.title.setText(f"{STAGE_NAMES[progress.stage]} {self._session.title}")
        self.figures.setText(progress_figures(progress))
        self.bar.show_share(progress.done, progress.total)
