"""Reads a GGUF file's header. The gguf package's reader takes seconds on a large vocabulary."""

import math
import mmap
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from backends.protocol.failure import HomespunError

MAX_ENTRIES = 100_000
MAX_ARRAY_LENGTH = 1 << 22
MAX_STRING_BYTES = 32 << 20
MAX_HEADER_BYTES = 128 << 20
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


class GgufTensor(NamedTuple):
    size: int
    values: int
    ggml_type: int
    start: int  # in the file


@dataclass(frozen=True)
class GgufHeader:
    values: dict[str, Any]  # a long array is a `range` of its length
    tensors: dict[str, GgufTensor]


def shard_names(name: str) -> list[str]:
    """Every file of the model that `name` belongs to, first shard first."""
    if not (shard := SHARD_NAME.fullmatch(name)):
        return [name]
    count = max(1, int(shard["count"]))
    return [f"{shard['stem']}-{index:05}-of-{count:05}.gguf" for index in range(1, count + 1)]


def cut_short(path: Path | str) -> HomespunError:
    return HomespunError("bad_model", f"{path} is incomplete: the file is cut short.", FETCH_AGAIN)


def read_header(path: Path, peek: bool = False) -> GgufHeader:
    """A `peek` stops at the vocabulary, and is quick enough for a list of hundreds of models."""
    with path.open("rb") as file:
        if not (size := path.stat().st_size):
            raise _not_gguf(path, b"")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return parse_header(data, size, path, lambda _: None, peek)


def read_first_tokens(path: Path, count: int) -> list[str]:
    """Of a file whose header has been read without an error."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _Parser(data, len(data), lambda _: None).first_tokens(count)


def parse_header(
    data: mmap.mmap | bytearray,
    size: int,
    source: Path | str,
    extend: Callable[[int], None],
    peek: bool = False,
) -> GgufHeader:
    """`data` is the start of a file of `size` bytes. `extend(n)` grows it to at least n."""
    extend(min(size, 64))
    if data[:4] != b"GGUF":
        raise _not_gguf(source, bytes(data[:64]))
    try:
        return _Parser(data, size, extend).header(peek)
    except (struct.error, EOFError):
        raise cut_short(source) from None
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        message = f"{source} has a damaged header ({error})."
        raise HomespunError("bad_model", message, FETCH_AGAIN) from None


def _not_gguf(path: Path | str, start: bytes) -> HomespunError:
    what, remedy = "not a GGUF model", "Choose a .gguf file or a model folder."
    if not start:
        what, remedy = "empty", FETCH_AGAIN
    elif start.startswith(b"version https://git-lfs"):
        what, remedy = "a Git LFS pointer, not the model", "Run `git lfs pull` in its folder."
    elif start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        what, remedy = "a web page, not a GGUF model", "Download it again from its direct link."
    return HomespunError("bad_model", f"{path} is {what}.", remedy)


class _Parser:
    def __init__(self, data: mmap.mmap | bytearray, size: int, extend: Callable[[int], None]):
        self._data, self._size, self._extend = data, size, extend
        self._at = 4

    def header(self, peek: bool) -> GgufHeader:
        version, tensor_count, value_count = self._numbers("IQQ")
        if version not in (2, 3):
            raise ValueError(f"format version {version}")
        if max(tensor_count, value_count) > MAX_ENTRIES:
            raise ValueError(f"it claims {max(tensor_count, value_count):,} entries")
        values: dict[str, Any] = {}
        for _ in range(value_count):
            key = self._string()
            if peek and key == "tokenizer.ggml.tokens":
                return GgufHeader(values, {})
            values[key] = self._value(*self._numbers("I"))
        starts = sorted(self._tensor() for _ in range(tensor_count))

        # Sizes come from the gaps between tensors, so new quantisations need no table here.
        data_start = self._at + -self._at % values.get("general.alignment", 32)
        data_size = self._size - data_start
        if starts and starts[-1][0] >= data_size:
            raise EOFError
        spans = pairwise([*starts, (data_size, "", 0, 0)])
        return GgufHeader(
            values,
            {
                name: GgufTensor(following[0] - start, count, ggml_type, data_start + start)
                for (start, name, count, ggml_type), following in spans
            },
        )

    def first_tokens(self, count: int) -> list[str]:
        if self.header(peek=True).tensors:  # it did not stop at a vocabulary
            return []
        _, _, length = self._numbers("IIQ")
        return [self._string() for _ in range(min(count, length))]

    def _tensor(self) -> tuple[int, str, int, int]:
        name = self._string()
        (dimensions,) = self._numbers("I")
        if dimensions > 4:
            raise ValueError(f"a tensor with {dimensions} dimensions")
        *shape, ggml_type, start = self._numbers(f"{dimensions}QIQ")
        return start, name, math.prod(shape), ggml_type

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
            self._skip_strings(length)
        else:
            self._take(length * struct.calcsize(_SCALARS[item_kind]))
        return range(length)

    def _skip_strings(self, count: int) -> None:
        data, at, length_at = self._data, self._at, struct.Struct("<Q").unpack_from
        for _ in range(count):
            try:
                at += 8 + length_at(data, at)[0]
            except (struct.error, OverflowError):
                self._require(at + 8)
                at += 8 + length_at(data, at)[0]
        self._at = at

    def _string(self) -> str:
        (length,) = self._numbers("Q")
        if length > MAX_STRING_BYTES:
            raise ValueError(f"it claims a string of {length:,} bytes")
        start = self._take(length)
        return self._data[start : self._at].decode(errors="replace")

    def _numbers(self, layout: str) -> tuple[Any, ...]:
        start = self._take(struct.calcsize(f"<{layout}"))
        return struct.unpack_from(f"<{layout}", self._data, start)

    def _take(self, count: int) -> int:
        start, self._at = self._at, self._at + count
        self._require(self._at)
        return start

    def _require(self, end: int) -> None:
        if end > MAX_HEADER_BYTES:
            raise ValueError(f"it is over {MAX_HEADER_BYTES >> 20} MiB long")
        if end > self._size:
            raise EOFError
        if end > len(self._data):
            self._extend(end)
