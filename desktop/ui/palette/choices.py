"""What the palette offers, and in what order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from backends.common.units import size_text
from desktop.models.catalogue import friendly_title
from desktop.store import listing
from desktop.store.fuzzy import Names
from desktop.store.listing import ListedChat
from desktop.ui.commands import commands
from desktop.ui.window import MainWindow

MOST_SHOWN = 30
_RECENT_CHATS = 4
OPENS_PALETTE = "Command palette…"


class Choice(NamedTuple):
    title: str
    note: str  # a command's shortcut, or what kind of thing it is
    icon: str
    take: Callable[[], object]


class _Titles:
    def __init__(self, chats: Sequence[ListedChat]) -> None:
        self.chats, self.names = chats, Names(chat.title for chat in chats)


class Choices:
    """As they stood when the palette opened."""

    def __init__(self, window: MainWindow, on_more: Callable[[], object]) -> None:
        self._window = window
        self._titles: _Titles | None = None
        usable = [
            each
            for each in commands(window.menuBar())
            if each.action.isEnabled() and each.title != OPENS_PALETTE
        ]
        self._commands = [
            Choice(each.title, "".join(each.keys[:1]), "right", each.action.trigger)
            for each in usable
        ]
        self._others = [*self._projects(), *self._models()]
        # So that "model" lists the models, and "project" the projects.
        searched = [each.title.removesuffix("…") for each in self._commands]
        self._names = Names([*searched, *(f"{each.title} {each.note}" for each in self._others)])

        def keep(titles: _Titles) -> None:
            self._titles = titles
            on_more()

        window.worker.start(lambda *_: _Titles(listing.titled(window.chats, "", -1)), keep)

    def matching(self, query: str) -> list[Choice]:
        chats = self._window.chats
        if not query.strip():
            latest = listing.titled(chats, "", _RECENT_CHATS + 1)
            others = [each for each in latest if each.id != self._window.chat.chat_id]
            return [*map(self._chat, others[:_RECENT_CHATS]), *self._commands]
        # Until every title has been read, the store finds those that have the very words.
        titles = self._titles or _Titles(listing.titled(chats, query, MOST_SHOWN))
        fixed = [*self._commands, *self._others]
        ranked = [(match, fixed[at]) for match, at in self._names.best(query, MOST_SHOWN)]
        ranked += [
            (match, self._chat(titles.chats[at]))
            for match, at in titles.names.best(query, MOST_SHOWN)
        ]
        return [choice for _, choice in sorted(ranked, key=lambda each: each[0])[:MOST_SHOWN]]

    def _chat(self, chat: ListedChat) -> Choice:
        note = f"Chat in {chat.project}" if chat.project else "Chat"
        return Choice(chat.title, note, "chat", partial(self._open_chat, chat.id))

    def _open_chat(self, chat_id: str) -> None:
        self._window.chat.open(chat_id)
        self._window.show_chat()
        self._window.chat.composer.setFocus()

    def _projects(self) -> list[Choice]:
        return [
            Choice(name, "Project", "project", partial(self._window.show_project, name))
            for name in listing.projects(self._window.chats)
        ]

    def _models(self) -> list[Choice]:
        manager = self._window.manager
        return [
            Choice(
                friendly_title(model.name),
                " · ".join(filter(None, ["Model", model.quantisation, size_text(model.size)])),
                "models",
                partial(manager.chat_with, model.choice),
            )
            for model in manager.usable_models()
        ]
