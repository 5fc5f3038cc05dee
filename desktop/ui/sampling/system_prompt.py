"""The open chat's system prompt, and the prompts that are saved by name."""

from functools import partial

from PySide6.QtWidgets import QMenu

from desktop.chat import settings
from desktop.store.settings import Settings
from desktop.ui.chat.page import ChatPage
from desktop.ui.dialogs import ask_name
from desktop.ui.flow import Flow
from desktop.ui.notices import Notices
from desktop.ui.prompt_box import PromptBox
from desktop.ui.sampling.saved import SavedByName
from desktop.ui.widgets import (
    STRETCH,
    Button,
    Frame,
    Label,
    MenuButton,
    add_action,
    column,
    row,
    set_tip,
)

_REPLACED = "prompt replaced"


class SystemPrompt(Frame):
    def __init__(self, page: ChatPage, stored: Settings, notices: Notices) -> None:
        super().__init__()
        self._page, self._stored, self._notices = page, stored, notices
        self._chat_id = page.chat_id
        self._unsaved: dict[str | None, str] = {}  # by chat, for as long as the disk is full
        self._saved = SavedByName(
            "prompt", settings.SAVED_PROMPTS, stored, notices, lambda: None, {}
        )
        self.box = PromptBox("System prompt", "How should the model behave?", 2, 10)
        self._menu = MenuButton("Saved prompts", self._fill_menu, "quiet")
        self._menu.set_label("Load or save")
        self._project_note = Label("Project instructions come first.", "small", wraps=True)
        self._make_usual = Button("Use for new chats", self._use_for_new_chats, "quiet")
        set_tip(self._make_usual, "So far, only this chat has this prompt.")
        heading = row(Label("System prompt", "heading"), STRETCH, self.box.larger)
        actions = Frame("", Flow(self._menu, self._make_usual, spacing=0))
        self.setLayout(column(heading, self._project_note, self.box, actions, spacing=2))
        self.box.edited.connect(self._save)
        page.flushing.connect(self._save_again)
        page.composer.edit.typed.connect(self._save_again)
        page.opened.connect(self._chat_opened)
        page.prompt_changed.connect(self._show_prompt)
        page.project_changed.connect(self._show_notes)

    @property
    def _prompt(self) -> str:
        return self._unsaved.get(self._page.chat_id, self._page.system_prompt)

    def _save(self, text: str) -> None:
        page = self._page
        self._unsaved[page.chat_id] = text
        page.set_system_prompt(text)
        if page.system_prompt == text:
            del self._unsaved[page.chat_id]

    def _save_again(self) -> None:
        if self._page.chat_id in self._unsaved:
            self._save(self._prompt)

    def replace(self, text: str) -> None:
        """What was there can be had back, by Undo on a notice or by Ctrl+Z in the box."""
        old = self.box.text
        self.box.replace_text(text)
        if old.strip() and old != text:
            undo = Button("Undo", partial(self._put_back, self._page.chat_id, old))
            self._notices.tell(_REPLACED, "Replaced this chat's system prompt.", [undo])

    def _put_back(self, chat_id: str | None, text: str) -> None:
        if chat_id and chat_id != self._page.chat_id:
            self._page.open(chat_id)
        if chat_id == self._page.chat_id and not self._page.is_binned:
            self.box.replace_text(text)

    def _chat_opened(self) -> None:
        page, was_new = self._page, self._chat_id is None
        if was_new:  # it has no id by which Undo could find it again
            self._notices.withdraw(_REPLACED)
        if self._prompt != self.box.text or not (was_new or page.chat_id == self._chat_id):
            self.box.show_text(self._prompt)
        self._chat_id = page.chat_id
        self.box.setReadOnly(page.is_binned)
        self._menu.setEnabled(not page.is_binned)
        self._show_notes()

    def _show_prompt(self) -> None:
        if self._prompt != self.box.text:
            self.box.show_text(self._prompt)
        self._show_notes()

    def _show_notes(self) -> None:
        project = self._page.project
        self._project_note.setVisible(bool(project and project.system_prompt.strip()))
        is_usual = self.box.text == self._stored.get(settings.SYSTEM_PROMPT)
        self._make_usual.setVisible(bool(self.box.text) and not (is_usual or self._page.is_binned))

    def _fill_menu(self, menu: QMenu) -> None:
        text, usual = self.box.text, self._stored.get(settings.SYSTEM_PROMPT)
        name = next((name for name, saved in self._saved.own.items() if saved == text), None)
        self._saved.list_in(menu, name, self.replace)
        save = partial(self._saved.save, value=text)
        ask = partial(ask_name, self, "Name for this prompt", save)
        add_action(menu, "Save this prompt…", ask).setEnabled(bool(text.strip()))
        self._saved.offer_deleting(menu, name)
        menu.addSeparator()
        use = add_action(menu, "Use for new chats", self._use_for_new_chats)
        use.setEnabled(bool(text) and text != usual)
        if usual:
            add_action(menu, "Start new chats with no prompt", partial(self._set_usual, ""))

    def _use_for_new_chats(self) -> None:
        self._set_usual(self.box.text)

    def _set_usual(self, text: str, undoable: bool = True) -> None:
        old = self._stored.get(settings.SYSTEM_PROMPT)
        self._stored.set(settings.SYSTEM_PROMPT, text)
        self._show_prompt()
        if undoable:
            said = f"New chats now start with {'this' if text else 'no'} system prompt."
            undo = Button("Undo", partial(self._set_usual, old, False))
            self._notices.tell("usual prompt", said, [undo])
