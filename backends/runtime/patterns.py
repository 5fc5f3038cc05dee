"""JSON Schema's regular expressions, which are ECMA-262's, searched within a time limit."""

import re
from functools import lru_cache
from typing import Any

import regex

_LONGEST = 2_000  # characters. Compiling has no time limit, so its input is bounded.
_LARGEST = 10_000  # atoms, once `regex` has written out each counted repeat
_SPACE = r"\t-\r\x20\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_WORD = "[A-Za-z0-9_]"
_SETS = {"d": "[0-9]", "w": _WORD, "s": f"[{_SPACE}]"}
_SETS |= {letter.upper(): f"[^{members[1:]}" for letter, members in _SETS.items()}
_CONTROLS = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "b": "\b", "0": "\0"}
_ANY = r"[\x00-\U0010ffff]"
# Always true. The search table for a literal takes cubic time, unlimited, so long ones are cut.
_CUT, _CUT_EVERY = rf"(?={_ANY}|\Z)", 64
_OPERATORS = {
    ".": r"[^\n\r\u2028\u2029]",
    "^": r"\A",
    "$": r"\Z",
    "|": "|",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_CHARACTER = (
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\{\w+\}|\\u\w{4}|\\x\w\w|\\c[A-Za-z]"
    r"|\\[pP]\{[\w=]+\}|\\.|[^\\]"
)
_TOKEN = re.compile(
    r"(?P<set>\[(?:\\.|[^\\\]])*\])|(?P<open>\((?:\?(?:[:=!]|<[=!]|<\w+>))?)"
    r"|(?P<repeat>(?:[*+?]|\{(?P<least>\d+)(?:,\d*)?\})\??)"
    rf"|\\(?P<number>[1-9]\d*)|\\k<(?P<name>\w+)>|{_CHARACTER}|\\",
    re.DOTALL,
)
_MEMBER = re.compile(f"({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)


def search(pattern: str, text: str, seconds: float) -> bool | None:
    """Whether it matches anywhere, or None if it is no pattern. Raises `TimeoutError`."""
    if seconds <= 0:
        raise TimeoutError
    if not (compiled := _compiled(pattern)):
        return None
    try:
        return compiled.search(text, timeout=seconds) is not None
    except MemoryError:  # the library's own cap on backtracking
        raise TimeoutError from None


@lru_cache(maxsize=32)
def _compiled(pattern: str) -> Any:
    if len(pattern) > _LONGEST:
        return None
    try:
        return regex.compile(_translated(pattern), regex.VERSION1, cache_pattern=False)
    except (ValueError, OverflowError, RecursionError, regex.error):
        return None


def _translated(pattern: str) -> str:
    """Every literal is escaped, so none of the library's own syntax can be reached."""
    pieces, sizes, last = [], [0], 0  # the size of each open group, and of what may be repeated
    atoms = 0
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if token["open"]:
            sizes.append(0)
            last = 0
        elif token["repeat"]:
            if not last:
                raise ValueError("there is nothing to repeat")
            sizes[-1] += last * int(token["least"] or text.startswith("+"))
            last = 0
        else:
            if text != ")":
                text, last = _atom(token), 1 + len(text) // 8
                atoms += 1
                text = _CUT * (atoms % _CUT_EVERY == 0) + text
            elif len(sizes) > 1:
                last = sizes.pop() + 1
            sizes[-1] += last
        if sizes[-1] > _LARGEST:
            raise ValueError("it is too large")
        pieces.append(text)
    return "".join(pieces)


def _atom(token: re.Match[str]) -> str:
    if group := token["number"] or token["name"]:  # one that took no part matches nothing
        return rf"(?({group})\g<{group}>|)"
    if token["set"]:
        is_negated, members = token[0].startswith("[^"), []
        for low, high in _MEMBER.findall(token[0][1 + is_negated : -1]):
            ends = [_character(each) for each in (low, high) if each]
            is_range = all(end.startswith(r"\U") for end in ends)  # `[\w-.]` has none
            members.append(("-" if is_range else r"\-").join(ends))
        if not members:
            return _ANY if is_negated else "(?:(?!))"
        union = f"[{''.join(members)}]"
        return f"(?:(?!{union}){_ANY})" if is_negated else union
    if token[0] in ("[", "\\"):
        raise ValueError("it is cut short")
    return _OPERATORS.get(token[0]) or _character(token[0])


def _character(text: str) -> str:
    letter, rest = text[1:2], text[2:]
    if letter in _SETS:
        return _SETS[letter]
    if letter in ("p", "P") and rest:
        return text
    if letter == "u" and "\\" in rest:
        code = ord(bytes.fromhex(text.replace(r"\u", "")).decode("utf-16-be"))
    elif rest:
        code = ord(rest) % 32 if letter == "c" else int(rest.strip("{}"), 16)
    elif letter.isascii() and letter.isalnum() and letter not in _CONTROLS:
        raise ValueError("that escape is another dialect's")
    else:
        code = ord(_CONTROLS.get(letter) or text[-1])
    return rf"\U{code:08x}"
