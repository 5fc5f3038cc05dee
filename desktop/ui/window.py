"""The main window: puts the parts together, and remembers how it was left."""

import contextlib
from functools import partial
from typing import get_args

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QGuiApplication, QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QMainWindow, QMenu, QStackedWidget, QWidget

from backends.failure import Failure, HomespunError
from desktop import paths, settings
from desktop.conversation import thinks
from desktop.models.library import Library
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.settings import Setting, Settings
from desktop.ui import theme
from desktop.ui.chat.page import ChatPage
from desktop.ui.chat.replies import Replies
from desktop.ui.header import Header
from desktop.ui.models.machine import Machine
from desktop.ui.models.page import ModelsPage
from desktop.ui.models.progress_strip import ProgressStrip
from desktop.ui.models.reports import report_model_problems
from desktop.ui.models.session import ModelSession
from desktop.ui.models.welcome import Welcome
from desktop.ui.sampling.panel import SamplingPanel
from desktop.ui.sidebar import Sidebar
from desktop.ui.widgets import Button, Frame, add_action, column, row
from desktop.worker import Worker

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
        self.models = ModelSession(self, Library(paths.models()), self.settings, self.worker)
        self.replies = Replies(self, self.chats, self.models, self.worker)

        machine = Machine(self, self.worker)
        self.welcome = Welcome(self.models, machine)
        self.chat = ChatPage(self.chats, self.settings, self.replies, self.welcome)
        self.models_page = ModelsPage(self.models, machine)
        self.sidebar = Sidebar(self.chats, self.worker, self._fill_appearance_menu)
        self.header = Header(self.models, self.settings)
        self.sampling = SamplingPanel(self.settings, self.models)
        self.progress = ProgressStrip(self.models)
        self._lay_out()
        self._connect()
        self._add_shortcuts()
        self._restore()

    def _lay_out(self) -> None:
        self._pages = QStackedWidget()
        self._pages.addWidget(self.chat)
        self._pages.addWidget(self.models_page)
        main = row(column(self.header, self._pages, spacing=0), self.sampling, spacing=0)
        self.setCentralWidget(
            Frame("", row(self.sidebar, column(main, self.progress, spacing=0), spacing=0))
        )
        self.setMinimumSize(800, 520)

    def _connect(self) -> None:
        self.worker.failed.connect(self.report)
        report_model_problems(self.models, self.chat.notices, self.show_models)
        self.models.preparing.connect(self._show_chat)
        self.models.changed.connect(self._show_thinking)
        self.sampling.options_changed.connect(self._show_thinking)
        self.sampling.system_prompt_edited.connect(self.chat.set_system_prompt)
        self.chat.composer.think_toggled.connect(lambda think: self.sampling.change(think=think))
        self.chat.opened.connect(self._chat_opened)
        self.chat.chats_changed.connect(self.sidebar.refresh)
        self.chat.context_used.connect(self.header.show_context_used)
        self.sidebar.new_chat.clicked.connect(self.new_chat)
        self.sidebar.chat_chosen.connect(self.chat.open)
        self.sidebar.delete_requested.connect(self.delete_chat)
        self.sidebar.models.clicked.connect(
            lambda wanted: self.show_models() if wanted else self._show_chat()
        )
        self.header.picker.browse_requested.connect(self.show_models)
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
        self._show_chat()
        self.chat.notices.post("unexpected", failure)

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
            self.chat.notices.post("deleted", f"Deleted “{chat.title}”.", [Button("Undo", undo)])

    def show_models(self) -> None:
        self._pages.setCurrentWidget(self.models_page)
        self.sidebar.models.setChecked(True)
        self.sidebar.mark_open(None)
        self.models_page.address.setFocus()

    def _show_chat(self) -> None:
        if self._pages.currentWidget() is not self.chat:
            self._pages.setCurrentWidget(self.chat)
            self.chat.composer.setFocus()
        self.sidebar.models.setChecked(False)
        self.sidebar.mark_open(self.chat.chat_id)

    def _chat_opened(self) -> None:
        self._show_chat()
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

    def _fill_appearance_menu(self, menu: QMenu) -> None:
        current = self.settings.get(settings.APPEARANCE)
        for name in get_args(settings.Appearance):
            add_action(menu, name.capitalize(), partial(self.set_appearance, name), name == current)

    def set_appearance(self, appearance: settings.Appearance) -> None:
        self.settings.set(settings.APPEARANCE, appearance)
        self._apply_theme()

    def _apply_theme(self) -> None:
        theme.apply(self, self.settings.get(settings.APPEARANCE))
        self.chat.rebuild()

    def _report_damage(self, text: str) -> None:
        self.worker.post(lambda: self.chat.notices.post(text, text))

    def resizeEvent(self, event: QResizeEvent) -> None:
        narrow = self.width() < _NARROW_WIDTH
        self.sidebar.setFixedWidth(196 if narrow else 248)
        self.sampling.setFixedWidth(252 if narrow else 292)

    def closeEvent(self, event: QCloseEvent) -> None:
        with contextlib.suppress(HomespunError):  # a full disk must not keep the window open
            self.chat.flush()
            self.settings.set(settings.GEOMETRY, bytes(self.saveGeometry().data()))
        self.worker.shut_down()
        with contextlib.suppress(HomespunError):
            self.models.close()
        self._database.close()
