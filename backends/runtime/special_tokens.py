"""Keeps users' text from being tokenized as special tokens.

Before the template runs, a separator character is put inside every special token's text in a
message. The prompt is then tokenized piece by piece between separators, so it stays plain text.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain
from typing import Any, TypeVar, cast

import msgspec

from backends.engines.base import Vocabulary

T = TypeVar("T")
# Gemma adds these as tokens to save space. They mean what they say, so they are left whole.
_HTML_TAG = re.compile(
    r"</?(a|b|blockquote|body|caption|code|div|em|footer|h[1-6]|html|i|iframe|img|li|s|span"
    r"|strong|sub|sup|table|tbody|td|tfoot|th|thead|tr|u|ul)>"
)


def unused_separator(texts: Iterable[str]) -> str:
    """A character that no text holds: a Unicode noncharacter, else one for private use."""
    used = set().union(*texts)
    codes = chain(range(0xFDD0, 0xFDF0), range(0xF0000, 0x110000))
    return next(chr(code) for code in codes if chr(code) not in used)


class SpecialTokenEscaper:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.markers = {
            text
            for token in vocabulary.added_tokens
            if len(text := vocabulary.token_text(token)) > 1
            and (token in vocabulary.control_tokens or _looks_like_marker(text))
        }
        self._lengths = sorted({len(marker) for marker in self.markers})
        self._sorted = sorted(self.markers)
        initials = "|".join(map(re.escape, {marker[0] for marker in self.markers}))
        self._initials = re.compile(initials or "(?!)")
        # SentencePiece puts a space before each text that it is given.
        self.adds_space = vocabulary.token_bytes(vocabulary.encode("a")[0]).startswith(b" ")

    def escape(self, text: str, separator: str) -> str:
        def broken(initial: re.Match[str]) -> str:
            at = initial.start()
            is_marker = any(text[at : at + length] in self.markers for length in self._lengths)
            if len(text) - at < self._lengths[-1] and not initial[0].isalnum():
                # The text that a template puts next to it could finish a marker.
                nearest = self._sorted[bisect_left(self._sorted, text[at:]) % len(self._sorted)]
                is_marker |= nearest.startswith(text[at:]) and not initial[0].isspace()
            return initial[0] + separator if is_marker else initial[0]

        return self._initials.sub(broken, text)

    def escape_all(self, value: T, separator: str) -> T:
        """Every text in a message or a tool, however deep it lies."""
        guarded: Any = value
        if isinstance(value, str):
            guarded = self.escape(value, separator)
        elif isinstance(value, list | tuple):
            guarded = type(value)(self.escape_all(each, separator) for each in value)
        elif isinstance(value, dict):
            guarded = dict(self.escape_all(list(value.items()), separator))
        elif isinstance(value, msgspec.Struct):
            guarded = type(value)(*self.escape_all(msgspec.structs.astuple(value), separator))
        return cast(T, guarded)

    def encode(self, prompt: str, separator: str) -> list[int]:
        first, *others = prompt.split(separator)
        tokens = self._vocabulary.encode(first)
        for piece in others:
            tokens += self._continue(piece)
        return tokens

    def _continue(self, piece: str) -> list[int]:
        if self.adds_space:  # let a newline take the space, then drop both
            lead, tokens = self._vocabulary.encode("\n"), self._vocabulary.encode("\n" + piece)
            if tokens[: len(lead)] == lead:
                return tokens[len(lead) :]
        return self._vocabulary.encode(piece)


def _looks_like_marker(text: str) -> bool:
    """Added tokens also include runs of white space and ordinary words."""
    core = text.strip().strip("▁")
    return bool(core) and not core.isalnum() and not _HTML_TAG.fullmatch(text)
