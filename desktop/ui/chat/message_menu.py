"""What can be done with a message, with a selection, and with what is under the pointer."""

from functools import partial

from PySide6.QtWidgets import QMenu

from desktop.chat.service import can_continue
from desktop.ui.chat.footer import Act
from desktop.ui.chat.message_rows import MessageRows
from desktop.ui.chat.transcript import Transcript
from desktop.ui.text.documents import text_of
from desktop.ui.widgets import add_action


def add_for_message(menu: QMenu, transcript: Transcript, message: MessageRows) -> None:
    """The footer's More button has these alone."""
    foot, is_settled = message.foot, not (message.live or message.foot.runs_elsewhere)
    text = message.text

    def add(label: str, act: Act, enabled: bool = True) -> None:
        add_action(menu, label, partial(transcript.act, foot.saved.id, act)).setEnabled(enabled)

    if message.is_reply:
        add_action(menu, "Copy as Markdown", partial(transcript.put_on_clipboard, text))
        add_action(menu, "Copy as plain text", lambda: transcript.put_on_clipboard(_plain(text)))
    else:
        add_action(menu, "Copy message", partial(transcript.put_on_clipboard, text))
    if not foot.acts:
        return
    if not transcript.has_selection and text.strip():
        add_action(menu, "Quote", partial(transcript.quoted.emit, text))
    menu.addSeparator()
    add("Edit", "edit", is_settled)
    if message.is_reply:
        add("Regenerate", "regenerate")
        if is_settled and can_continue(foot.saved):
            add("Continue", "continue")
    if transcript.can_fork:
        add("Fork into a new chat", "fork", is_settled)
    menu.addSeparator()
    add("Delete reply" if message.is_reply else "Delete message", "delete", is_settled)


def _plain(markdown: str) -> str:
    from desktop.ui.text.markdown_rows import MarkdownRows

    content = MarkdownRows("")
    content.show(markdown, complete=True)
    return "".join(row.lead + text_of(row.document()) for row in content.rows).lstrip("\n")
