"""Reads the values that models write for JSON: also Python's, and those with a plain slip."""

import json
import re
from typing import Any, NoReturn

_GAP = re.compile(r"(?:\s+|//[^\n]*|#[^\n]*|/\*.*?\*/)*", re.S)
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])", re.A)
_WORD = re.compile(r"[\w$.-]+")
_KEYWORD = re.compile(r"([\w$.-]+)\s*=")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_QUOTE = re.compile(r"""r?(?:\"\"\"|'''|["'“])""")
# A quote ends a text only before one of these, so that unescaped ones inside it are kept.
_AFTER_TEXT = re.compile(r"\s*(?:[,:}\])]|\Z)|\s+(?://|#|/\*)|[ \t\r]*\n\s*[\"'][\w-]+[\"']\s*:")
_ESCAPE = re.compile(
    r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}"
    r"|U000[0-9a-fA-F]{5}|[\"'\\/bfnrt])"
)


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


_decoder = json.JSONDecoder(strict=False, parse_constant=_refuse)  # models write raw line breaks


def parse(text: str) -> Any:
    reader = Reader(text)
    value = reader.value()
    if reader.rest:
        raise ValueError("there is more after its JSON")
    return value


class Reader:
    """Raises ValueError where it would have to guess a value."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    @property
    def rest(self) -> str:
        return self._text[self._skip() :]

    def _skip(self) -> int:
        self.take(_GAP)
        return self._at

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def passes(self, signs: str) -> bool:
        """Whether one of these characters came next."""
        at = self._skip()
        self._at += (is_there := at < len(self._text) and self._text[at] in signs)
        return is_there

    def value(self) -> Any:
        """With no slip, the standard library reads it far more quickly."""
        try:
            value, end = _decoder.raw_decode(self._text, self._skip())
            if isinstance(value, dict | list):
                self._at = end
                return value
        except json.JSONDecodeError:
            pass
        return self._value()

    def _value(self) -> Any:
        if self.passes("{"):
            fields = {}
            while not self._closes("}"):
                key = self._key()
                fields[key] = self._value()
            return fields
        if self.passes("[("):
            items = []
            while not self._closes("])"):
                items.append(self._value())
            return items
        if quote := self.take(_QUOTE):
            return self._string(quote[0])
        if number := self.take(_NUMBER):
            return float(number[0]) if re.search("[.eE]", number[0]) else int(number[0])
        if not (word := self.take(_WORD)):
            raise ValueError("a value is missing")
        return _CONSTANTS[word[0].lower()] if word[0].lower() in _CONSTANTS else _refuse(word[0])

    def _closes(self, signs: str) -> bool:
        """Brackets that are still open at the very end close there, unless more was announced."""
        if self._skip() == len(self._text):
            return not self._text.rstrip().endswith(("{", "[", "("))
        self.passes(",")
        return self.passes(signs)

    def _key(self) -> str:
        self._skip()
        quote = self.take(_QUOTE)
        key = self._string(quote[0]) if quote else (word := self.take(_WORD)) and word[0]
        if key is None or not self.passes(":="):
            raise ValueError("it is not a JSON object")
        return key

    def arguments(self) -> dict[str | int, Any]:
        """Python's, after the opening bracket. One with no name is under its position."""
        found: dict[str | int, Any] = {}
        while not self._closes(")"):
            keyword = self.take(_KEYWORD)
            found[keyword[1] if keyword else len(found)] = self.value()
        return found

    def _string(self, opening: str) -> str:
        quote, start = opening.removeprefix("r").replace("“", "”"), self._at
        for found in re.compile(rf"\\.|{quote}(?!{quote[0]})", re.S).finditer(self._text, start):
            if found[0] == quote and _AFTER_TEXT.match(self._text, found.end()):
                self._at, text = found.end(), self._text[start : found.start()]
                # One backslash that escapes nothing shows that a path's others do not either.
                is_path = re.match(r"[A-Za-z]:\\(?!\\)", text) and "\\" in _ESCAPE.sub("", text)
                return text if opening[0] == "r" or is_path else _ESCAPE.sub(_unescaped, text)
        raise ValueError("a text is never closed")


def _unescaped(escape: re.Match[str]) -> str:
    if escape[0][1] in "xU":
        return chr(int(escape[0][2:], 16))
    return "'" if escape[0] == "\\'" else str(json.loads(f'"{escape[0]}"'))
