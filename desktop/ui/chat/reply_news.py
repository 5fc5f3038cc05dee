"""Says that a reply has ended, or waits for leave to use a tool, wherever the person is looking."""

from functools import partial

from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.store.records import Chat
from desktop.ui.chat.page import ChatPage
from desktop.ui.notices import announce
from desktop.ui.widgets import Button


def tell_of_replies(page: ChatPage, replies: GenerationController) -> None:
    def chat_of(reply: LiveReply) -> Chat | None:
        return replies.service_of(reply).chats.get(reply.chat_id)

    def asked(reply: LiveReply) -> None:
        page.notices.withdraw(topic := f"asking {reply.id}")
        if not reply.asking or not (chat := chat_of(reply)):
            return
        text = f"The model asks to use {reply.asking.call.name}"
        if chat.id == page.chat_id and page.isVisible():
            announce(page, f"{text}.")
        else:
            show = Button("Show", partial(page.open, chat.id, reply.id), name="Show the call")
            page.notices.post(topic, f"{text} in {chat.title}.", [show])

    def ended(reply: LiveReply) -> None:
        page.notices.withdraw(f"asking {reply.id}")
        if reply.chat_id == page.chat_id:
            how = "Stopped." if reply.stopped else "The reply has finished."
            announce(page, str(reply.failure or how))
        elif chat := chat_of(reply):
            announce(page, f"The reply in {chat.title} has finished.")

    replies.asked.connect(asked)
    replies.ended.connect(ended)
