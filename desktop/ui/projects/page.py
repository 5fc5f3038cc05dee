"""A project's page: what all its chats are given, what new ones start with, and the chats."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QHideEvent, QResizeEvent
from PySide6.QtWidgets import QMenu, QWidget

from backends.protocol.failure import HomespunError
from desktop.chat.service import ChatService
from desktop.store.records import Project
from desktop.tools.registry import ToolRegistry
from desktop.ui.documents.attach_button import AttachButton
from desktop.ui.history.organiser import Organiser
from desktop.ui.models.manager import ModelManager
from desktop.ui.projects.chats import ProjectChats
from desktop.ui.projects.files import ProjectFiles
from desktop.ui.projects.starting_settings import StartingSettings
from desktop.ui.prompt_box import PromptBox
from desktop.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    Frame,
    Label,
    MenuButton,
    Scroller,
    add_action,
    centred,
    column,
    row,
    set_tip,
)

_SETTLE_MS = 600
_NARROW_WIDTH = 920
_UNSAVED = "project not saved"


class ProjectPage(QWidget):
    """Each edit is saved at once. `changed` and `warm_requested` wait for a pause."""

    changed = Signal()
    warm_requested = Signal(str)
    new_chat_requested = Signal(str)
    chat_chosen = Signal(str)

    def __init__(
        self,
        service: ChatService,
        tools: ToolRegistry,
        manager: ModelManager,
        organiser: Organiser,
        back: Callable[[], object],
    ) -> None:
        super().__init__()
        self._projects, self._notices = service.chats.projects, manager.notices
        self._organiser, self._back = organiser, back
        self._project = Project("", "")
        self._unsaved: dict[str, dict[str, Any]] = {}  # by project, for as long as the disk is full
        self._title = ElidedLabel("", "heading")
        self._instructions = PromptBox(
            "Instructions", "What should the model know, and how should it answer?", 3, 12
        )
        self.files = ProjectFiles(self._projects, service.documents, manager, self._save)
        self._add = AttachButton(
            service.documents, self.files, manager.registry.settings, manager.notices
        )
        self._about_files = Label("", "small", wraps=True)
        self._chats = ProjectChats(organiser)
        self._no_chats = Label(
            "None yet. Start one, or drag chats onto the project.", "small", True
        )
        self._settings = StartingSettings(tools, manager, self._edit, self._replace_instructions)
        self.tools = self._settings.tools
        self._lay_out()

        self._settling = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settling.timeout.connect(self._settle)
        self._instructions.edited.connect(lambda text: self._edit(system_prompt=text))
        for signal in (self.files.changed, self.files.measured):
            signal.connect(self._files_drawn)
        self._chats.chosen.connect(self.chat_chosen)
        organiser.project_changing.connect(self.flush)
        organiser.changed.connect(self.refresh)

    def _lay_out(self) -> None:
        self._add.setAccessibleName("Add files")
        self._add.set_label("Add")
        set_tip(self._add, "Add documents, pictures or a folder. You can also drop them here.")
        more = MenuButton("Project actions", self._fill_menu, "quiet", "more")
        more.set_label("")
        set_tip(more, "Rename or remove this project")
        self._new_chat = Button("New chat", self._start_chat, "primary", name="New chat in project")
        self._leave = leave = Button("", self._back, "quiet", "left", "Back to the chat")
        top = Frame(
            "top", row(leave, self._title, more, STRETCH, self._new_chat, margins=(10, 8, 18, 8))
        )
        live = "Every chat here is given these instructions and files, as they now stand."
        instructions = row(Label("Instructions", "heading"), STRETCH, self._instructions.larger)
        files = row(Label("Files", "heading"), STRETCH, self._add)
        content = column(
            Label(live, "muted", wraps=True),
            column(instructions, self._instructions, spacing=4),
            column(files, self.files, self._about_files, spacing=6),
            column(Label("Chats", "heading"), self._no_chats, spacing=6),
            spacing=16,
        )
        body = column(content, self._chats, spacing=4)
        body.setStretch(1, 1)
        scroller = Scroller("Project page", centred(Frame("", body), (24, 16, 24, 12)))
        self.setLayout(row(column(top, scroller, spacing=0), self._settings, spacing=0))

    @property
    def name(self) -> str:
        return self._project.name

    def show_project(self, name: str) -> None:
        self.flush()
        if project := self._projects.get(name):
            self._show(project)
            self.warm_requested.emit(name)
            QTimer.singleShot(0, self, self._take_focus)

    def refresh(self) -> None:
        """It may have been renamed or removed, or have other chats."""
        if not self.isVisible():
            return
        if project := self._projects.with_id(self._project.id):
            self._show(project)
        else:
            self._back()

    def add_path(self, path: Path) -> None:
        self.files.add_path(path)

    def flush(self) -> None:
        self._settings.controls.finish_typing()
        for project_id in list(self._unsaved):
            self._save(project_id)
        if self._settling.isActive():
            self._settling.stop()
            self.changed.emit()

    def _take_focus(self) -> None:
        """The sidebar keeps it, so that its arrow keys go on working."""
        if self._leave.hasFocus():
            (self._new_chat if self._instructions.text else self._instructions).setFocus()

    def _show(self, stored: Project) -> None:
        project = replace(stored, **self._unsaved.get(stored.id, {}))
        before, self._project = self._project, project
        self._title.setText(" ".join(project.name.split()))
        if (project.id, project.system_prompt) != (before.id, before.system_prompt):
            self._instructions.show_text(project.system_prompt)
        if (project.id, project.files) != (before.id, before.files):
            self.files.enter(project.id)
        self._settings.show_project(project)
        self._chats.show_project(project.name)
        self._no_chats.setHidden(bool(self._chats.listed))

    def _files_drawn(self) -> None:
        self._about_files.show_text(self.files.summary)
        # Tab would come to new chips last, after the settings.
        for before, after in pairwise([self._add, *self.files.findChildren(Button)]):
            QWidget.setTabOrder(before, after)

    def _edit(self, **changes: object) -> None:
        self._save(self._project.id, **changes)

    def _save(self, project_id: str, **changes: object) -> None:
        """A file may finish being read after its project has been left."""
        unsaved = self._unsaved[project_id] = self._unsaved.get(project_id, {}) | changes
        try:
            if unsaved:
                self._projects.update(project_id, **unsaved)
        except HomespunError as error:
            if _UNSAVED not in self._notices.cards:
                self._notices.post(_UNSAVED, error.failure, [Button("Save again", self._retry)])
        else:
            del self._unsaved[project_id]
            if not self._unsaved and _UNSAVED in self._notices.cards:
                self._notices.withdraw(_UNSAVED)
        if project_id == self._project.id:
            self._project = replace(self._project, **changes)
            self._settings.show_project(self._project)
        self._settling.start()

    def _retry(self) -> None:
        self._notices.withdraw(_UNSAVED)
        self.flush()

    def _settle(self) -> None:
        self.changed.emit()
        if self.isVisible():
            self.files.measure()  # the instructions share the room with them
            self.warm_requested.emit(self.name)

    def _replace_instructions(self, text: str) -> None:
        old = self._instructions.text
        self._instructions.replace_text(text)
        if old.strip() and old != text:
            undo = Button("Undo", partial(self._put_back, self._project.id, old))
            self._notices.tell("instructions", f"Replaced the instructions of {self.name}.", [undo])

    def _put_back(self, project_id: str, text: str) -> None:
        if project_id == self._project.id:
            self._instructions.replace_text(text)
        else:
            self._save(project_id, system_prompt=text)

    def _start_chat(self) -> None:
        self.flush()
        self.new_chat_requested.emit(self.name)

    def _fill_menu(self, menu: QMenu) -> None:
        add_action(menu, "Rename…", partial(self._organiser.ask_to_rename_project, self.name))
        remove = partial(self._organiser.remove_project, self.name)
        add_action(menu, "Remove project, and keep its chats", remove)

    def hideEvent(self, event: QHideEvent) -> None:
        if self.window().isVisible():  # else it is closing, and has had this page flushed
            self.flush()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._settings.setFixedWidth(252 if self.width() < _NARROW_WIDTH else 292)
