"""Reads a JSON file an entry at a time, and picks up again after a damaged one.

A streaming parser would stop at the first fault, and lose every chat after it.
"""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from backends.common.units import size_text

LARGEST_ENTRY = 64_000_000  # characters
LARGEST_OWN_ENTRY = 1_000_000_000  # ours hold their attachments
_OURS = re.compile(r'\{\s*"format":\s*"homespun-chat"')
_BLOCK = 1 << 20
_NEAR_END = 16  # a fault this close to the end may be only a value that is cut in two
_BETWEEN = re.compile(r"[\s,\[\]\x00\x1a\ufeff]*")
_OPENING = re.compile(r'\{\s*("[^"\\]*")')
_TITLE = re.compile(r'"(?:title|name)"\s*:\s*"([^"\\]{1,80})')
_UNDECODED = re.compile("[\udc80-\udcff]")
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


def entries(file: IO[bytes]) -> Iterator[Any]:
    """The items of an array, or each value of a file that has no array. `Damage` for a bad one."""
    source, text, at, ended = text_of(file), "", 0, False
    restart: re.Pattern[str] | None = None  # while looking for the next entry

    def read_more() -> None:
        nonlocal text, at, ended
        block = source.read(max(_BLOCK, len(text) - at))
        text, at, ended = text[at:] + block, 0, not block

    while True:
        if restart and (found := restart.search(text, at)):
            at, restart = found.end(), None
        elif restart:
            at = max(at, len(text) - 200) if not ended else len(text)
        else:
            at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if restart or at == len(text):
            if ended:
                return
            read_more()
            continue
        try:
            value, end = _decoder.raw_decode(text, at)
        except RecursionError:
            reason = "it is nested too deeply"
        except ValueError as error:
            is_cut = getattr(error, "pos", 0) >= len(text) - _NEAR_END or "Unterminated" in str(
                error
            )
            limit = LARGEST_OWN_ENTRY if _OURS.match(text, at) else LARGEST_ENTRY
            if is_cut and not ended and len(text) - at <= limit:
                read_more()
                continue
            is_cut &= (
                not ended
                or "Unterminated" in str(error)
                or not text[getattr(error, "pos", 0) :].strip()
            )
            too_large = f"it is over the limit of {size_text(limit)}"
            reason = (
                "it is not valid JSON" if not is_cut else "it is cut short" if ended else too_large
            )
        else:
            undecoded = _UNDECODED.search(text, at, end)
            yield Damage("it is not UTF-8 text", _title_at(text, at)) if undecoded else value
            at = end
            continue
        yield Damage(reason, _title_at(text, at))
        # Entries of one file start with the same key.
        key = re.escape(opening[1]) if (opening := _OPENING.match(text, at)) else '"'
        at, restart = at + 1, re.compile(rf"[,\n]\s{{0,50}}(?=\{{\s{{0,50}}{key})")


def _title_at(text: str, at: int) -> str:
    found = _TITLE.search(text, at, at + 2000)
    return _UNDECODED.sub("?", found[1]) if found else ""
