"""What is read from a file. These are stored: fields may be added, but never renamed."""

import msgspec

LARGEST_FILE = 100_000_000
LONGEST_TEXT = 16_000_000  # characters from one file
READER = 1  # raise it when files are read better, so that stored ones are read again


class Section(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file's text is its sections, joined with nothing between."""

    text: str
    place: str = ""  # such as a page. With none, lines are counted.
    heading: str = ""
    is_menu: bool = False  # a table of contents has every keyword and no answer


class Reading(msgspec.Struct, rename={"images": "pictures"}):
    sections: list[Section] = []
    images: list[tuple[str, bytes]] = []  # a scanned page has its place
    left_out: list[str] = []
    encoding: str = ""  # if it was guessed or chosen
    cautions: list[str] = []  # about what is in it, yet easy to overlook


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    sections: str  # a digest
    characters: int


class StoredImage(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: str
    place: str = ""


class Cue(msgspec.Struct, frozen=True, array_like=True):
    start: float  # seconds into a recording
    end: float
    text: str


class Contents(msgspec.Struct, frozen=True, omit_defaults=True, rename={"images": "pictures"}):
    files: tuple[File, ...] = ()
    images: tuple[StoredImage, ...] = ()
    left_out: tuple[str, ...] = ()
    encoding: str = ""
    reader: int = 0
    cautions: tuple[str, ...] = ()
    start_of: str = ""  # the digest of a large table, of which `files` has only the first rows
    cues: tuple[Cue, ...] = ()  # a recording's transcript, with its times

    @property
    def characters(self) -> int:
        return sum(file.characters for file in self.files)


class RenderedPage(msgspec.Struct, frozen=True):
    png: bytes
    pages: int  # in the whole file
    boxes: list[tuple[int, int, int, int]]  # a passage's lines: left, top, right, bottom in pixels
