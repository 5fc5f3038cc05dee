"""Full-text search over titles and messages."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from backends.protocol.failure import HomespunError
from desktop.store import listing
from desktop.store.chats import Chats
from desktop.store.listing import MOST_TERMS
from desktop.store.records import Chat
from desktop.store.rows import AMONG, encoded
from desktop.store.words import folded, searchable

MOST_CHATS = 100
_QUICK_HITS = (500, 5000)  # looking up the last costs about as much as a pass over a large history
_HITS = "SELECT rowid FROM search WHERE search MATCH ?1"
_BEFORE, _AFTER = 24, 90  # characters of a snippet


@dataclass(frozen=True)
class Found:
    chat: Chat
    message_id: str | None = None  # None if only the title matches
    snippet: str = ""
    match: tuple[int, int] = (0, 0)  # within the snippet


def search(chats: Chats, query: str) -> list[Found]:
    """Chats with a title, or one message, that has every word. A word may be the start of one."""
    typed = (quoted or word for quoted, word in re.findall(r'"([^"]+)"|(\S+)', query))
    if len(terms := list(dict.fromkeys(typed))) > MOST_TERMS:
        message = f"A search can have at most {MOST_TERMS} different words."
        raise HomespunError("usage", message, "Use fewer, or put the passage in quotes.")
    if not terms:
        return []
    titled = listing.with_terms(chats, terms, MOST_CHATS)
    mentions = _newest_mentions(chats, terms)
    ids = list(dict.fromkeys(c.id for c in (*titled, *listing.among(chats, mentions))))[:MOST_CHATS]
    whole = {chat.id: chat for chat in chats.select(f"id {AMONG}", encoded(ids))}
    texts = {saved.id: saved.message.text for saved in chats.messages(list(mentions.values()))}
    found = []
    for chat in filter(None, map(whole.get, ids)):
        at = mentions.get(chat.id)
        found.append(Found(chat, at, *_snippet(texts.get(at, ""), terms)) if at else Found(chat))
    return found


def _newest_mentions(chats: Chats, terms: list[str]) -> dict[str, str]:
    # Quoted, so that nothing typed is ever query syntax. One letter would start too many words.
    phrases = [searchable(term).replace('"', " ").replace("\0", " ") for term in terms]
    match = " ".join(f'"{p}"' + "*" * bool(re.search(r"\w\w$", p)) for p in phrases)
    read, newest_first = chats.database.read, f"{_HITS} ORDER BY rowid DESC LIMIT"
    for most in _QUICK_HITS:
        quick = f"({newest_first} {most}) AS h CROSS JOIN messages ON messages.rowid = h.rowid"
        rows = read(_newest_in_each_chat(quick), match)
        if len(rows) == MOST_CHATS or not read(f"{newest_first} 1 OFFSET {most}", match):
            return dict(rows)
    # A few long chats have all the newest matches. The narrow index finds the other chats.
    every = f"messages INDEXED BY messages_by_chat WHERE +messages.rowid IN ({_HITS})"
    return dict(read(_newest_in_each_chat(every), match))


def _newest_in_each_chat(matches: str) -> str:
    return (
        "SELECT chat_id, (SELECT id FROM messages WHERE rowid = newest) FROM ("
        f"SELECT chat_id, max(messages.rowid) AS newest FROM {matches} GROUP BY chat_id "
        "HAVING (SELECT deleted_at FROM chats WHERE id = chat_id) IS NULL "
        f"ORDER BY newest DESC LIMIT {MOST_CHATS})"
    )


def _snippet(text: str, terms: list[str]) -> tuple[str, tuple[int, int]]:
    text = " ".join(text.split())
    start, end = _locate(text, terms)
    left = max(0, start - _BEFORE)
    left = text.find(" ", left, start) + 1 or left if left else 0
    lead = "…" * bool(left)
    snippet = lead + text[left : end + _AFTER] + "…" * (end + _AFTER < len(text))
    return snippet, (start - left + len(lead), end - left + len(lead))


def _locate(text: str, terms: list[str]) -> tuple[int, int]:
    plain = folded(text)
    for term in map(folded, terms):
        found = re.search(rf"\b{re.escape(term)}", plain) or re.search(re.escape(term), plain)
        if found and len(plain) == len(text):
            return found.span()
        if found:  # folding changed the length, so walk the original
            ends = list(accumulate(len(folded(letter)) for letter in text))
            return bisect_right(ends, found.start()), bisect_right(ends, found.end())
    return 0, 0
