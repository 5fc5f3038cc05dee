"""Which preambles conversations have had, as checksums, so a repeat is known after a restart."""

import contextlib
import hashlib
import time
import zlib
from array import array
from collections.abc import Iterable
from pathlib import Path

import msgspec

from backends.common.cache_folders import PREFIX_LIFE_S
from backends.common.files import replacing
from backends.common.private_files import reading_private, writing_private
from backends.runtime.slots import common_prefix_length

BLOCK = 64  # tokens. A preamble whose end varies is shared to within this many.
_MOST_KEPT = 64


class Sighting(msgspec.Struct, array_like=True):
    at: float
    # Checksums of 16 bits, which tell conversations apart and say next to nothing of one.
    opening: int
    last_question: int
    blocks: list[bytes]  # each is a checksum of everything up to a block's end


def note(
    path: Path, key: bytes, preamble: list[int], opening: int, questions: Iterable[str]
) -> tuple[int, bool]:
    """How much of the preamble another conversation had too, and whether this one is new."""
    asked = [zlib.crc32(each.encode()) & 0xFFFF for each in questions] or [0]
    new = Sighting(time.time(), opening & 0xFFFF, asked[-1], _checksums(preamble))
    earlier = [each for each in _read(path, key) if new.at - each.at < PREFIX_LIFE_S]
    # A client that drops old turns changes the opening, and may put their summary in the preamble.
    others = [e for e in earlier if e.opening != new.opening and e.last_question not in asked]
    blocks = max((common_prefix_length(each.blocks, new.blocks) for each in others), default=0)
    with (
        contextlib.suppress(OSError),  # then it is saved one conversation later
        replacing(path) as draft,
        writing_private(draft, key) as write,
    ):
        write(msgspec.msgpack.encode([*others, new][-_MOST_KEPT:]))
    return min(blocks * BLOCK, len(preamble)), len(others) == len(earlier)


def _checksums(tokens: list[int]) -> list[bytes]:
    running, checksums = hashlib.sha256(), []
    for at in range(0, len(tokens), BLOCK):
        running.update(array("i", tokens[at : at + BLOCK]))
        checksums.append(running.digest()[:6])
    return checksums


def _read(path: Path, key: bytes) -> list[Sighting]:
    try:
        with reading_private(path, key) as file:
            return msgspec.msgpack.decode(file.read(), type=list[Sighting])
    except (OSError, ValueError):
        return []
