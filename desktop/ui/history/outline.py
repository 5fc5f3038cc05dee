"""Which rows the sidebar has, and in what order. However long the history, they are few."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal, NamedTuple

from desktop.chat.activity import Mark
from desktop.chat.settings import CLOSED_FOLDERS
from desktop.store import listing
from desktop.store.chats import Chats
from desktop.store.listing import ListedChat
from desktop.store.search import Found
from desktop.store.settings import Setting, Settings

UNFOLDED_PROJECTS = Setting[list[str]]("chat.unfolded_projects", list[str], [])
Kind = Literal["heading", "project", "chat", "temporary", "binned", "more", "all_projects"]
Key = tuple[str, str]

_PAGE, _PAGE_IN_PROJECT = 60, 5
_FEW_PROJECTS = 3  # so many start unfolded, and still leave the recent chats in view
_RECENT_PROJECTS, _VISITED_PROJECTS = 4, 3
_PERIODS = ((0, "Today"), (1, "Yesterday"), (7, "Previous 7 days"), (30, "Previous 30 days"))
_URGENCY: tuple[Mark, ...] = ("", "unseen", "writing", "asking")


class Place(NamedTuple):
    """Where a chat is listed. A pinned one keeps its project."""

    project: str = ""
    pinned: bool = False


class ChatListEntry(NamedTuple):
    kind: Kind
    text: str
    chat_id: str = ""
    place: Place | None = None  # where a chat that is dropped on it goes
    is_unfolded: bool = False
    mark: Mark = ""
    found: Found | None = None

    @property
    def project(self) -> str:
        """The one that it is, or is listed under."""
        return self.place.project if self.place else ""

    @property
    def key(self) -> Key:
        """Stays the same when its title, place or mark changes."""
        return ("chat", self.chat_id) if self.chat_id else (self.kind, self.project or self.text)


def _period(chat: ListedChat, today: date) -> str:
    age = (today - date.fromtimestamp(max(chat.updated_at, 86400))).days
    return next((name for days, name in _PERIODS if age <= days), "Older")


class Outline:
    def __init__(self, chats: Chats, stored: Settings) -> None:
        self._chats, self._stored = chats, stored
        self.open_chat: str | None = None
        self.temporary: str | None = None
        self.is_short = False  # the window
        self.has_more = False  # below the last row
        self._most: dict[str, int] = {"": _PAGE}
        self._visited: list[str] = []
        self._revealed: set[str] = set()  # unfolded to show the open chat, until the window closes
        self._open_place: Key | None = None

    def entries(self, marks: Mapping[str, Mark]) -> list[ChatListEntry]:
        chats, today = self._chats, date.today()
        entries = []
        if temporary := self.temporary:
            mark = marks.get(temporary, "")
            entries.append(ChatListEntry("temporary", "Temporary chat", temporary, mark=mark))
        if pinned := listing.pinned(chats):
            entries.append(ChatListEntry("heading", "Pinned", place=Place(pinned=True)))
            entries += [_entry(chat, Place(pinned=True), marks) for chat in pinned]
        entries += self._projects(marks)
        period, nowhere = None, Place()
        for chat in self._page(listing.unpinned(chats, "", self._most[""] + 1)):
            if period != (period := _period(chat, today)):
                entries.append(ChatListEntry("heading", period, place=nowhere))
            entries.append(_entry(chat, nowhere, marks))
        return entries

    def binned(self) -> list[ChatListEntry]:
        chats = self._page(listing.binned(self._chats, self._most[""] + 1))
        return [ChatListEntry("binned", chat.title, chat.id) for chat in chats]

    def found(
        self, projects: Sequence[str], chats: Sequence[Found], marks: Mapping[str, Mark]
    ) -> list[ChatListEntry]:
        self.has_more = False
        return [ChatListEntry("project", name) for name in projects[:_RECENT_PROJECTS]] + [
            ChatListEntry(
                "chat", each.chat.title, each.chat.id, mark=marks.get(each.chat.id, ""), found=each
            )
            for each in chats
        ]

    def further(self, in_bin: bool) -> list[ChatListEntry]:
        """The chats that scrolling would bring."""
        chats = listing.binned(self._chats) if in_bin else listing.unpinned(self._chats, "")
        return [ChatListEntry("chat", c.title, c.id) for c in chats[self._most[""] :]]

    def list_more(self, project: str = "") -> None:
        self._most[project] = self._most.get(project, _PAGE_IN_PROJECT) + _PAGE

    def open(self, chat_id: str | None) -> None:
        self.open_chat = chat_id
        self._reveal(listing.among(self._chats, [chat_id] if chat_id else []))

    def visit(self, project: str) -> None:
        """It is listed for a while, however long ago it was used."""
        others = [name for name in self._visited if name != project]
        self._visited = [project, *others][:_VISITED_PROJECTS]

    def fold(self, project: str, is_folded: bool) -> None:
        self.forget(project)
        setting = CLOSED_FOLDERS if is_folded else UNFOLDED_PROJECTS
        self._stored.update(setting, lambda names: sorted({*names, project}))

    def forget(self, project: str) -> None:
        self._revealed.discard(project)
        self._most.pop(project, None)
        for setting in (CLOSED_FOLDERS, UNFOLDED_PROJECTS):
            self._stored.update(setting, lambda names: [each for each in names if each != project])

    def rename(self, old: str, new: str) -> None:
        self.visit(new)
        for setting in (CLOSED_FOLDERS, UNFOLDED_PROJECTS):
            self._stored.update(setting, lambda names: [new if n == old else n for n in names])
        if old in self._revealed:
            self._revealed.add(new)

    def _page(self, chats: list[ListedChat]) -> list[ListedChat]:
        self.has_more = len(chats) > self._most[""]
        return chats[: self._most[""]]

    def _projects(self, marks: Mapping[str, Mark]) -> list[ChatListEntry]:
        if not (names := listing.projects(self._chats)):
            return []
        notable = listing.among(self._chats, {*marks, *filter(None, [self.open_chat])})
        notable = [chat for chat in notable if chat.project and not chat.pinned]
        self._reveal([chat for chat in notable if chat.id == self.open_chat])
        most = _RECENT_PROJECTS // (1 + self.is_short)
        shown = {*names[:most], *self._visited, *(chat.project for chat in notable)}
        shown = shown & {*names} if len(names) > most + 1 else {*names}
        unfolded = names if len(names) <= _FEW_PROJECTS else self._stored.get(UNFOLDED_PROJECTS)
        unfolded_now = {*unfolded} - {*self._stored.get(CLOSED_FOLDERS)} | self._revealed
        entries = [ChatListEntry("heading", "Projects")]
        for name in sorted(shown, key=lambda name: (name.casefold(), name)):
            own = [chat for chat in notable if chat.project == name]
            if name in unfolded_now:
                entries += self._unfolded(name, own, marks)
            else:
                mark = _URGENCY[max((_URGENCY.index(marks.get(c.id, "")) for c in own), default=0)]
                entries.append(ChatListEntry("project", name, place=Place(name), mark=mark))
        if len(shown) < len(names):
            entries.append(ChatListEntry("all_projects", f"All {len(names):,} projects…"))
        return entries

    def _reveal(self, opened: list[ListedChat]) -> None:
        """Only as a chat is opened or moved, so that its project can then be folded."""
        chat = next((each for each in opened if each.project and not each.pinned), None)
        before, self._open_place = self._open_place, (chat.id, chat.project) if chat else None
        if chat and before != self._open_place:
            self.visit(chat.project)
            self._revealed.add(chat.project)

    def _unfolded(
        self, name: str, notable: list[ListedChat], marks: Mapping[str, Mark]
    ) -> list[ChatListEntry]:
        most, place = self._most.get(name, _PAGE_IN_PROJECT), Place(name)
        latest = listing.unpinned(self._chats, name, most + 1)
        listed = {chat.id: chat for chat in (*latest[:most], *notable)}
        return [
            ChatListEntry("project", name, place=place, is_unfolded=True),
            *(_entry(chat, place, marks) for chat in listed.values()),
            *[ChatListEntry("more", "Show more", place=place)] * (len(latest) > most),
        ]


def _entry(chat: ListedChat, place: Place, marks: Mapping[str, Mark]) -> ChatListEntry:
    return ChatListEntry("chat", chat.title, chat.id, place, mark=marks.get(chat.id, ""))
