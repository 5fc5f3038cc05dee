"""The menu bar, which is also where every shortcut is declared."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Literal

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu

from backends.spawn import is_frozen
from desktop.common import edition
from desktop.ui import help_actions
from desktop.ui.closing import CloseGuard
from desktop.ui.models.picker import ask_for_file
from desktop.ui.widgets import add_action
from desktop.ui.window import MainWindow

Standard = QKeySequence.StandardKey
_EDITS = {
    "Undo": ("undo", Standard.Undo),
    "Redo": ("redo", Standard.Redo),
    "Cut": ("cut", Standard.Cut),
    "Copy": ("copy", Standard.Copy),
    "Paste": ("paste", Standard.Paste),
    "Select all": ("selectAll", Standard.SelectAll),
}
# Not Qt's NextChild and PreviousChild, which on KDE are the keys of Settings and Stop.
_NEXT_CHAT, _PREVIOUS_CHAT = (
    (("Ctrl+Shift+]", "Meta+Tab"), ("Ctrl+Shift+[", "Meta+Shift+Tab"))
    if sys.platform == "darwin"
    else (("Ctrl+Tab", "Ctrl+PgDown"), ("Ctrl+Shift+Tab", "Ctrl+PgUp"))
)
_Need = Literal["messages", "writable", "saved", "binned", "not binned", "temporary", "keepable"]


class _Applying(QObject):
    """Keeps disabled the commands that do not apply to the open chat."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._page = page = window.chat
        self._replies = window.replies
        self._needs: dict[QAction, _Need] = {}
        for changed in (page.opened, page.refreshed, page.chats_changed):
            changed.connect(self.refresh)
        window.replies.ended.connect(lambda _: self.refresh())

    def add(self, action: QAction, needs: _Need) -> None:
        self._needs[action] = needs

    def refresh(self) -> None:
        page = self._page
        writable = page.chat_id is not None and not page.is_binned
        holds: dict[_Need, bool] = {
            "messages": page.chat_id is not None,
            "writable": writable,
            "saved": writable and not page.is_temporary,
            "temporary": page.is_temporary,
            "keepable": page.is_temporary
            and writable
            and not self._replies.active_in(page.chat_id),
            "binned": page.is_binned,
            "not binned": not page.is_binned,
        }
        for action, needs in self._needs.items():
            action.setEnabled(holds[needs])
            action.setVisible(holds[needs] or needs not in ("binned", "temporary", "keepable"))


def _add(menu: QMenu, text: str, call: Callable[[], object], *keys: Standard | str) -> QAction:
    """A standard key follows each platform. In a written one, Ctrl is Command on macOS."""
    action = add_action(menu, text, call)
    sequences = [
        sequence
        for key in keys
        for sequence in (
            [QKeySequence(key)] if isinstance(key, str) else QKeySequence.keyBindings(key)
        )
    ]
    # A key that is given twice would be ambiguous, and do nothing.
    action.setShortcuts(list({sequence.toString(): sequence for sequence in sequences}.values()))
    action.setMenuRole(QAction.MenuRole.NoRole)
    return action


def _edit_focused(method: str) -> None:
    if call := getattr(QApplication.focusWidget(), method, None):
        call()


def _open_palette(window: MainWindow) -> None:
    from desktop.ui.palette.view import Palette

    Palette.open(window)


def build_menus(window: MainWindow) -> None:
    bar, applying, messages = window.menuBar(), _Applying(window), window.chat.message_actions
    _file_menu(window, bar.addMenu("&File"), applying)
    edit = bar.addMenu("&Edit")
    for text, (method, key) in _EDITS.items():
        _add(edit, text, partial(_edit_focused, method), key)
    edit.addSeparator()
    applying.add(_add(edit, "Copy the last reply", messages.copy_last, "Ctrl+Shift+C"), "messages")
    applying.add(_add(edit, "Quote the selection", messages.quote_selection, "Ctrl+'"), "writable")
    edit.addSeparator()
    _add(edit, "Find in this chat", window.find_in_chat, Standard.Find)
    _add(edit, "Find next", partial(window.chat.find_bar.step, 1), Standard.FindNext)
    _add(edit, "Find previous", partial(window.chat.find_bar.step, -1), Standard.FindPrevious)
    _add(edit, "Search all chats", window.focus_search, "Ctrl+K")
    _view_menu(window, bar.addMenu("&View"), applying)
    _chat_menu(window, bar.addMenu("&Chat"), applying)
    _help_menu(window, bar.addMenu("&Help"))
    applying.refresh()


def _help_menu(window: MainWindow, menu: QMenu) -> None:
    worker, notices = window.worker, window.notices
    show_page = partial(help_actions.show_manual, window, worker)
    _add(menu, "Manual", partial(show_page, "window.md"), Standard.HelpContents)
    _add(menu, "Keyboard shortcuts", partial(show_page, "shortcuts"), "Ctrl+/")
    menu.addSeparator()
    if edition.current().updates:
        _add(
            menu,
            "Check for updates",
            partial(help_actions.check_for_updates, worker, notices, window.machine),
        )
    if sys.platform == "darwin" and is_frozen():
        _add(
            menu,
            "Install the homespun command",
            partial(help_actions.install_command, worker, notices),
        )
    _add(menu, "Copy diagnostics", partial(help_actions.copy_diagnostics, worker, notices))
    _add(menu, "Show the log", help_actions.show_log)
    about = _add(menu, "About Homespun", partial(help_actions.show_about, notices))
    about.setMenuRole(QAction.MenuRole.AboutRole)


def _file_menu(window: MainWindow, menu: QMenu, applying: _Applying) -> None:
    transfers, guard = window.organiser.transfers, CloseGuard(window)

    def list_formats() -> None:
        export.clear()
        if window.chat.chat_id:
            window.organiser.fill_export_menu(export, window.chat.chat_id)

    _add(menu, "New chat", window.new_chat, Standard.New)
    _add(menu, "New temporary chat", window.new_temporary_chat, "Ctrl+Shift+N")
    _add(menu, "New project…", window.organiser.ask_for_project)
    menu.addSeparator()
    attach = _add(menu, "Attach files…", window.chat.attach.ask_for_files, "Ctrl+U")
    applying.add(attach, "not binned")
    _add(menu, "Open a model file…", partial(ask_for_file, window, window.manager), Standard.Open)
    menu.addSeparator()
    _add(menu, "Import chats…", transfers.ask_to_import)
    _add(menu, "Import a folder of chats…", partial(transfers.ask_to_import, True))
    export = menu.addMenu("Export this chat as")
    export.aboutToShow.connect(list_formats)
    applying.add(export.menuAction(), "saved")
    _add(menu, "Export all chats…", partial(transfers.ask_to_export, None, "json"))
    menu.addSeparator()
    _add(menu, "Settings", window.show_settings, "Ctrl+,").setMenuRole(
        QAction.MenuRole.PreferencesRole
    )
    lock = _add(menu, "Lock now", transfers.lock.lock_now, "Ctrl+Shift+L")
    lock.setEnabled(bool(transfers.lock.key))
    _add(menu, "Close window", guard.ask_and_close, Standard.Close)
    _add(menu, "Quit", guard.ask_and_close, "Ctrl+Q").setMenuRole(QAction.MenuRole.QuitRole)


def _view_menu(window: MainWindow, menu: QMenu, applying: _Applying) -> None:
    _add(menu, "Command palette…", partial(_open_palette, window), "Ctrl+Shift+P", "Ctrl+P")
    menu.addSeparator()
    _add(menu, "Next chat", partial(window.sidebar.step, 1), *_NEXT_CHAT)
    _add(menu, "Previous chat", partial(window.sidebar.step, -1), *_PREVIOUS_CHAT)
    latest = _add(menu, "Jump to latest", window.chat.transcript.follow_end, "Ctrl+J")
    applying.add(latest, "messages")
    _add(menu, "Go to the next part", window.focus_next_part, "F6")
    menu.addSeparator()
    _add(menu, "Show or hide chats", window.header.chats_toggle.click, "Ctrl+B")
    _add(menu, "Show or hide sampling", window.header.sampling_toggle.click, "Ctrl+Shift+B")
    _add(menu, "Models", window.show_models, "Ctrl+Shift+M")
    _add(menu, "Tools", window.show_tools)
    _add(menu, "Local API", window.show_api)
    _add(menu, "Computers", window.show_computers)
    menu.addSeparator()
    _add(menu, "Larger text", partial(window.zoom, 1), Standard.ZoomIn, "Ctrl+=")
    _add(menu, "Smaller text", partial(window.zoom, -1), Standard.ZoomOut)
    _add(menu, "Usual text size", partial(window.zoom, 0), "Ctrl+0")
    _add(menu, "Full screen", window.toggle_full_screen, Standard.FullScreen, "F11")


def _chat_menu(window: MainWindow, menu: QMenu, applying: _Applying) -> None:
    page, organiser, messages = window.chat, window.organiser, window.chat.message_actions

    def add(text: str, call: Callable[[], object], needs: _Need, *keys: str) -> None:
        applying.add(_add(menu, text, call, *keys), needs)

    def on_open_chat(call: Callable[[str], None]) -> Callable[[], None]:
        return lambda: call(page.chat_id) if page.chat_id else None

    def edit_system_prompt() -> None:
        window.show_chat()
        window.sampling.edit_system_prompt()

    last = page.act_on_last
    _add(menu, "Choose a model", window.choose_model, "Ctrl+L")
    add("System prompt…", edit_system_prompt, "not binned", "Ctrl+Shift+I")
    menu.addSeparator()
    _add(menu, "Stop", page.stop, "Ctrl+.")
    add("Regenerate", partial(last, "regenerate"), "writable", "Ctrl+R")
    add("Continue the reply", partial(last, "continue"), "writable", "Ctrl+Shift+R")
    add("Edit my last message", partial(last, "edit", "user"), "writable", "Ctrl+Shift+E")
    add("Delete the last message", messages.delete_last, "writable")
    add("Previous version of the reply", partial(last, "previous"), "messages", "Ctrl+[")
    add("Next version of the reply", partial(last, "next"), "messages", "Ctrl+]")
    add("Show the reply's tokens", partial(last, "tokens"), "messages", "Ctrl+Shift+T")
    menu.addSeparator()
    speech = window.speech
    for text, call, key in (
        ("Dictate", speech.dictate, "Ctrl+D"),
        ("Conversation", speech.converse, "Ctrl+Shift+D"),
    ):
        applying.add(action := _add(menu, text, call, key), "not binned")
        action.setAutoRepeat(False)  # the key may be held
    add("Read aloud", speech.read_last, "messages", "Ctrl+Shift+A")
    menu.addSeparator()
    add("Fork into a new chat", messages.fork_last, "saved")
    add("Duplicate", on_open_chat(organiser.duplicate), "saved")
    add("Pin or unpin", on_open_chat(organiser.toggle_pin), "saved")
    add("Rename…", on_open_chat(organiser.ask_to_rename), "saved")
    add("Move to a project…", on_open_chat(organiser.ask_to_move), "saved")
    add("Move to the bin", on_open_chat(organiser.delete), "saved")
    # These apply so seldom that they show only then.
    add("Restore from the bin", on_open_chat(organiser.restore), "binned")
    add("Save this temporary chat", window.special.save, "keepable")
    add("Discard this temporary chat", window.special.discard, "temporary")
