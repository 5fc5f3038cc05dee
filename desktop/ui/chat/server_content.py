"""Brings a server's resources and prompts into the composer: from the attach menu, or by "/"."""

from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QMenu

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.messages import AttachmentPart
from desktop.documents.library import Documents
from desktop.tools.mcp.offers import Fetched, File, Offer
from desktop.tools.mcp.provider import McpProvider
from desktop.ui.chat.page import ChatPage
from desktop.ui.chat.slash_list import SlashList
from desktop.ui.widgets import add_action
from desktop.ui.worker import Worker


class ServerContent(QObject):
    manage_requested = Signal()

    def __init__(self, chat: ChatPage, mcp: McpProvider, worker: Worker) -> None:
        super().__init__(chat)
        self._edit, self._tray, self._opened = chat.composer.edit, chat.tray, chat.opened
        self._mcp, self._worker = mcp, worker
        chat.composer.rows.insertWidget(0, SlashList(self._edit, mcp.prompts, self._pick))
        chat.attach.menu_filling.connect(self._fill_menu)

    def _fill_menu(self, menu: QMenu) -> None:
        if names := list(self._mcp.prompts()):
            servers = menu.addMenu("A server's resource or prompt")
            for name in names:
                add_action(servers, f"{name}…", partial(self._pick, name))

    def _pick(self, name: str, only: Offer | None = None, typed: QTextCursor | None = None) -> None:
        from desktop.ui.tools.offer_dialog import OfferDialog

        dialog = OfferDialog(self._edit, self._mcp, self._worker, name, only)
        dialog.fetched.connect(partial(self._insert, typed))
        dialog.manage_requested.connect(self.manage_requested)
        self._opened.connect(dialog.reject)  # or it would land in another chat
        dialog.open()

    def _insert(self, typed: QTextCursor | None, fetched: Fetched) -> None:
        """In place of the "/name" that was `typed`, or else after the draft. Undo takes it out."""
        cursor = typed or QTextCursor(self._edit.document())
        if typed:
            cursor.insertText(fetched.text)
        elif fetched.text:
            draft = self._edit.source
            cursor.movePosition(QTextCursor.MoveOperation.End)
            breaks = 2 - (len(draft) - len(draft.rstrip("\n"))) if draft else 0
            cursor.insertText("\n" * breaks + fetched.text)
        if fetched.text:
            self._edit.setTextCursor(cursor)
        for file in fetched.files:
            self._tray.add(file.name, partial(_read, self._tray.documents, file))
        self._edit.setFocus()


def _read(documents: Documents, file: File, _: Listener, cancel: CancelToken) -> AttachmentPart:
    return documents.attach_bytes(file.name, file.data, cancel, file.encoding)
