"""Finds the keys in a server's launch settings, and puts a named placeholder for each.

A variable or a header is secret unless it is plainly not. An argument or a part of an address is
secret if its name or its look says so. A wrong guess of "secret" costs only typing it again.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

PLACEHOLDER = re.compile(r"\$\{secret:([\w.-]+)\}")

_SECRET_NAME = re.compile(
    r"key(?!word|board)|token(?!s|iz)|secret|passw|passphrase|passcode|pwd|auth(?!or(?!i))|bearer"
    r"|credential|cookie|session|signature|jwt|licen[cs]e|(?:^|_)(?:pass|pw|pat|pin|sig|otp)(?:_|$)"
)
_FILE_NAME = re.compile(r"(?:file|path|dir|directory|folder|root|home|credentials)$")
_PLAIN_NAME = re.compile(
    r"(?:^|_)(?:level|mode|env|debug|region|host|hostname|port|lang|language|locale|tz|timezone"
    r"|user|username|email|name|model|version|format|type|accept|agent|encoding|transport|timeout"
    r"|database|db|schema|profile|project|toolsets|path|dir|file)$"
)
_REFERENCE = re.compile(r"(?:(?:Bearer|Basic|Token) )?(?:\$\{(?:env:)?\w+\})*", re.IGNORECASE)
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|[01]", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,6}(?:[.:]\d{1,6}){0,4}")
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:|\$\{\w+\})?[/\\][^=+]*")
_ADDRESS = re.compile(
    r"(?:jdbc:)?[A-Za-z][\w+.-]{0,30}://(?:(?P<user>[^/:]*:(?!\d+/).*|[^/?#]*)@)?"
    r"(?P<host>[^/?#;]*)(?P<path>[^?#;]*)(?P<query>.*)",
    re.DOTALL,
)
_ISSUED = re.compile(  # prefixes by which issuers mark their keys
    r"(?<![\w-])(?:[sprc]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|hs-|ntn_|sbp_|tvly-"
    r"|pplx-|lin_api_|AKIA|AIza|eyJ)[\w-]{8}"
)
_SHORT_FLAGS = ("-p", "-k", "-t", "-u", "-a")  # often a password, key, token or login
_HEADER_FLAGS = ("-H", "--header", "--headers")
_NO_LOGIN = re.compile(r"stdio|sse|http|streamable-http|[@\w./-]*(?:/|mcp|\.py$)[@\w./:-]*")
_SETTING = re.compile(r"(?<![\w.-])([\w.-]+)[\"']?\s*[=:]|(?<!\S)(--[\w-]+)\s")


class _Span(NamedTuple):
    start: int
    end: int
    name: str


def split(launch: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The launch with placeholders, and the keys by their names. `filled` undoes it."""
    keys: dict[str, str] = {}
    numbers = itertools.count(2)

    def redacted(text: str, spans: Iterator[_Span]) -> str:
        # Text that only looks like a placeholder must come back as it was, too.
        found = [_Span(0, len(text), "text")] if "${secret:" in text else spans
        pieces, at = [], 0
        for start, end, wanted in found:
            name = wanted = re.sub(r"[^\w.-]", "", wanted).strip("-")[:60] or "key"
            while name in keys:
                name = f"{wanted}-{next(numbers)}"
            keys[name] = text[start:end]
            pieces += [text[at:start], f"${{secret:{name}}}"]
            at = end
        return "".join(pieces) + text[at:]

    return _mapped(launch, redacted), keys


def filled(launch: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    def fill(text: str, _: object) -> str:
        return PLACEHOLDER.sub(lambda found: keys.get(found[1], found[0]), text)

    return _mapped(launch, fill)


def scrubbed(text: str, keys: Mapping[str, str]) -> str:
    """For a message that may quote a key, with or without the `Bearer` before it."""
    names = {
        form: name
        for name, key in keys.items()
        for form in (key, *re.findall(r"(?i)\A(?:bearer|basic|token) +(\S+)", key))
        if len(form) >= 4  # anything shorter is found in ordinary words
    }
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.sub(pattern, lambda found: f"${{secret:{names[found[0]]}}}", text)


def _mapped(
    launch: Mapping[str, Any], change: Callable[[str, Iterator[_Span]], str]
) -> dict[str, Any]:
    """It may be a damaged row, so whatever has another shape is passed by."""
    changed = dict(launch)
    if isinstance(words := launch.get("command"), list | tuple):
        changed["command"] = [
            change(word, _in_argument(word, str(before))) if isinstance(word, str) else word
            for before, word in zip(["", *words], words, strict=False)
        ]
    if isinstance(url := launch.get("url"), str):
        scheme = "x://" * url.startswith("${")  # the variable holds the real one
        changed["url"] = change(url, _in_address(scheme + url, -len(scheme)))
    for field in ("env", "headers"):
        if isinstance(pairs := launch.get(field), dict):
            changed[field] = {
                name: change(value, _in_value(name, value, 0)) if isinstance(value, str) else value
                for name, value in pairs.items()
            }
    return changed


def _in_value(name: str, value: str, at: int, by_default: bool = True) -> Iterator[_Span]:
    words = _words(name)
    if _REFERENCE.fullmatch(value) or _SWITCH.fullmatch(value):
        return
    if _PATH.fullmatch(value) and _FILE_NAME.search(words):
        return
    if _SECRET_NAME.search(words):
        is_secret = True
    elif _ADDRESS.fullmatch(value) and not re.search(r"\s", value):
        yield from _in_address(value, at)
        return
    elif _PATH.fullmatch(value):
        is_secret = _holds_a_setting(value) or _is_base64(value)
    else:
        is_plain = not by_default or _NUMBER.fullmatch(value) or _PLAIN_NAME.search(words)
        is_secret = not is_plain or _looks_random(value) or _holds_a_setting(value)
    if is_secret:
        yield _Span(at, at + len(value), name)


def _in_argument(word: str, before: str) -> Iterator[_Span]:
    flag = before if re.fullmatch(r"--?[\w.-]+", before) and not word.startswith("--") else ""
    if _SECRET_NAME.search(_words(flag)) and not re.fullmatch(r"-\w", word):
        yield from _in_value(flag, word, 0)
    elif found := re.fullmatch(r"(--?[\w.-]+)=(?!-)(.*)", word, re.DOTALL):
        at = found.start(2)
        for start, end, name in _in_argument(found[2], found[1]):
            yield _Span(at + start, at + end, name)
    elif found := re.fullmatch(r"([A-Za-z_][\w.-]*)=(.*)", word, re.DOTALL) or (
        re.fullmatch(r"([\w-]+):\s*(.*)", word, re.DOTALL) if flag in _HEADER_FLAGS else None
    ):
        if _holds_a_setting(found[2]) and not _ADDRESS.fullmatch(found[2]):
            yield _Span(found.start(2), len(word), found[1])
        else:
            yield from _in_value(found[1], found[2], found.start(2))
    else:
        is_login = flag in _SHORT_FLAGS and not (word.startswith("-") or _NO_LOGIN.fullmatch(word))
        yield from _in_value(flag or "argument", word, 0, by_default=is_login)


def _in_address(address: str, at: int) -> Iterator[_Span]:
    if not (found := _ADDRESS.fullmatch(address)):
        yield from [_Span(at, at + len(address), "address")] * bool(address)
        return
    if found["user"]:
        user, colon, password = found["user"].partition(":")
        start, end = at + found.start("user"), at + found.end("user")
        if not (colon and password) or _looks_random(user):  # a key in the place of a name
            yield from [_Span(start, end, "login")] * (not _REFERENCE.fullmatch(user + password))
        elif not _REFERENCE.fullmatch(password):
            yield _Span(end - len(password), end, "password")
    before, start = "", at + found.start("path")
    for part in re.finditer(r"[^/]+", found["path"]):
        is_named = _SECRET_NAME.search(_words(before)) and part[0] not in ("mcp", "sse")
        is_secret = is_named or _looks_random(part[0], shortest=10) or _holds_a_setting(part[0])
        if is_secret and not _REFERENCE.fullmatch(part[0]):
            yield _Span(start + part.start(), start + part.end(), "path")
        before = part[0]
    start = at + found.start("query")
    for pair in re.finditer(r"(?:([^?#&;=]*)=)?([^?#&;]*)", found["query"]):
        yield from _in_value(pair[1] or "query", pair[2], start + pair.start(2))


def _words(name: str) -> str:
    return re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _holds_a_setting(text: str) -> bool:
    """As JSON, a connection string or a shell's command line can, which then goes whole."""
    names = (name or flag for name, flag in _SETTING.findall(text))
    return bool(
        any(_SECRET_NAME.search(_words(name)) for name in names)
        or re.search(
            r"(?i)\bbearer \S|://[^/\s]*@|://[^\s?]*\?|\A[^\s:/@]+[:/][^\s/@]+@\w+[(:]", text
        )
    )


def _looks_random(text: str, shortest: int = 16) -> bool:
    text = re.sub(r"sha256:[0-9a-f]{64}", "", text)  # an image's digest
    if _ISSUED.search(text) or re.search(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-|\d{16}", text):
        return True
    return _is_base64(text) or any(
        len(run) >= shortest and _changes(run) >= 3 + 5 * (not run.isalnum())
        for pattern in (r"[A-Za-z0-9]+", r"[\w-]+")
        for run in re.findall(pattern, text)
    )


def _is_base64(text: str) -> bool:
    is_mixed = re.search(r"[A-Z]", text) and _changes(text) >= len(text) / 4
    return bool(re.fullmatch(r"[A-Za-z0-9+/]{24,}=*", text) and is_mixed)


def _changes(text: str) -> int:
    """Between letters and digits, and into capitals: often in a key, and seldom in a name."""
    return len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])", text))
