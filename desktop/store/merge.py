"""Adds chats from elsewhere. Nothing that is here is lost, and doing it twice adds nothing.

A message that was saved before it was whole is completed. One that differs becomes a branch.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from backends.protocol.messages import Message
from desktop.store.chats import Chats, chat_insertion, indexing, insertion, trace_insertion
from desktop.store.database import Statement
from desktop.store.migrations import NAME_MODELS
from desktop.store.records import SavedMessage, WholeChat
from desktop.store.rows import encoded
from desktop.store.summaries import summary_insertion

# An import leaves these paragraphs in place of files that it does not have.
IMAGE_NOTE = "[Image]"
_NOTE = re.compile(r"\[Image\]|\[Attached: .*\]")
_SAME_MOMENT_S = 1e-5  # an export rounds times to a microsecond


def file_note(name: str) -> str:
    return f"[Attached: {name}]"


def derived_id(*sources: object) -> str:
    return hashlib.sha256(ascii(sources).encode()).hexdigest()[:16]


def merge(chats: Chats, whole: WholeChat) -> tuple[bool, int]:
    """Whether the chat is new or back from the bin, and how many messages were added or changed."""
    database, ids = chats.database, encoded([saved.id for saved in whole.messages])
    owners = database.read(
        "SELECT DISTINCT chat_id FROM messages WHERE id IN (SELECT value FROM json_each(?))", ids
    )
    is_odd = any(not saved.id.isalnum() for saved in whole.messages)
    if is_odd or any(owner != whole.chat.id for (owner,) in owners):
        whole = _with_ids_of_its_own(whole)
    chat, is_new = whole.chat, chats.get(whole.chat.id) is None
    places = _Places(chats, whole)
    statements: list[Statement] = [
        chat_insertion(chat),
        ("UPDATE chats SET deleted_at = NULL WHERE id = ?", (chat.id,)),
        (
            "UPDATE chats SET leaf_id = ?1, updated_at = ?2 WHERE id = ?3 AND updated_at < ?2",
            (chat.leaf_id and places.id_of(chat.leaf_id), chat.updated_at, chat.id),
        ),
    ]
    changed, incoming = [], {saved.id for saved in whole.messages}
    for saved in whole.messages:
        own_id = places.id_of(saved.id)
        if (stored := places.here.get(own_id)) is None:
            parent_id = saved.parent_id and places.id_of(saved.parent_id)
            statements.append(insertion(chat.id, replace(saved, id=own_id, parent_id=parent_id)))
        elif _improves(saved, stored):
            values = (
                encoded(saved.message.parts),
                encoded(saved.details),
                saved.created_at,
                own_id,
            )
            statements += [
                ("UPDATE messages SET parts = ?, details = ?, created_at = ? WHERE id = ?", values),
                ("DELETE FROM traces WHERE id = ?", (own_id,)),  # it must always match the text
            ]
        else:
            continue
        changed.append(own_id)
        if saved.id in whole.traces:
            statements.append(trace_insertion(own_id, whole.traces[saved.id]))
    summaries = [
        summary_insertion(replace(each, id=places.id_of(each.id)))
        for each in whole.summaries
        if each.id in incoming
    ]
    if is_new or changed:
        named = f"{NAME_MODELS} AND id = ?", (chat.id,)  # older exports have none
        database.write(*statements, named, indexing(*changed), *summaries)
    elif summaries:
        database.write(*summaries)
    return is_new, len(changed)


class _Places:
    """The id that each incoming message has here: a stored message's, or one that is free."""

    def __init__(self, chats: Chats, whole: WholeChat) -> None:
        self._chat_id, self._parents = whole.chat.id, chats.tree(whole.chat.id).parents
        self.here = {saved.id: saved for saved in chats.messages(list(self._parents))}
        self._incoming = {saved.id for saved in whole.messages}
        self._ids: dict[str, str] = {}
        self._taken: set[str] = set()
        self._children = _by_parent(list(self.here.values()))
        for parent, siblings in _by_parent(whole.messages).items():
            self._place(siblings, parent)

    def id_of(self, incoming: str) -> str:
        return self._ids.get(incoming, incoming)

    def _place(self, siblings: list[SavedMessage], given_parent: str | None) -> None:
        parent = given_parent and self.id_of(given_parent)
        # Under a branch, ids are new too: the old ones belong under the original.
        keeps_ids = parent == given_parent
        for saved in siblings:
            stored = self.here.get(saved.id)
            if stored and self._is_under(stored, parent, keeps_ids) and _agree(saved, stored):
                self._take(saved, stored.id)
        # A branch has an id of its own, and other apps' ids change as a reply grows.
        for fits in (_is_copy, _is_version):
            for saved in siblings:
                free = (each for each in self._children[parent] if each.id not in self._taken)
                self._take(saved, next((each.id for each in free if fits(saved, each)), None))
        for saved in siblings:
            if saved.id not in self._ids:
                is_free = keeps_ids and saved.id not in self.here
                self._take(saved, saved.id if is_free else self._new_id(saved, parent))

    def _is_under(self, stored: SavedMessage, parent: str | None, keeps_ids: bool) -> bool:
        # A copy that has lost a message hangs its children on another.
        is_lost = stored.parent_id is not None and stored.parent_id not in self._incoming
        return parent in (stored.parent_id, self._parents[stored.id]) or (keeps_ids and is_lost)

    def _take(self, saved: SavedMessage, own_id: str | None) -> None:
        if own_id is not None and own_id not in self._taken and saved.id not in self._ids:
            self._ids[saved.id] = own_id
            self._taken.add(own_id)

    def _new_id(self, saved: SavedMessage, parent: str | None) -> str:
        ids = (derived_id(self._chat_id, parent, saved.id, number) for number in count())
        return next(each for each in ids if each not in self.here and each not in self._incoming)


def _by_parent(messages: list[SavedMessage]) -> defaultdict[str | None, list[SavedMessage]]:
    children = defaultdict[str | None, list[SavedMessage]](list)
    for saved in messages:
        children[saved.parent_id].append(saved)
    return children


def _agree(one: SavedMessage, other: SavedMessage) -> bool:
    if one.damaged or other.damaged:
        return True
    return _holds(one.message, other.message) or _holds(other.message, one.message)


def _is_copy(one: SavedMessage, other: SavedMessage) -> bool:
    return _began_together(one, other) and one.message == other.message


def _is_version(one: SavedMessage, other: SavedMessage) -> bool:
    """Whether two siblings are one message at two times. Only a reply's text grows."""
    if one.damaged or other.damaged or not _agree(one, other):
        return False
    if one.message.role == "assistant":
        return _began_together(one, other) or _is_thought(one, other) or _is_thought(other, one)
    same_words = _without_notes(one.message.text)[0] == _without_notes(other.message.text)[0]
    return same_words and _began_together(one, other)


def _began_together(one: SavedMessage, other: SavedMessage) -> bool:
    return abs(one.created_at - other.created_at) < _SAME_MOMENT_S


def _is_thought(start: SavedMessage, reply: SavedMessage) -> bool:
    """ChatGPT gives a reply's thoughts an id and a time of their own."""
    is_imported = all(each.details and not each.details.engine for each in (start, reply))
    return is_imported and bool(start.message.reasoning) and not start.message.text


def _improves(saved: SavedMessage, stored: SavedMessage) -> bool:
    if saved.damaged or stored.damaged:
        return not saved.damaged
    if not _holds(saved.message, stored.message):
        return False
    return not _holds(stored.message, saved.message) or _progress(saved) > _progress(stored)


def _progress(saved: SavedMessage) -> int:
    """Not begun, running, cut off, or finished."""
    if not (details := saved.details):
        return 0
    if details.finish_reason == "stop":
        return 3
    return 2 if details.finish_reason or details.failure else 1


def _holds(later: Message, earlier: Message) -> bool:
    """Whether it has all that the earlier one has, and at most goes on from there."""
    if later == earlier:
        return True
    gained = _files(later) - _files(earlier)
    return (
        later.role == earlier.role
        and _files(earlier) <= _files(later)
        and earlier.results.items() <= later.results.items()
        and _calls(earlier) == _calls(later)[: len(earlier.calls)]
        and later.reasoning.startswith(earlier.reasoning)
        and _holds_text(later, earlier.text, gained.total())
    )


def _holds_text(later: Message, text: str, gained_files: int) -> bool:
    if later.text.startswith(text):
        return True
    if (start := text.strip()).startswith("<think>") and later.reasoning:  # saved in mid-thought
        return later.reasoning.startswith(start.removeprefix("<think>").lstrip())
    (words, notes), (later_words, later_notes) = _without_notes(text), _without_notes(later.text)
    return later_words.startswith(words) and (notes - later_notes).total() <= gained_files


def _without_notes(text: str) -> tuple[str, Counter[str]]:
    paragraphs = text.split("\n\n")
    notes = Counter(filter(_NOTE.fullmatch, paragraphs))
    return "\n\n".join(each for each in paragraphs if each not in notes), notes


def _files(message: Message) -> Counter[str]:
    # What is read from a file can change with the reader, and the original cannot.
    return Counter(part.original or part.contents for part in message.attachments)


def _calls(message: Message) -> Sequence[object]:
    return [replace(call, server="") for call in message.calls]  # which is filled in later


def _with_ids_of_its_own(whole: WholeChat) -> WholeChat:
    """For a file that was edited by hand, such as a copy of a chat under another id."""

    def own(old: str | None) -> str | None:
        return old and derived_id(whole.chat.id, old)

    edits = {derived_id(whole.chat.id, old): text for old, text in whole.chat.edits.items()}
    return WholeChat(
        replace(whole.chat, leaf_id=own(whole.chat.leaf_id), edits=edits),
        [
            replace(saved, id=own(saved.id), parent_id=own(saved.parent_id))
            for saved in whole.messages
        ],
        {derived_id(whole.chat.id, old): trace for old, trace in whole.traces.items()},
        summaries=[replace(each, id=own(each.id)) for each in whole.summaries],
    )
