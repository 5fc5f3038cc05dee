"""Which preambles conversations have had, as checksums, so a repeat is known after a restart."""

import contextlib
import hashlib
import time
from array import array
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
    conversation: int  # 16 bits, which tell conversations apart and say next to nothing of one
    blocks: list[bytes]  # each is a checksum of everything up to a block's end


def note(path: Path, key: bytes, preamble: list[int], conversation: int) -> tuple[int, bool]:
    """How much of the preamble another conversation had too, and whether this one is new."""
    new = Sighting(time.time(), conversation & 0xFFFF, _checksums(preamble))
    earlier = [each for each in _read(path, key) if new.at - each.at < PREFIX_LIFE_S]
    others = [each for each in earlier if each.conversation != new.conversation]
    blocks = max((common_prefix_length(each.blocks, new.blocks) for each in others), default=0)
    # A conversation has one entry, or one whose system prompt changes would push all others out.
    own = [each.blocks for each in earlier if each.conversation == new.conversation]
    if own != [new.blocks]:
        with (
            contextlib.suppress(OSError),  # then it is saved one conversation later
            replacing(path) as draft,
            writing_private(draft, key) as write,
        ):
            write(msgspec.msgpack.encode([*others, new][-_MOST_KEPT:]))
    return min(blocks * BLOCK, len(preamble)), not own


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
