"""The menu bar, which is also where every shortcut is declared."""

import sys
from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu

from backends.spawn import is_frozen
from desktop.common import edition
from desktop.ui import help_actions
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


def build_menus(window: MainWindow) -> None:
    bar = window.menuBar()
    _file_menu(window, bar.addMenu("&File"))
    edit = bar.addMenu("&Edit")
    for text, (method, key) in _EDITS.items():
        _add(edit, text, partial(_edit_focused, method), key)
    edit.addSeparator()
    _add(edit, "Find in this chat", window.find_in_chat, Standard.Find)
    _add(edit, "Find next", partial(window.chat.find_bar.step, 1), Standard.FindNext)
    _add(edit, "Find previous", partial(window.chat.find_bar.step, -1), Standard.FindPrevious)
    _add(edit, "Search all chats", window.focus_search, "Ctrl+K")
    _view_menu(window, bar.addMenu("&View"))
    _chat_menu(window, bar.addMenu("&Chat"))
    _help_menu(window, bar.addMenu("&Help"))


def _help_menu(window: MainWindow, menu: QMenu) -> None:
    worker, notices = window.worker, window.notices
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


def _file_menu(window: MainWindow, menu: QMenu) -> None:
    transfers = window.organiser.transfers
    _add(menu, "New chat", window.new_chat, Standard.New)
    _add(menu, "Attach files…", window.chat.attach.ask_for_files, "Ctrl+U")
    _add(menu, "Open a model file…", partial(ask_for_file, window, window.manager), Standard.Open)
    menu.addSeparator()
    _add(menu, "Import chats…", transfers.ask_to_import)
    _add(menu, "Import a folder of chats…", partial(transfers.ask_to_import, True))
    _about_open_chat(window, menu.addMenu("Export this chat as"), window.organiser.fill_export_menu)
    _add(menu, "Export all chats…", partial(transfers.ask_to_export, None, "json"))
    menu.addSeparator()
    _add(menu, "Settings", window.show_settings, "Ctrl+,").setMenuRole(
        QAction.MenuRole.PreferencesRole
    )
    lock = _add(menu, "Lock now", transfers.lock.lock_now, "Ctrl+Shift+L")
    lock.setEnabled(bool(transfers.lock.key))
    _add(menu, "Close window", window.close, Standard.Close)
    _add(menu, "Quit", window.close, "Ctrl+Q").setMenuRole(QAction.MenuRole.QuitRole)


def _view_menu(window: MainWindow, menu: QMenu) -> None:
    _add(menu, "Show or hide chats", window.header.chats_toggle.click, "Ctrl+B")
    _add(menu, "Show or hide sampling", window.header.sampling_toggle.click, "Ctrl+Shift+B")
    _add(menu, "Models", window.show_models, "Ctrl+Shift+M")
    _add(menu, "Tools", window.show_tools)
    _add(menu, "Local API", window.show_api)
    _add(menu, "Computers", window.show_computers)
    _add(menu, "Go to the next part", window.focus_next_part, "F6")
    menu.addSeparator()
    _add(menu, "Larger text", partial(window.zoom, 1), Standard.ZoomIn, "Ctrl+=")
    _add(menu, "Smaller text", partial(window.zoom, -1), Standard.ZoomOut)
    _add(menu, "Usual text size", partial(window.zoom, 0), "Ctrl+0")
    _add(menu, "Full screen", window.toggle_full_screen, Standard.FullScreen, "F11")


def _chat_menu(window: MainWindow, menu: QMenu) -> None:
    page, organiser = window.chat, window.organiser

    def on_open_chat(call: Callable[[str], None]) -> Callable[[], None]:
        return lambda: call(page.chat_id) if page.chat_id else None

    _add(menu, "Choose a model", window.choose_model, "Ctrl+L")
    _add(menu, "Stop", page.stop, "Ctrl+.")
    _add(menu, "Regenerate", partial(page.act_on_last, "regenerate"), "Ctrl+R")
    _add(menu, "Continue the reply", partial(page.act_on_last, "continue"), "Ctrl+Shift+R")
    _add(menu, "Edit my last message", partial(page.act_on_last, "edit", "user"), "Ctrl+Shift+E")
    _add(menu, "Previous version of the reply", partial(page.act_on_last, "previous"), "Ctrl+[")
    _add(menu, "Next version of the reply", partial(page.act_on_last, "next"), "Ctrl+]")
    _add(menu, "Show the reply's tokens", partial(page.act_on_last, "tokens"), "Ctrl+Shift+T")
    menu.addSeparator()
    _add(menu, "Pin or unpin", on_open_chat(organiser.toggle_pin))
    _add(menu, "Rename…", on_open_chat(organiser.ask_to_rename))
    _about_open_chat(window, menu.addMenu("Move to"), organiser.fill_folder_menu)
    _add(menu, "Move to the bin", on_open_chat(organiser.delete))


def _about_open_chat(window: MainWindow, menu: QMenu, fill: Callable[[QMenu, str], None]) -> None:
    def refill() -> None:
        menu.clear()
        if window.chat.chat_id:
            fill(menu, window.chat.chat_id)
        else:
            add_action(menu, "No chat is open", lambda: None).setEnabled(False)

    menu.aboutToShow.connect(refill)
