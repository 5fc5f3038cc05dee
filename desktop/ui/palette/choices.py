"""What the palette offers, and in what order."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from backends.common.units import size_text
from desktop.models.catalogue import friendly_title
from desktop.store import listing
from desktop.store.fuzzy import Names
from desktop.store.listing import ListedChat
from desktop.ui.commands import commands
from desktop.ui.window import MainWindow

MOST_SHOWN = 30
_RECENT_CHATS, _TITLES_AT_ONCE = 4, 1000
OPENS_PALETTE = "Command palette…"


class Choice(NamedTuple):
    title: str
    note: str  # a command's shortcut, or what kind of thing it is
    icon: str
    take: Callable[[], object]


class Choices:
    """As they stood when the palette opened."""

    def __init__(self, window: MainWindow) -> None:
        self._window = window
        self._titles: tuple[list[ListedChat], Names] | None = None
        self._commands = [
            Choice(each.title, "".join(each.keys[:1]), "right", each.action.trigger)
            for each in commands(window.menuBar())
            if each.action.isEnabled() and each.title != OPENS_PALETTE
        ]

    def read_titles(self) -> Iterator[bool]:
        """A step at a time, between keys. A thread would slow every key, by holding the GIL."""
        chats, names = listing.titled(self._window.chats, "", -1), Names()
        for start in range(0, len(chats), _TITLES_AT_ONCE):
            yield True
            names.extend(chat.title for chat in chats[start : start + _TITLES_AT_ONCE])
        self._titles = chats, names

    @cached_property
    def _all_but_chats(self) -> tuple[list[Choice], Names]:
        others = [*self._projects(), *self._models()]
        names = Names(each.title.removesuffix("…") for each in self._commands)
        # So that "model" lists the models, and "project" the projects.
        names.extend(f"{each.title} {each.note}" for each in others)
        return [*self._commands, *others], names

    def matching(self, query: str) -> list[Choice]:
        if not query.strip():
            latest = listing.titled(self._window.chats, "", _RECENT_CHATS + 1)
            others = [each for each in latest if each.id != self._window.chat.chat_id]
            return [*map(self._chat, others[:_RECENT_CHATS]), *self._commands]
        choices, names = self._all_but_chats
        ranked = [(match, choices[at]) for match, at in names.best(query, MOST_SHOWN)]
        chats, titles = self._titles or self._with_the_very_words(query)
        ranked += [(match, self._chat(chats[at])) for match, at in titles.best(query, MOST_SHOWN)]
        return [choice for _, choice in sorted(ranked, key=lambda each: each[0])[:MOST_SHOWN]]

    def _with_the_very_words(self, query: str) -> tuple[list[ListedChat], Names]:
        """What the store can find, until every title has been read."""
        chats = listing.titled(self._window.chats, query, MOST_SHOWN)
        return chats, Names(chat.title for chat in chats)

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
