"""The manual's pages, as blocks to draw. They are the files of `docs/`."""

import html
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from desktop.markdown.blocks import Block, split_blocks

_PACKAGE = Path(__file__).parents[1]
# The wheel and the installer put `docs/` inside the package.
FOLDER = _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.parent / "docs"
_ORDER = (
    *("window", "projects", "long-chats", "models", "documents", "long-files", "sampling"),
    *("tools", "tool-calls", "data", "speed", "computers", "api", "ollama", "agents"),
    *("command-line", "install", "performance"),
)
_FOR_DEVELOPERS = ("architecture", "building")  # reached only by links
# The parser keeps only web links, so those between pages pass through it under this address.
_INSIDE = "https://manual.invalid/"
_RELATIVE_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)(?=[\w./#-]+\))")
_PICTURE = re.compile(rf'<p><a href="{_INSIDE}([\w-]+\.(?:png|svg))">([^<]*)</a></p>')
_LINK = re.compile(rf'<a href="{_INSIDE}([^"#]*)([^"]*)">(.*?)</a>', re.DOTALL)
_HEADING = re.compile(r"<h([1-6])>")


@dataclass(frozen=True)
class Piece:
    block: Block
    text: str  # its words, or what a picture shows
    picture: Path | None = None
    level: int = 0  # of a heading

    @property
    def anchor(self) -> str:
        """As GitHub makes it."""
        return re.sub(r"[^\w -]", "", self.text.lower()).replace(" ", "-") if self.level else ""


@dataclass(frozen=True)
class Page:
    name: str  # of its file
    pieces: tuple[Piece, ...]

    @property
    def title(self) -> str:
        return self.pieces[0].text


def contents() -> dict[str, str]:
    """The title of each page for users, by its file's name, in the order for reading."""
    stems = {path.stem for path in FOLDER.glob("*.md")}.difference(_FOR_DEVELOPERS)
    ordered = [*(stem for stem in _ORDER if stem in stems), *sorted(stems.difference(_ORDER))]
    return {f"{stem}.md": _source(f"{stem}.md").partition("\n")[0].lstrip("# ") for stem in ordered}


def _source(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


@cache
def read_page(name: str) -> Page:
    return page_from(name, _source(name))


def page_from(name: str, source: str) -> Page:
    def link(found: re.Match[str]) -> str:
        file, anchor, words = found.groups()
        is_page = not file or ("/" not in file and (FOLDER / file).is_file())
        return f'<a href="{file or name}{anchor}">{words}</a>' if is_page else words

    pieces: list[Piece] = []
    for block in split_blocks(_RELATIVE_LINK.sub(_INSIDE, source)):
        content = block.content
        if block.language is not None:
            before = f"{pieces.pop().text}\n" if block.joined else ""  # Copy takes all of it
            code = before + content.replace(_INSIDE, "")
            pieces.append(Piece(replace(block, content=code, joined=False, goes_on=False), code))
        elif picture := _PICTURE.fullmatch(content):
            pieces.append(Piece(block, html.unescape(picture[2]), FOLDER / picture[1]))
        else:
            if not content.startswith("<table"):  # a reply's line breaks are meant, but not these
                content = re.sub(r"<br />\s*", " ", content)
            content = _LINK.sub(link, content).replace(_INSIDE, "")
            words = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</t[dh]>", "\n", content)))
            level = int(heading[1]) if (heading := _HEADING.match(content)) else 0
            pieces.append(Piece(replace(block, content=content), words, level=level))
    return Page(name, tuple(pieces))
