"""A reply's Markdown as sentences to speak."""

import re
from collections.abc import Iterable, Iterator

from markdown_it.token import Token

from desktop.markdown.parser import block_tokens, inline_tokens

CODE, FORMULA = "Code block.", "Formula."
_END = re.compile(r"""[.!?…؟।]["'”’)]*\s+(?=\S)|[。！？][”」』）]*+(?=.)""")
_ABBREVIATION = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|No|Fig|vs|e\.g|i\.e|[A-Z]))\.\s+$")
_ADDRESS = re.compile(r"https?://(?:www\.)?([^\s/]+)(?:\S*[^\s.,;:!?)])?")
# Marks that are not closed yet, and emoji, whose names a voice would read.
_SILENT = re.compile(
    r"\*\*+|(?<!\S)\*(?=\S)|`+|~~|[\U0001f000-\U0001faff\u2600-\u27bf\ufe0f\u200d]"
)


def sentences(markdown: str, is_whole: bool = True) -> list[str]:
    """While it is being written, only those that will not change."""
    found = [sentence for block in _blocks(markdown) for sentence in _split(block)]
    return found if is_whole or found[-1:] == [CODE] else found[:-1]


def _blocks(markdown: str) -> Iterator[str]:
    environment: dict[str, object] = {}
    cells: list[str] | None = None
    for token in block_tokens(markdown, environment):
        if token.type == "inline":
            text = "".join(_words(inline_tokens(token.content, environment)))
            yield from [text] if cells is None else ()
            cells = None if cells is None else [*cells, text]
        elif token.type == "tr_open":
            cells = []
        elif token.type == "tr_close":
            yield ", ".join(filter(None, cells or ()))
            cells = None
        elif token.type == "formula_block" or token.info.strip() == "math":
            yield FORMULA
        elif token.type in ("fence", "code_block"):
            yield CODE


def _words(tokens: Iterable[Token]) -> Iterator[str]:
    is_struck = False
    for token in tokens:
        is_struck = token.type == "s_open" or (is_struck and token.type != "s_close")
        if token.type.endswith("break"):
            yield " "
        elif token.type.startswith("formula") and re.search(r"[\\^_{]", token.content):
            yield "formula"
        elif not is_struck:
            yield token.content


def _split(text: str) -> Iterator[str]:
    text, start = " ".join(_SILENT.sub("", _ADDRESS.sub(r"\1", text)).split()), 0
    ends = (
        end.end()
        for end in _END.finditer(text)
        if not (
            text[end.end()].islower()
            or _ABBREVIATION.search(text[max(0, end.end() - 8) : end.end()])
        )
    )
    for end in (*ends, len(text)):
        if any(map(str.isalnum, sentence := text[start:end].strip())):
            yield sentence
        start = end
