"""The main window: puts the parts together, and remembers how it was left."""

import contextlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QGuiApplication,
    QKeySequence,
    QResizeEvent,
    QShortcut,
)
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from backends.failure import Failure, HomespunError
from desktop import paths, settings
from desktop.conversation import thinks
from desktop.models.model import ModelChoice
from desktop.models.shelf import Shelf
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.settings import Setting, Settings
from desktop.ui import theme
from desktop.ui.chat.page import ChatPage
from desktop.ui.chat.replies import Replies
from desktop.ui.header import Header
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.progress_strip import ProgressStrip
from desktop.ui.models.reports import report_model_problems
from desktop.ui.models.welcome import Welcome
from desktop.ui.notices import Notices
from desktop.ui.sampling.panel import SamplingPanel
from desktop.ui.sidebar import Sidebar
from desktop.ui.widgets import Button, Frame, centred, column, row
from desktop.worker import Worker

if TYPE_CHECKING:
    from desktop.ui.models.page import ModelsPage
    from desktop.ui.settings.page import SettingsPage

_NARROW_WIDTH = 1120


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Homespun")
        self.worker = Worker(self)
        self._database = Database(paths.database(), self._report_damage)
        self.chats, self.settings = Chats(self._database), Settings(self._database)
        self.chats.purge()
        theme.apply(self, self.settings.get(settings.APPEARANCE))
        self.notices = Notices()
        self.manager = ModelManager(self, Shelf(self.settings), self.worker, self.notices)
        self.models = self.manager.session
        self.replies = Replies(self, self.chats, self.models, self.worker)

        self.welcome = Welcome(self.manager)
        self.chat = ChatPage(self.chats, self.settings, self.replies, self.welcome, self.notices)
        self.sidebar = Sidebar(self.chats, self.worker)
        self.header = Header(self.manager)
        self.sampling = SamplingPanel(self.settings, self.models)
        self.progress = ProgressStrip(self.manager)
        self._lay_out()
        self._connect()
        self._add_shortcuts()
        self._restore()

    def _lay_out(self) -> None:
        self._chat_view = Frame(
            "", row(column(self.header, self.chat, spacing=0), self.sampling, spacing=0)
        )
        self._pages = QStackedWidget()
        self._pages.addWidget(self._chat_view)
        self._notice_place = column()  # on pages that have no composer to sit above
        self._notice_frame = Frame("", centred(Frame("", self._notice_place), (24, 0, 24, 0)))
        main = column(self._pages, self._notice_frame, self.progress, spacing=0)
        main.setStretch(0, 1)
        self.setCentralWidget(Frame("", row(self.sidebar, main, spacing=0)))
        self.setMinimumSize(800, 520)
        self.setAcceptDrops(True)

    @cached_property
    def models_page(self) -> "ModelsPage":
        from desktop.ui.models.page import ModelsPage

        return ModelsPage(self.manager)

    @cached_property
    def settings_page(self) -> "SettingsPage":
        from desktop.ui.settings.page import SettingsPage

        page = SettingsPage(self.manager)
        page.appearance_chosen.connect(self.set_appearance)
        return page

    def _connect(self) -> None:
        self.worker.failed.connect(self.report)
        report_model_problems(self.manager, self.show_models)
        self.manager.chat_requested.connect(self.show_chat)
        self.manager.list_requested.connect(self.show_installed)
        self.manager.downloads.changed.connect(self._count_downloads)
        self.models.changed.connect(self._show_thinking)
        self.sampling.options_changed.connect(self._show_thinking)
        self.sampling.system_prompt_edited.connect(self.chat.set_system_prompt)
        self.chat.composer.think_toggled.connect(lambda think: self.sampling.change(think=think))
        self.chat.composer.edit.typed.connect(self.models.wake)
        self.chat.opened.connect(self._chat_opened)
        self.chat.chats_changed.connect(self.sidebar.refresh)
        self.chat.context_used.connect(self.header.show_context_used)
        self.sidebar.new_chat.clicked.connect(self.new_chat)
        self.sidebar.chat_chosen.connect(self.chat.open)
        self.sidebar.delete_requested.connect(self.delete_chat)
        self.sidebar.models.clicked.connect(
            lambda on: self.show_models() if on else self.show_chat()
        )
        self.sidebar.settings.clicked.connect(
            lambda on: self.show_settings() if on else self.show_chat()
        )
        self.header.picker.browse_requested.connect(self.show_models)
        self.header.picker.settings_requested.connect(
            lambda: self.show_installed(self.models.choice)
        )
        self.welcome.browse_requested.connect(self.show_models)
        self.header.chats_toggle.clicked.connect(
            lambda: self._toggle(self.sidebar, settings.SHOW_CHATS)
        )
        self.header.sampling_toggle.clicked.connect(
            lambda: self._toggle(self.sampling, settings.SHOW_SAMPLING)
        )
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def _add_shortcuts(self) -> None:
        for keys, call in (
            (QKeySequence(QKeySequence.StandardKey.New), self.new_chat),
            (QKeySequence("Ctrl+K"), self._focus_search),
            (QKeySequence("Ctrl+L"), self.header.picker.click),
            (QKeySequence("Ctrl+B"), self.header.chats_toggle.click),
            (QKeySequence("Ctrl+Shift+B"), self.header.sampling_toggle.click),
            (QKeySequence("Ctrl+Q"), self.close),
            (QKeySequence(Qt.Key.Key_Escape), self.chat.stop),
        ):
            QShortcut(keys, self).activated.connect(call)

    def _restore(self) -> None:
        if not self.restoreGeometry(self.settings.get(settings.GEOMETRY)):
            room = self.screen().availableSize()
            self.resize(min(1360, room.width()), min(860, room.height()))
        self.sidebar.setHidden(not self.settings.get(settings.SHOW_CHATS))
        self.sampling.setHidden(not self.settings.get(settings.SHOW_SAMPLING))
        self.sidebar.refresh()
        self.chat.open(self.settings.get(settings.OPEN_CHAT))
        self.chat.composer.setFocus()

    def report(self, failure: Failure) -> None:
        """Where a failure goes when it has no better place."""
        self.notices.post("unexpected", failure)

    def new_chat(self) -> None:
        self.chat.open(None)
        self.chat.composer.setFocus()

    def delete_chat(self, chat_id: str) -> None:
        def undo() -> None:
            self.chats.restore(chat_id)
            self.sidebar.refresh()
            self.chat.open(chat_id)

        if chat := self.chats.get(chat_id):
            self.replies.stop(chat_id)
            self.chats.delete(chat_id)
            if self.chat.chat_id == chat_id:
                self.chat.open(None)
            self.sidebar.refresh()
            self.notices.post("deleted", f"Deleted “{chat.title}”.", [Button("Undo", undo)])

    def show_chat(self) -> None:
        if self._pages.currentWidget() is not self._chat_view:
            self.chat.composer.setFocus()
        self._show_page(self._chat_view)

    def show_models(self, looked_up: str = "") -> None:
        self._show_page(self.models_page, self.sidebar.models)
        self.models_page.show_discover(looked_up)

    def show_installed(self, choice: ModelChoice | None = None) -> None:
        self.models_page.show_local()  # first, so that Discover does not call the hub on the way
        self._show_page(self.models_page, self.sidebar.models)
        self.models_page.show_local(choice)

    def show_settings(self) -> None:
        self._show_page(self.settings_page, self.sidebar.settings)

    def _show_page(self, page: QWidget, button: Button | None = None) -> None:
        if self._pages.indexOf(page) < 0:
            self._pages.addWidget(page)
        self._pages.setCurrentWidget(page)
        (self._notice_place if button else self.chat.notice_place).addWidget(self.notices)
        for each in (self.sidebar.models, self.sidebar.settings):
            each.setChecked(each is button)
        self.sidebar.mark_open(None if button else self.chat.chat_id)

    def _count_downloads(self) -> None:
        count = sum(each.state in ("running", "queued") for each in self.manager.downloads.queue)
        self.sidebar.downloading.setText(f"{count} downloading" if count else "")

    def _chat_opened(self) -> None:
        self.show_chat()
        self.sampling.show_system_prompt(self.chat.system_prompt)
        self.settings.set(settings.OPEN_CHAT, self.chat.chat_id)

    def _show_thinking(self) -> None:
        loaded = self.models.loaded
        wanted = self.sampling.options.think
        self.chat.composer.show_thinking(
            thinks(loaded, wanted) if loaded and loaded.info.can_think else None
        )

    def _focus_search(self) -> None:
        self.sidebar.show()
        self.sidebar.search.setFocus()

    def _toggle(self, panel: QWidget, shown: Setting[bool]) -> None:
        panel.setVisible(panel.isHidden())
        self.settings.set(shown, not panel.isHidden())

    def set_appearance(self, appearance: settings.Appearance) -> None:
        self.settings.set(settings.APPEARANCE, appearance)
        self._apply_theme()

    def _apply_theme(self) -> None:
        theme.apply(self, self.settings.get(settings.APPEARANCE))
        self.chat.rebuild()

    def _report_damage(self, text: str) -> None:
        self.worker.post(lambda: self.notices.post(text, text))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls():
            event.setDropAction(
                Qt.DropAction.CopyAction
            )  # after a move, the source deletes its file
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        for url in event.mimeData().urls():
            if url.isLocalFile():
                self.manager.add_path(Path(url.toLocalFile()))
            else:
                self.show_models(url.toString())

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.manager.installed.refresh()  # another app may have fetched or deleted one

    def resizeEvent(self, event: QResizeEvent) -> None:
        narrow = self.width() < _NARROW_WIDTH
        self.sidebar.setFixedWidth(196 if narrow else 248)
        self.sampling.setFixedWidth(252 if narrow else 292)

    def closeEvent(self, event: QCloseEvent) -> None:
        with contextlib.suppress(HomespunError):  # a full disk must not keep the window open
            self.chat.flush()
            self.settings.set(settings.GEOMETRY, bytes(self.saveGeometry().data()))
        self.worker.shut_down()
        self.manager.close()
        self._database.close()
