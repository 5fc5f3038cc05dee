"""Where a source came from, so that a person can check it: its file's text, page and original."""

import contextlib
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.documents.library import Documents
from desktop.documents.reader import FileReader
from desktop.documents.settings import COLLECTIONS
from desktop.store.attachments import LARGEST_FILE, File, RenderedPage, Section
from desktop.store.records import Passage
from desktop.store.settings import Settings

_AROUND = 6000  # characters that are shown before and after
_PAGE = re.compile(r"pages? (\d{1,6})(–\d+)?")
# The system would run a script or a shortcut, and an imported chat can hold any file.
_SAFE_TO_OPEN = {
    *(".pdf", ".docx", ".xlsx", ".pptx", ".xls", ".odt", ".ods", ".odp", ".rtf", ".epub", ".eml"),
    *(".msg", ".txt", ".md", ".markdown", ".csv", ".tsv", ".log", ".html", ".htm", ".ipynb"),
}
_NOT_IN_NAMES = re.compile(r'[\0-\x1f<>:"/\\|?*\u202a-\u202e\u2066-\u2069]')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
_LONGEST_STEM = 60


class Excerpt(NamedTuple):
    text: str
    marks: list[tuple[int, int]]  # where the passages start and end in it


class Origin(NamedTuple):
    name: str
    excerpt: Excerpt | None  # None if the file no longer says this
    original: str = ""  # the digest of a stored copy
    path: Path | None = None  # of a file in an attached folder

    @property
    def has_file(self) -> bool:
        return bool(self.original or self.path)


def locate(
    passages: Sequence[Passage],
    parts: Sequence[AttachmentPart],
    documents: Documents,
    stored: Settings,
) -> Origin:
    """The passages share a file. Of several with its name, the latest that has them is taken."""
    name, origins = passages[0].file, []
    kept = stored.get(COLLECTIONS)
    latest = [kept[p.name].latest for p in parts if p.kind == "collection" and p.name in kept]
    for part in reversed([*parts, *latest]):
        with contextlib.suppress(HomespunError):
            for file in documents.blobs.contents(part).files:
                if file.name == name:
                    origins.append(_origin(passages, part, file, documents))
    return max(origins, key=lambda each: each.excerpt is not None, default=Origin(name, None))


def _origin(
    passages: Sequence[Passage], part: AttachmentPart, file: File, documents: Documents
) -> Origin:
    sections = documents.blobs.sections(file)
    text = "".join(each.text for each in sections)
    start = _start_of(passages[0].place, sections, text)  # the same words may come earlier too
    found = [(_find(text, each.text, start), len(each.text)) for each in passages]
    excerpt = _excerpt(text, sorted((at, at + length) for at, length in found if at >= 0))
    if part.original:
        return Origin(file.name, excerpt, part.original * documents.blobs.has(part.original))
    inner = PurePosixPath(file.name)
    folders = (
        []
        if inner.is_absolute() or ".." in inner.parts
        else documents.index.folders_with(file.sections)
    )
    paths = (Path(folder, *inner.parts) for folder in folders)
    return Origin(file.name, excerpt, path=next(filter(Path.is_file, paths), None))


def _start_of(place: str, sections: list[Section], text: str) -> int:
    if line := re.fullmatch(r"lines? (\d{1,9})(–\d+)?", place):
        return sum(len(each) + 1 for each in text.split("\n", int(line[1]))[: int(line[1]) - 1])
    return sum(len(each.text) for each in takewhile(lambda each: each.place != place, sections))


def _find(text: str, passage: str, start: int) -> int:
    at = text.find(passage, max(0, start - len(passage) + 1))
    return at if at >= 0 else text.find(passage)


def _excerpt(text: str, marks: list[tuple[int, int]]) -> Excerpt | None:
    """The marked stretches with what surrounds them."""
    shown, moved, end = "", [], 0
    for first, last in marks:
        if first - _AROUND > end:
            shown, end = f"{shown}\n\n[…]\n\n".lstrip(), first - _AROUND
        moved.append((len(shown) + first - end, len(shown) + last - end))
        shown, end = shown + text[end : last + _AROUND], max(end, last + _AROUND)
    return Excerpt(shown + "\n\n[…]" * (end < len(text)), moved) if marks else None


def rendered_page(
    origin: Origin,
    passages: Sequence[Passage],
    documents: Documents,
    width: int,
    cancel: CancelToken,
) -> RenderedPage | None:
    """For a PDF, with a box on each line of the passages."""
    if not ((page := _PAGE.fullmatch(passages[0].place)) and origin.has_file):
        return None
    with contextlib.suppress(HomespunError, OSError), FileReader() as reader:
        if origin.path and origin.path.stat().st_size > LARGEST_FILE:
            return None
        data = origin.path.read_bytes() if origin.path else documents.blobs.get(origin.original)
        return reader.render(data, int(page[1]), [each.text for each in passages], width, cancel)
    return None


def is_safe_to_open(name: str) -> bool:
    return Path(name).suffix.lower() in _SAFE_TO_OPEN


def copy_out(origin: Origin, documents: Documents) -> Path:
    """The stored original, read-only, under a name that opens it as a document or as text."""
    name = Path(_NOT_IN_NAMES.sub("_", origin.name).strip(". ") or "file")
    stem = "_" * bool(_DEVICE.match(name.stem)) + name.stem[:_LONGEST_STEM]
    suffix = name.suffix if is_safe_to_open(name.name) else f"{name.suffix[:12]}.txt"
    data = documents.blobs.get(origin.original)
    path = documents.folder_for_copies / origin.original[:16] / f"{stem}{suffix}"
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(data)
        path.chmod(0o400)  # so that nobody edits a copy that is about to go
    return path
