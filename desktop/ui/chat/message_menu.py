"""What can be done with a message, with a selection, and with what is under the pointer."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from desktop.chat.service import can_continue
from desktop.ui.chat.footer import Act
from desktop.ui.chat.message_rows import MessageRows
from desktop.ui.text.documents import text_of
from desktop.ui.text.text_list import TextList
from desktop.ui.widgets import add_action


def add_for_message(
    menu: QMenu,
    message: MessageRows,
    on_act: Callable[[str, Act], None],
    quote: Callable[[str], None] | None,
    can_fork: bool,
) -> None:
    """The footer's More button has these alone."""
    foot, is_settled = message.foot, not (message.live or message.foot.runs_elsewhere)
    text, copy = message.text, TextList.put_on_clipboard

    def add(label: str, act: Act, enabled: bool = True) -> None:
        add_action(menu, label, partial(on_act, foot.saved.id, act)).setEnabled(enabled)

    if message.is_reply:
        add_action(menu, "Copy as Markdown", partial(copy, text))
        add_action(menu, "Copy as plain text", lambda: copy(_plain(text)))
        add("Read aloud", "speak")
    else:
        add_action(menu, "Copy message", partial(copy, text))
    if not foot.acts:
        return
    if quote and text.strip():
        add_action(menu, "Quote", partial(quote, text))
    menu.addSeparator()
    add("Edit", "edit", is_settled)
    if message.is_reply:
        add("Regenerate", "regenerate")
        if is_settled and can_continue(foot.saved):
            add("Continue", "continue")
    if can_fork:
        add("Fork into a new chat", "fork", is_settled)
    menu.addSeparator()
    add("Delete reply" if message.is_reply else "Delete message", "delete", is_settled)


def _plain(markdown: str) -> str:
    from desktop.ui.text.markdown_rows import MarkdownRows

    content = MarkdownRows("")
    content.show(markdown, complete=True)
    return "".join(row.lead + text_of(row.document()) for row in content.rows).lstrip("\n")
