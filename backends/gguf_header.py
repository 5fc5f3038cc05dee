"""Reads a GGUF file's header. The gguf package's reader takes seconds on a large vocabulary."""

import mmap
import re
import struct
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from backends.failure import HomespunError

MAX_ENTRIES = 1 << 20
MAX_ARRAY_LENGTH = 1 << 24
_KEPT_ARRAY_LENGTH = 4096  # per-layer values are kept; a vocabulary is skipped

_STRING, _ARRAY = 8, 9
_SCALARS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
SHARD_NAME = re.compile(r"(?P<stem>.+)-(?P<index>\d{5})-of-(?P<count>\d{5})\.gguf", re.IGNORECASE)

FETCH_AGAIN = "Download or copy it again."


@dataclass(frozen=True)
class GgufHeader:
    values: dict[str, Any]  # a long array is a `range` of its length
    tensor_bytes: dict[str, int]


def shard_names(name: str) -> list[str]:
    """Every file of the model that `name` belongs to, first shard first."""
    if not (shard := SHARD_NAME.fullmatch(name)):
        return [name]
    count = max(1, int(shard["count"]))
    return [f"{shard['stem']}-{index:05}-of-{count:05}.gguf" for index in range(1, count + 1)]


def cut_short(path: Path) -> HomespunError:
    return HomespunError("bad_model", f"{path} is incomplete: the file is cut short.", FETCH_AGAIN)


def read_header(path: Path) -> GgufHeader:
    with path.open("rb") as file:
        start = file.read(64)
        if not start.startswith(b"GGUF"):
            raise _not_gguf(path, start)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                return _Parser(data).header()
            except (struct.error, EOFError, OverflowError):
                raise cut_short(path) from None
            except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
                message = f"{path} has a damaged header ({error})."
                raise HomespunError("bad_model", message, FETCH_AGAIN) from None


def _not_gguf(path: Path, start: bytes) -> HomespunError:
    what, remedy = "not a GGUF model", "Choose a .gguf file or a model folder."
    if not start:
        what, remedy = "empty", FETCH_AGAIN
    elif start.startswith(b"version https://git-lfs"):
        what, remedy = "a Git LFS pointer, not the model", "Run `git lfs pull` in its folder."
    elif start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        what, remedy = "a web page, not a GGUF model", "Download it again from its direct link."
    return HomespunError("bad_model", f"{path} is {what}.", remedy)


class _Parser:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._at = 4

    def header(self) -> GgufHeader:
        version, tensor_count, value_count = self._numbers("IQQ")
        if version not in (2, 3):
            raise ValueError(f"format version {version}")
        if max(tensor_count, value_count) > MAX_ENTRIES:
            raise ValueError(f"more than {MAX_ENTRIES:,} entries")
        values = {self._string(): self._value(*self._numbers("I")) for _ in range(value_count)}
        starts = sorted(self._tensor() for _ in range(tensor_count))

        # Sizes come from the gaps between tensors, so new quantisations need no table here.
        data_size = len(self._data) - self._at - -self._at % values.get("general.alignment", 32)
        if starts and starts[-1][0] >= data_size:
            raise EOFError
        spans = pairwise([*starts, (data_size, "")])
        return GgufHeader(values, {name: end - start for (start, name), (end, _) in spans})

    def _tensor(self) -> tuple[int, str]:
        name = self._string()
        (dimensions,) = self._numbers("I")
        if dimensions > 4:
            raise ValueError(f"a tensor with {dimensions} dimensions")
        return self._numbers(f"{dimensions}QIQ")[-1], name

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._numbers(_SCALARS[kind])[0]
        item_kind, length = self._numbers("IQ")
        if item_kind == _ARRAY or length > MAX_ARRAY_LENGTH:
            raise ValueError("an array that is nested or too long")
        if length <= _KEPT_ARRAY_LENGTH:
            return [self._value(item_kind) for _ in range(length)]
        if item_kind == _STRING:
            data, at, string_length = self._data, self._at, struct.Struct("<Q").unpack_from
            for _ in range(length):
                at += 8 + string_length(data, at)[0]
            self._at = at
        else:
            self._at += length * struct.calcsize(_SCALARS[item_kind])
        return range(length)

    def _string(self) -> str:
        (length,) = self._numbers("Q")
        start, self._at = self._at, self._at + length
        if self._at > len(self._data):
            raise EOFError
        return self._data[start : self._at].decode(errors="replace")

    def _numbers(self, layout: str) -> tuple[Any, ...]:
        numbers = struct.unpack_from(f"<{layout}", self._data, self._at)
        self._at += struct.calcsize(f"<{layout}")
        return numbers
