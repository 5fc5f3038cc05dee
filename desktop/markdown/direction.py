"""Which way a text runs."""

import re
import unicodedata
from collections.abc import Sequence

from markdown_it.token import Token

# The blocks that Unicode sets aside for such scripts.
_ANY = re.compile(r"[\u0590-\u08ff\ufb1d-\ufeff\U00010800-\U00010fff\U0001e800-\U0001efff]")
_NOT_WORDS = re.compile(r"`[^`]*`|\$[^$]*\$|\w+://\S+|<br ?/?>|^ ?\[[xX]\]")


def is_right_to_left(text: str) -> bool:
    """By most of its first words, since Arabic about software often begins with a Latin name."""
    if (text := text[:200]).isascii() or not _ANY.search(text):
        return False
    votes = []
    for word in _NOT_WORDS.sub(" ", text).split():
        strong = (each for each in map(unicodedata.bidirectional, word) if each in ("L", "R", "AL"))
        if direction := next(strong, None):
            votes.append(-1 if direction == "L" else 1)
    return (sum(votes) or sum(votes[:1])) > 0


def mark_directions(tokens: Sequence[Token]) -> None:
    """For a web page, where a list, a quote or a table follows its first words."""
    opened: list[Token] = []
    words = ""
    for token in tokens:
        if token.nesting == 1:
            opened.append(token)
        elif token.type == "inline":
            words += f" {token.content}"
        # A table's first words are all of its header.
        if token.nesting == -1 and token.tag not in ("th", "td"):
            for each in opened if is_right_to_left(words) else ():
                each.attrSet("dir", "rtl")
            opened, words = [], ""
