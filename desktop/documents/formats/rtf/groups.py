"""RTF's syntax: groups of control words and text, and the code pages that the text is in."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from desktop.documents.formats import damaged, symbols
from desktop.documents.formats.office.parts import DEEPEST, too_deep


class Word(NamedTuple):
    name: str
    number: int | None = None


class Group(list["Item"]):
    __slots__ = ()

    @property
    def name(self) -> str:
        """Its first control word, which says what it is for."""
        words = (each.name for each in self[:2] if isinstance(each, Word) and each != STAR)
        return next(words, "")

    def groups(self, name: str = "") -> Iterator["Group"]:
        return (each for each in self if isinstance(each, Group) and name in ("", each.name))

    def find(self, *path: str) -> "Group":
        group = self
        for name in path:
            group = next(group.groups(name), Group())
        return group

    def numbers(self) -> dict[str, int | None]:
        return {each.name: each.number for each in self if isinstance(each, Word)}


Item: TypeAlias = Word | bytes | Group
STAR = Word("*")  # its group may be skipped by a reader that does not know it

_TOKEN = re.compile(
    rb"(?P<text>(?:[^\\{}]++|\\'[0-9a-fA-F]{2}|\\[\\{}])++)"
    rb"|\\(?P<name>[a-zA-Z]{1,32})(?P<number>-?[0-9]{1,10})? ?|\\(?P<symbol>.)|[{}]",
    re.DOTALL,
)
_ESCAPE = re.compile(rb"\\'(..)|\\(.)")
_CHARSETS = {0: 1252, 77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253}
_CHARSETS |= {162: 1254, 163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874}
_CHARSETS |= {238: 1250, 254: 437, 255: 850, 78: 932, 79: 949, 80: 936, 81: 950, 89: 10007}
_UTF8 = 65001
_CODECS = {10000: "mac_roman", 10007: "mac_cyrillic", 10029: "mac_latin2", 936: "gb18030"}


def parse(name: str, data: bytes) -> Group:
    stack, at = [Group()], data.index(b"{") + 1
    words: dict[bytes, Word] = {}  # shared, as a large file has millions
    while token := _TOKEN.match(data, at):
        at, source = token.end(), token[0]
        if token["text"]:
            if text := source.translate(None, b"\r\n\0"):
                stack[-1].append(_ESCAPE.sub(_unescaped, text) if b"\\" in text else text)
        elif source == b"{":
            stack[-1].append(group := Group())
            stack.append(group)
            if len(stack) > DEEPEST:
                raise too_deep(name)
        elif source == b"}":
            if len(stack) > 1:
                stack.pop()
            elif b"\\" not in data[at : at + 256]:  # some programs close a group too many
                return stack[0]
        else:
            word = words.get(source) or words.setdefault(source, _word(token))
            if word.name == "bin":
                at += max(word.number or 0, 0)
            stack[-1].append(word)
    if len(stack) > 1 and not data[-256:].rstrip(b"\0 \r\n").endswith(b"}"):
        raise damaged(name)
    return stack[0]


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return escape[2] or bytes([int(escape[1], 16)])


def _word(token: re.Match[bytes]) -> Word:
    if token["symbol"] in (b"\n", b"\r"):
        return Word("par")
    name = (token["name"] or token["symbol"]).decode("latin-1")
    return Word(name, int(token["number"]) if token["number"] else None)


class Fonts:
    """Each font has its own code page."""

    def __init__(self, root: Group) -> None:
        header = Group(root[:100]).numbers()
        pages = {"mac": 10000, "pc": 437, "pca": 850}
        page = header.get("ansicpg") or next((pages[e] for e in pages if e in header), 1252)
        self.default, self._codec = header.get("deff") or 0, _codec(page)
        self._codecs: dict[int, str] = {}
        self.symbols: dict[int, str] = {}
        number = 0
        for entry in root.find("fonttbl"):
            for item in entry if isinstance(entry, Group) else [entry]:
                match item:
                    case Word("f", int(found)):
                        number = found
                    case Word("fcharset", int(found)) if found in _CHARSETS and page != _UTF8:
                        self._codecs[number] = _codec(_CHARSETS[found])
                    case Word("cpg", int(found)):
                        self._codecs[number] = _codec(found)
                    case bytes() if symbols.family(name := item.decode("latin-1").strip("; ")):
                        self.symbols[number] = name

    def decode(self, text: bytes, font: int) -> str:
        codec = "latin-1" if font in self.symbols else self._codecs.get(font, self._codec)
        return text.decode(codec, "replace")


def _codec(page: int) -> str:
    try:
        return codecs.lookup(_CODECS.get(page, f"cp{page}")).name
    except LookupError:
        return "cp1252"
