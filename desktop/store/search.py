"""Full-text search over titles and messages."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from desktop.store.chats import Chats
from desktop.store.records import Chat
from desktop.store.rows import encoded
from desktop.store.words import folded, searchable

MOST_CHATS = 100
_MOST_MESSAGES = 10_000  # the newest matches; a word that common finds nothing in particular
_MOST_TERMS = 12
_BEFORE, _AFTER = 24, 90  # characters of a snippet


@dataclass(frozen=True)
class Found:
    chat: Chat
    message_id: str | None = None  # None if only the title matches
    snippet: str = ""
    match: tuple[int, int] = (0, 0)  # within the snippet


def search(chats: Chats, query: str) -> list[Found]:
    """Chats with a title, or one message, that has every word. A word may be the start of one."""
    terms = [quoted or word for quoted, word in re.findall(r'"([^"]+)"|(\S+)', query)][:_MOST_TERMS]
    if not terms:
        return []
    in_title = " AND ".join(["deleted_at IS NULL"] + ["instr(folded(title), ?)"] * len(terms))
    titled = chats.select(in_title, *map(folded, terms), most=MOST_CHATS)
    mentions = _newest_mentions(chats, terms)
    others = chats.select("id IN (SELECT value FROM json_each(?))", encoded(list(mentions)))
    texts = {saved.id: saved.message.text for saved in chats.messages(list(mentions.values()))}
    found = []
    for chat in list({chat.id: chat for chat in (*titled, *others)}.values())[:MOST_CHATS]:
        at = mentions.get(chat.id)
        found.append(Found(chat, at, *_snippet(texts.get(at, ""), terms)) if at else Found(chat))
    return found


def _newest_mentions(chats: Chats, terms: list[str]) -> dict[str, str]:
    # Quoted, so that nothing typed is ever query syntax. One letter would start too many words.
    phrases = [searchable(term).replace('"', " ").replace("\0", " ") for term in terms]
    match = " ".join(f'"{p}"' + "*" * bool(re.search(r"\w\w$", p)) for p in phrases)
    rows = chats.database.read(
        "SELECT chat_id, messages.id, max(messages.rowid) AS newest FROM "
        "(SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?) AS hit "
        "CROSS JOIN messages ON messages.rowid = hit.rowid GROUP BY chat_id "
        "HAVING (SELECT deleted_at FROM chats WHERE id = chat_id) IS NULL "
        "ORDER BY newest DESC LIMIT ?",
        *(match, _MOST_MESSAGES, MOST_CHATS),
    )
    return {chat_id: message_id for chat_id, message_id, _ in rows}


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
