"""Reads a JSON file an entry at a time, and picks up again after a damaged one.

A streaming parser would stop at the first fault, and lose every chat after it.
"""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from backends.common.units import size_text

LARGEST_ENTRY = 64_000_000  # characters
LARGEST_OWN_ENTRY = 1_000_000_000  # ours hold their attachments
_OURS = re.compile(r'\{\s*"format":\s*"homespun-chat"')
_BLOCK = 1 << 20
_FIRST_WINDOW = 4096
_DEEPEST = 200  # far deeper than any chat, and well within what the decoder takes
_NEAR_END = 16  # a fault this close to the end may be only a value that is cut in two
_BETWEEN = re.compile(r"[\s,\[\]\x00\x1a\ufeff]*")
_OPENING = re.compile(r'\{\s*("[^"\\]*")')
_NEXT_OBJECT = re.compile(r'\{\s{0,100}"')
_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.DOTALL)
_TITLE = re.compile(r'"(?:title|name)"\s*:\s*"([^"\\]{1,80})')
_UNDECODED = re.compile("[\udc80-\udcff]")
_INVALID, _CUT = "it is not valid JSON", "it is cut short"
_TOO_DEEP, _NOT_UTF8 = "it is nested too deeply", "it is not UTF-8 text"
_decoder = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Damage:
    reason: str
    title: str = ""


def text_of(file: IO[bytes]) -> io.TextIOWrapper:
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return io.TextIOWrapper(buffered, encoding, errors)


def entries(file: IO[bytes], is_entry: Callable[[dict[str, Any]], bool] = bool) -> Iterator[Any]:
    """The items of an array, or each value of a file that has no array. `Damage` for a bad one.

    After damage, every object is tried, and `is_entry` tells an entry from a piece of the bad one.
    """
    source, text, at, ended = text_of(file), "", 0, False
    passed = 0  # characters before `text`
    is_lost = False  # while looking for the next entry
    first_key = ""  # entries of one file start with the same key
    window = LARGEST_OWN_ENTRY
    doomed: dict[int, str] = {}  # where values start that are known to be bad, and why

    def read_more() -> None:
        nonlocal text, at, ended, passed
        block = source.read(max(_BLOCK, len(text) - at))
        text, at, ended, passed = text[at:] + block, 0, not block, passed + at

    while True:
        if not is_lost:
            at = start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        elif found := _NEXT_OBJECT.search(text, at):
            start = found.start()
        else:
            at, start = max(at, len(text) - 200), len(text)
        if start == len(text):
            if ended:
                return
            read_more()
            continue
        if not (reason := doomed.pop(passed + start, "")):
            value, end, fault = _decoded(text, start, window)
            limit = LARGEST_OWN_ENTRY if _OURS.match(text, start) else LARGEST_ENTRY
            if fault == _CUT and not ended and len(text) - start <= limit:
                read_more()
                continue
            if not fault:
                is_whole = isinstance(value, dict) and is_entry(value)
                if is_whole or not is_lost:
                    undecoded = _UNDECODED.search(text, start, end)
                    yield Damage(_NOT_UTF8, _title_at(text, start)) if undecoded else value
                if is_whole:
                    is_lost, first_key = False, _key_at(text, start)
                at = end
                continue
            if fault == _CUT and not ended:
                reason = f"it is over the limit of {size_text(limit)}"
            else:
                reason = _INVALID if fault == _CUT and text[end : end + 1].strip() else fault
                bad = _bad_within(text, start, end, is_fault=fault != _TOO_DEEP)
                doomed |= {
                    passed + each: reason for each in bad if each > start and text[each] == "{"
                }
        first_key = first_key or _key_at(text, start)
        if not is_lost or _key_at(text, start) == first_key:
            yield Damage(reason, _title_at(text, start))
        at, is_lost, window = start + 1, True, _FIRST_WINDOW


def _decoded(text: str, start: int, window: int) -> tuple[Any, int, str]:
    """The value, where decoding stopped, and the fault if there is one.

    The decoder's error counts the lines before it, so in a damaged file it gets only a window.
    """
    while True:
        shift = start if start + window < len(text) or window <= _BLOCK else 0
        piece = text[shift : start + window]
        try:
            value, end = _decoder.raw_decode(piece, start - shift)
        except RecursionError:
            return None, len(text), _TOO_DEEP
        except ValueError as error:
            is_open = "Unterminated" in str(error)
            end = len(piece) if is_open else getattr(error, "pos", start - shift)
            if end < len(piece) - _NEAR_END:
                return None, shift + end, _INVALID
            if start + window >= len(text):
                return None, shift + end, _CUT
            window *= 4
        else:
            return value, shift + end, ""


def _bad_within(text: str, start: int, end: int, is_fault: bool) -> Iterator[int]:
    """Where those values start, in a bad one, that would fail as it did.

    An entry that lacks its closing brackets holds all the later ones, so trying each bad one
    again would take quadratic time.
    """
    opened: list[int] = []
    for token in _TOKEN.finditer(text, start, end):
        if token[0] in ("[", "{"):
            opened.append(token.start())
            if len(opened) > _DEEPEST:
                yield opened[-_DEEPEST - 1]
        elif token[0] in ("]", "}"):
            del opened[-1:]
            if not opened:
                return
    if is_fault:
        yield from opened


def _key_at(text: str, at: int) -> str:
    return opening[1] if (opening := _OPENING.match(text, at)) else ""


def _title_at(text: str, at: int) -> str:
    found = _TITLE.search(text, at, at + 2000)
    return _UNDECODED.sub("?", found[1]) if found else ""
