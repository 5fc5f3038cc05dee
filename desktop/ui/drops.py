"""Takes a file or link that is dropped on the window to where it belongs."""

from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt, QUrl
from PySide6.QtGui import QDropEvent

from desktop.ui.documents.dropping import meaning_of
from desktop.ui.window import MainWindow


class Drops(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        window.setAcceptDrops(True)
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QDropEvent) and event.mimeData().hasUrls()):
            return False
        event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the source deletes its file
        event.accept()
        if event.type() == QEvent.Type.Drop:
            for url in event.mimeData().urls():
                self._take(url)
        return True

    def _take(self, url: QUrl) -> None:
        window, path = self._window, Path(url.toLocalFile())
        if not url.isLocalFile():
            window.show_models(url.toString())
        elif (meaning := meaning_of(path)) == "chats":
            window.organiser.transfers.import_from(path)
        elif meaning == "model" or window.sidebar.models.isChecked():
            window.manager.add_path(path)
        elif window.shows_project:
            window.project_page.add_path(path)
        else:
            if window.chat.is_binned:
                window.new_chat()
            window.show_chat()
            window.chat.tray.add_path(path)
