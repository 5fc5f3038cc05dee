"""The main window: puts the parts together, and remembers how it was left."""

import contextlib
import importlib
import logging
from functools import cached_property, partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import (
    QCloseEvent,
    QGuiApplication,
    QKeyEvent,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from backends.protocol.failure import Failure, HomespunError
from desktop.app import App
from desktop.chat import settings
from desktop.chat.generation import GenerationController
from desktop.chat.request import thinks
from desktop.chat.titles import Titler
from desktop.common import log
from desktop.models.model import ModelChoice
from desktop.store.settings import Setting
from desktop.ui import preferences, theme
from desktop.ui.api.service import ApiService
from desktop.ui.chat.compare import ComparisonChooser
from desktop.ui.chat.context_meter import ContextMeter
from desktop.ui.chat.page import ChatPage
from desktop.ui.chat.reply_news import tell_of_replies
from desktop.ui.chat.server_content import ServerContent
from desktop.ui.chat.special_chats import SpecialChats
from desktop.ui.chat.speculative_prefill import SpeculativePrefill
from desktop.ui.computers.service import ShareService
from desktop.ui.documents.indexer import Indexer
from desktop.ui.documents.search_offer import SearchOffer
from desktop.ui.documents.vision import offer_a_vision_model
from desktop.ui.focus import FocusFollower
from desktop.ui.header import Header
from desktop.ui.history.organiser import Organiser
from desktop.ui.history.sidebar import Sidebar
from desktop.ui.models.machine import Machine
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.picker import ModelPicker
from desktop.ui.models.progress_strip import ProgressStrip
from desktop.ui.models.reports import report_model_problems
from desktop.ui.models.welcome import Welcome
from desktop.ui.notices import Notices
from desktop.ui.sampling.inspector import Inspector
from desktop.ui.sampling.panel import SamplingPanel
from desktop.ui.speech.actions import SpeechActions
from desktop.ui.text.row_list import RowList
from desktop.ui.widgets import Button, Frame, centred, column, row
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.store.keys import Key
    from desktop.ui.api.page import ApiPage
    from desktop.ui.computers.page import ComputersPage
    from desktop.ui.models.page import ModelsPage
    from desktop.ui.projects.page import ProjectPage
    from desktop.ui.settings.page import SettingsPage
    from desktop.ui.tools.page import ToolsPage

_logger = logging.getLogger(__name__)
_NARROW_WIDTH = 1120
_FRAME_ROOM = QSize(24, 64)  # for the title bar and borders, whose size is not known yet
_COMMAND_KEYS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.MetaModifier
_FIRST_CHORES_MS, _LATER_CHORES_MS = 5000, 3_600_000


class MainWindow(QMainWindow):
    def __init__(self, key: "Key | None" = None) -> None:
        super().__init__()
        self.setWindowTitle("Homespun")
        self.has_painted = False
        self.worker = Worker(self)
        self.app = app = App(self._report_damage, self._report_later, key)
        self.chats, self.settings = app.chats, app.settings
        self._apply_theme()
        self.notices = Notices()
        stored, worker, notices, service = app.settings, self.worker, self.notices, app.chat_service
        self.machine = Machine(self, app.registry, lambda: app.estimator, worker)
        self.manager = manager = ModelManager(
            self, app.registry, app.pool, self.machine, worker, notices
        )
        self.models = session = manager.session
        self.replies = replies = GenerationController(service, session, worker)
        self._indexer = Indexer(app.documents, replies, manager.downloads, stored, worker, notices)
        self._search_offer = SearchOffer(app.registry, manager.downloads, worker, notices)
        self._titler = Titler(service, session, replies, stored)
        served = partial(app.served_models, session.default_models, session.options_for)
        self.api = ApiService(self, served, stored, worker)
        self.sharing = ShareService(self, stored, worker)
        self.organiser = Organiser(self, app.chats, stored, worker, notices)

        self.sidebar = Sidebar(self.organiser)
        self.welcome = Welcome(manager)
        compare = ComparisonChooser(session, manager.installed, stored)
        self.chat = ChatPage(
            service, replies, session, app.tools, stored, worker, notices, compare, self.welcome
        )
        meter = ContextMeter(self.chat, session, replies, worker)
        self.header = Header(session, ModelPicker(manager), self.chat, meter)
        self._server_content = ServerContent(self.chat, app.mcp, worker)
        self.special = SpecialChats(self.chat, replies, app.temporary_chat, self.organiser.restore)
        tell_of_replies(self.chat, replies)
        self.speech = SpeechActions(self.chat, replies, manager)
        self.prefill = SpeculativePrefill(self.chat, service, replies, session, stored)
        self.inspector = Inspector(self.chat, service, replies, session, worker)
        self.sampling = SamplingPanel(
            self.chat, session, self.inspector, stored, notices, manager.installed
        )
        self.progress = ProgressStrip(session, manager.downloads)
        FocusFollower(self)
        self._lay_out()
        self._connect()
        self._connect_history()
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

    @cached_property
    def models_page(self) -> "ModelsPage":
        from desktop.ui.models.page import ModelsPage

        return ModelsPage(self.manager)

    @cached_property
    def settings_page(self) -> "SettingsPage":
        from desktop.ui.settings.page import SettingsPage

        page = SettingsPage(self.manager, self.organiser)
        page.look_changed.connect(self._restyle)
        return page

    @cached_property
    def tools_page(self) -> "ToolsPage":
        from desktop.ui.tools.page import ToolsPage

        page = ToolsPage(self.app.mcp, self.settings, self.worker, self.notices, self.show_chat)
        page.changed.connect(self.chat.tools.refresh)
        return page

    @cached_property
    def api_page(self) -> "ApiPage":
        from desktop.ui.api.page import ApiPage

        return ApiPage(self.api, self.models, self.show_chat)

    @cached_property
    def computers_page(self) -> "ComputersPage":
        from desktop.ui.computers.page import ComputersPage
        from desktop.ui.computers.peers import PeersView

        others = PeersView(self.app.pool, self.machine, self.worker, self.notices)
        return ComputersPage(others, self.sharing, self.worker, self.show_chat)

    @cached_property
    def project_page(self) -> "ProjectPage":
        from desktop.ui.projects.page import ProjectPage

        app = self.app
        page = ProjectPage(
            app.chat_service, app.tools, self.manager, self.organiser, self.show_chat
        )
        page.changed.connect(self.chat.follow_project)
        page.new_chat_requested.connect(self.new_chat)
        page.chat_chosen.connect(self.chat.open)
        page.warm_requested.connect(self.prefill.warm)
        page.tools.manage_requested.connect(self.show_tools)
        self.chat.flushing.connect(page.flush)
        return page

    def _connect(self) -> None:
        self.worker.failed.connect(self.report)
        report_model_problems(self.manager, self.show_models, self.show_installed)
        self.manager.chat_requested.connect(self.show_chat)
        self.manager.list_requested.connect(self.show_installed)
        self.models.changed.connect(self._show_thinking)
        self.models.became_ready.connect(
            lambda runner: self.chat.composer.show_split(bool(runner.info.shares))
        )
        self.models.preparing.connect(self._invite_first_message)
        self.chat.options_changed.connect(self._show_thinking)
        self.chat.composer.think_toggled.connect(lambda think: self.sampling.change(think=think))
        self.chat.opened.connect(self._chat_opened)
        self.chat.tokens_shown.connect(self.sampling.reveal_chart)
        pages = (
            self.show_models,
            self.show_tools,
            self.show_api,
            self.show_computers,
            self.show_settings,
        )
        for button, show in zip(self.sidebar.pages, pages, strict=True):
            button.clicked.connect(lambda on, show=show: show() if on else self.show_chat())
        self.chat.tools.manage_requested.connect(self.show_tools)
        self.chat.switches.set_up_requested.connect(self.show_tools)
        self._server_content.manage_requested.connect(self.show_tools)
        self.chat.tray.needs_search.connect(
            lambda parts: self._indexer.want(parts, self.chat.service.documents)
        )
        self.prefill.needs_search.connect(self._indexer.want)
        self.special.closing.connect(self._indexer.forget)
        self.chat.long_files.applies.connect(self._search_offer.follow)
        self.chat.tray.needs_vision.connect(partial(offer_a_vision_model, self.manager))
        self.replies.noticed.connect(lambda notice: self.notices.tell("reply", notice.text))
        self.header.picker.browse_requested.connect(self.show_models)
        self.header.picker.settings_requested.connect(
            lambda: self.show_installed(self.models.choice)
        )
        self.header.picker.loaded_requested.connect(self.show_loaded)
        self.welcome.browse_requested.connect(self.show_models)
        self.header.chats_toggle.clicked.connect(
            lambda: self._toggle(self.sidebar, preferences.SHOW_CHATS)
        )
        self.header.sampling_toggle.clicked.connect(
            lambda: self._toggle(self.sampling, preferences.SHOW_SAMPLING)
        )
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._restyle)
        self._chores = QTimer(self, interval=_FIRST_CHORES_MS)
        self._chores.timeout.connect(self._do_chores)
        self._chores.start()

    def _connect_history(self) -> None:
        sidebar, organiser, chat = self.sidebar, self.organiser, self.chat
        organiser.deleted.connect(self._leave_chat)
        organiser.restored.connect(chat.open)
        organiser.moved.connect(chat.follow_project)
        organiser.transfers.changed.connect(chat.refresh)
        organiser.transfers.changed.connect(chat.follow_project)
        self._titler.titled.connect(sidebar.refresh)
        chat.chats_changed.connect(sidebar.refresh)
        sidebar.activity.follow(self.replies)
        sidebar.new_chat.clicked.connect(lambda: self.new_chat())
        sidebar.new_chat_requested.connect(self.new_chat)
        sidebar.chat_chosen.connect(chat.open)
        sidebar.project_chosen.connect(self.show_project)
        self.header.project_requested.connect(self.show_project)
        sidebar.temporary_requested.connect(self.new_temporary_chat)
        sidebar.temporary_discarded.connect(self.special.discard)
        self.special.changed.connect(sidebar.show_temporary)

    def _restore(self) -> None:
        if not self.restoreGeometry(self.settings.get(preferences.GEOMETRY)):
            room = self.screen().availableSize() - _FRAME_ROOM
            self.resize(min(1360, room.width()), min(860, room.height()))
        self.sidebar.setHidden(not self.settings.get(preferences.SHOW_CHATS))
        self.sampling.setHidden(not self.settings.get(preferences.SHOW_SAMPLING))
        self.sidebar.refresh()
        self.chat.enter(self.settings.get(settings.OPEN_CHAT))
        self.chat.composer.setFocus()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.has_painted:  # the window need not wait for the Markdown libraries
            self.has_painted = True
            QTimer.singleShot(0, self, self._finish_starting)

    def _finish_starting(self) -> None:
        _logger.info(f"The window has painted, on {QGuiApplication.platformName()}.")
        importlib.import_module("desktop.ui.text.markdown_rows")  # or the first reply would wait
        self._look_after_waiting_messages()
        self.chat.refresh()
        self.welcome.start()
        self.manager.installed.refresh()
        if self.api.is_on:
            self.api.apply()
        if self.sharing.is_on:
            self.sharing.apply()

    def _look_after_waiting_messages(self) -> None:
        from desktop.chat.waiting import WaitingReplies
        from desktop.ui.chat.model_offer import ModelOffer

        WaitingReplies(self.chats, self.replies, self.settings).start()
        self.offer = ModelOffer(self.manager, self.replies, self.chat, self.show_models)

    def _do_chores(self) -> None:
        self._chores.setInterval(_LATER_CHORES_MS)
        self.organiser.transfers.tidy()

    def report(self, failure: Failure) -> None:
        """Where a failure goes when it has no better place."""
        log.failure(failure)
        self.notices.post("unexpected", failure)

    def new_chat(self, project: str = "") -> None:
        self.chat.new(project)
        self._invite_typing()

    def new_temporary_chat(self) -> None:
        self.special.start_temporary()
        self._invite_typing()

    def _invite_typing(self) -> None:
        self.chat.composer.setFocus()
        if (
            self.models.runner is None
        ):  # another chat's was in use, so it was not unloaded to stay so
            self.models.wake()

    def _invite_first_message(self) -> None:
        if self.welcome.isVisible():  # the button that had the focus is about to go
            self.chat.composer.setFocus()

    def _leave_chat(self, chat_id: str) -> None:
        self.replies.stop(chat_id)
        if self.chat.chat_id == chat_id:
            self.chat.open(None)

    def show_chat(self) -> None:
        if self._pages.currentWidget() is not self._chat_view:
            self.chat.composer.setFocus()
        self._show_page(self._chat_view)

    def show_project(self, name: str) -> None:
        self.project_page.show_project(name)
        self._show_page(self.project_page)
        self.sidebar.mark_open(None, name)
        self.prefill.warm(name)

    @property
    def shows_project(self) -> bool:
        return "project_page" in vars(self) and self.project_page.isVisible()

    def show_models(self, looked_up: str = "") -> None:
        self._show_page(self.models_page, self.sidebar.models)
        self.models_page.show_discover(looked_up)

    def show_installed(self, choice: ModelChoice | None = None) -> None:
        self.models_page.show_local()  # first, so that Discover does not call the hub on the way
        self._show_page(self.models_page, self.sidebar.models)
        self.models_page.show_local(choice)

    def show_loaded(self) -> None:
        self.models_page.show_loaded()
        self._show_page(self.models_page, self.sidebar.models)

    def show_settings(self) -> None:
        self._show_page(self.settings_page, self.sidebar.settings)

    def show_tools(self) -> None:
        self._show_page(self.tools_page, self.sidebar.tools)

    def show_api(self) -> None:
        self._show_page(self.api_page, self.sidebar.api)

    def show_computers(self) -> None:
        self._show_page(self.computers_page, self.sidebar.computers)

    def _show_page(self, page: QWidget, button: Button | None = None) -> None:
        if self._pages.indexOf(page) < 0:
            self._pages.addWidget(page)
        if self._pages.currentWidget() is not page:
            self.notices.clear_passing()
        self._pages.setCurrentWidget(page)
        is_chat = page is self._chat_view
        (self.chat.notice_place if is_chat else self._notice_place).insertWidget(0, self.notices)
        for each in self.sidebar.pages:
            each.setChecked(each is button)
        self.sidebar.mark_open(self.chat.listed_id if is_chat else None)

    def _chat_opened(self) -> None:
        self.show_chat()
        if not self.chat.is_temporary:
            self.settings.set(
                settings.OPEN_CHAT, None if self.chat.is_binned else self.chat.chat_id
            )

    def _show_thinking(self) -> None:
        runner, wanted = self.models.runner, self.chat.options.think
        self.chat.composer.show_thinking(
            thinks(runner, wanted) if runner and runner.info.can_think else None
        )

    def focus_search(self) -> None:
        self.sidebar.show()
        self.sidebar.search.selectAll()
        self.sidebar.search.setFocus()

    def find_in_chat(self) -> None:
        self.show_chat()
        self.chat.find_bar.open()

    def choose_model(self) -> None:
        self.show_chat()
        self.header.picker.click()

    def focus_next_part(self) -> None:
        ring = (self.chat.composer, self.sampling.preset, self.sidebar.list, self.chat.transcript)
        parts = [part for part in ring if part.isVisible()]
        at = next((n for n, part in enumerate(parts) if part.hasFocus()), -1)
        if parts:
            parts[(at + 1) % len(parts)].setFocus(Qt.FocusReason.TabFocusReason)

    def toggle_full_screen(self) -> None:
        self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)

    def zoom(self, direction: int) -> None:
        """0 goes back to the usual size."""
        now = self.settings.get(preferences.ZOOM)
        further = [step for step in preferences.ZOOM_STEPS if (step - now) * direction > 0]
        self.settings.set(
            preferences.ZOOM,
            min(further, key=lambda step: abs(step - now), default=now) if direction else 100,
        )
        self._restyle()

    def _toggle(self, panel: QWidget, shown: Setting[bool]) -> None:
        panel.setVisible(panel.isHidden())
        self.settings.set(shown, not panel.isHidden())

    def _apply_theme(self) -> None:
        theme.apply(
            self, self.settings.get(preferences.APPEARANCE), self.settings.get(preferences.ZOOM)
        )

    def _restyle(self) -> None:
        self._apply_theme()
        for rows in self.findChildren(RowList):
            rows.remake_views()

    def _report_damage(self, text: str) -> None:
        self.worker.post(lambda: self.organiser.transfers.report_damage(text))

    def _report_later(self, failure: Failure) -> None:
        self.worker.post(lambda: self.notices.post("message", failure))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        composer, is_typing = (
            self.chat.composer,
            event.text().strip() and event.text().isprintable(),
        )
        if is_typing and composer.isVisible() and not event.modifiers() & _COMMAND_KEYS:
            composer.setFocus()  # no control wanted it, as after selecting in the transcript
            composer.edit.keyPressEvent(event)
        elif event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
        elif self._pages.currentWidget() is self._chat_view:
            self.chat.stop()
        else:
            self.show_chat()

    def changeEvent(self, event: QEvent) -> None:
        if (
            event.type() == QEvent.Type.ActivationChange
            and self.isActiveWindow()
            and self.has_painted
        ):
            self.manager.installed.refresh()  # another app may have fetched or deleted one

    def resizeEvent(self, event: QResizeEvent) -> None:
        narrow = self.width() < _NARROW_WIDTH
        self.sidebar.setFixedWidth(196 if narrow else 248)
        self.sampling.setFixedWidth(252 if narrow else 292)

    def closeEvent(self, event: QCloseEvent) -> None:
        with contextlib.suppress(HomespunError):  # a full disk must not keep the window open
            self.chat.flush()
            self.settings.set(preferences.GEOMETRY, bytes(self.saveGeometry().data()))
        self.worker.shut_down()
        self.api.close()
        self.sharing.close()
        self.manager.close()
        self.app.close()
