"""The strip along the bottom: the model being loaded, and a row for each download."""

from PySide6.QtWidgets import QWidget

from backends.protocol.events import Progress
from desktop.chat.session import ModelSession
from desktop.common.progress_text import STAGE_NAMES, progress_figures
from desktop.models.catalogue import friendly_title
from desktop.models.download_queue import Download, DownloadQueue
from desktop.models.variants import quantisation_in
from desktop.ui.notices import UNDO_MS
from desktop.ui.widgets import (
    Bar,
    Button,
    ElidedLabel,
    Frame,
    Scroller,
    column,
    discard,
    row,
    set_tip,
)

_ROW_HEIGHT = 48
_ROWS_SHOWN = 3
_STATE_NAMES = {"queued": "Waiting", "paused": "Paused", "retrying": "Offline, and will retry"}


class ProgressRow(Frame):
    def __init__(self, name: str, *buttons: QWidget) -> None:
        super().__init__()
        self.title, self.figures = ElidedLabel(), ElidedLabel("", "small")
        self.bar = Bar(name)
        self.bar.setMinimumWidth(60)
        layout = row(
            self.title, self.bar, self.figures, *buttons, spacing=12, margins=(20, 0, 20, 0)
        )
        layout.setStretchFactor(self.bar, 1)
        self.setLayout(layout)
        self.setFixedHeight(_ROW_HEIGHT)

    def show_progress(self, subject: str, progress: Progress) -> None:
        self.title.setText(f"{STAGE_NAMES[progress.stage]} {subject}")
        self.figures.setText(progress_figures(progress))
        self.bar.show_share(progress.done, progress.total)


class DownloadRow(ProgressRow):
    def __init__(self, downloads: DownloadQueue, download: Download) -> None:
        self._download = download
        self._pause = Button("Pause", lambda: downloads.pause(download))
        self._resume = Button("Resume", lambda: downloads.resume(download))
        self._undo = Button("Undo", lambda: downloads.resume(download), name="Undo cancelling")
        self._cancel = Button(
            "Cancel", lambda: downloads.cancel(download, UNDO_MS / 1000), name="Cancel download"
        )
        super().__init__("Download progress", self._pause, self._resume, self._undo, self._cancel)

    def refresh(self) -> None:
        download, state = self._download, self._download.state
        label = quantisation_in(download.name or download.choice.text)
        subject = " · ".join(filter(None, [friendly_title(download.choice.text), label]))
        self._pause.setVisible(state in ("running", "queued"))
        self._resume.setVisible(state in ("paused", "retrying"))
        self._undo.setVisible(state == "cancelled")
        self._cancel.setVisible(state != "cancelled")
        set_tip(self.figures, str(download.failure or ""))
        if state == "running":
            self.show_progress(subject, download.progress)
            return
        held = Progress("download", download.done, download.total)
        words = [_STATE_NAMES.get(state, "Cancelled"), progress_figures(held) * bool(held.total)]
        self.title.setText(subject)
        self.figures.setText(" · ".join(filter(None, words)))
        self.bar.show_share(download.done, download.total or 1)


class ProgressStrip(Frame):
    def __init__(self, session: ModelSession, downloads: DownloadQueue) -> None:
        super().__init__("bottom")
        self._session, self._downloads = session, downloads
        self.loading = ProgressRow(
            "Model progress", Button("Cancel", session.cancel, name="Cancel loading")
        )
        self.rows: dict[Download, DownloadRow] = {}
        self._list = column(self.loading, spacing=0)
        self._scroller = Scroller("Downloads", self._list)
        self.setLayout(column(self._scroller))
        session.changed.connect(self._refresh)
        session.progressed.connect(lambda now: self.loading.show_progress(session.title, now))
        downloads.changed.connect(self._refresh)
        downloads.progressed.connect(lambda download: self.rows[download].refresh())
        self._refresh()

    def _refresh(self) -> None:
        queue = self._downloads.queue
        for gone in self.rows.keys() - set(queue):
            discard(self.rows.pop(gone))
        for position, download in enumerate(queue, 1):
            if download not in self.rows:
                self.rows[download] = DownloadRow(self._downloads, download)
            if self._list.indexOf(self.rows[download]) != position:
                self._list.insertWidget(position, self.rows[download])
            self.rows[download].refresh()
        is_loading = self._session.busy and not self._session.awaited
        self.loading.setVisible(is_loading)
        count = len(queue) + is_loading
        self._scroller.setFixedHeight(_ROW_HEIGHT * min(count, _ROWS_SHOWN))
        self.setVisible(count > 0)
