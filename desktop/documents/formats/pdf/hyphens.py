"""Words that are broken at a line's end."""

import re
from collections.abc import Iterable

CELL_BREAK = "\v"  # a line's end within a cell, which the row's text cannot keep
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)?")
_BROKEN = re.compile(r"(?<![^\W\d_])([^\W\d_]+)[-‐][\n\v](?=([^\W\d_]+))")


def vocabulary(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text.lower())}


def joined(text: str, known: set[str]) -> str:
    """Only where the document shows which is meant, as "re-sign" is not "resign"."""

    def mended(broken: re.Match[str]) -> str:
        head, tail = broken[1].lower(), broken[2].lower()
        is_whole = head + tail in known and f"{head}-{tail}" not in known
        return broken[1] if is_whole else broken[0]

    return _BROKEN.sub(mended, re.sub("\xad[\n\v]?", "", text)).replace(CELL_BREAK, "")
