"""Brings a chat's attachments up to today's readers, when the chat next goes on."""

import contextlib

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message
from desktop.documents.library import Documents
from desktop.store import upkeep
from desktop.store.chats import Chats


def read_attachments_again(
    chats: Chats, documents: Documents, chat_id: str, reply_id: str, cancel: CancelToken
) -> None:
    """Those that lead to a reply. The caller holds the chat's lock."""
    replaced: set[str] = set()
    for saved in chats.with_attachments(chats.tree(chat_id).path_to(reply_id)):
        old = saved.message
        parts = tuple(
            documents.read_again(part, cancel) if isinstance(part, AttachmentPart) else part
            for part in old.parts
        )
        if parts != old.parts:
            with contextlib.suppress(HomespunError):  # on a full disk, the old text will do
                chats.update_attachments(saved.id, Message(old.role, parts))
                replaced |= {part.contents for part in old.attachments}
    if replaced:  # or deleting the chat would leave their old text behind
        upkeep.remove_replaced(chats, replaced)
