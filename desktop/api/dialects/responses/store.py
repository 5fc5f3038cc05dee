"""The latest responses and their items. They are never written to the disk."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from desktop.api.dialect import Json
from desktop.api.errors import ApiError

T = TypeVar("T")
MAX_STORED, MAX_STORED_BYTES = 100, 32_000_000
# An agent refers to the items of all its steps, so they outlast their responses.
MAX_ITEMS, MAX_ITEM_BYTES = 5000, 16_000_000


class _Recent(Generic[T]):
    def __init__(self, most: int, most_bytes: int) -> None:
        self._most, self._most_bytes, self._bytes = most, most_bytes, 0
        self._entries: dict[str, tuple[T, int]] = {}

    def get(self, key: str) -> T | None:
        if entry := self._entries.pop(key, None):
            self._entries[key] = entry
        return entry[0] if entry else None

    def put(self, key: str, value: T, size: int) -> None:
        if size <= self._most_bytes:
            self._entries[key] = value, size
            self._bytes += size
        while len(self._entries) > self._most or self._bytes > self._most_bytes:
            self.remove(next(iter(self._entries)))

    def remove(self, key: str) -> None:
        self._bytes -= self._entries.pop(key, (None, 0))[1]


@dataclass(frozen=True)
class StoredResponse:
    """As JSON, which takes a known amount of memory."""

    body: bytes
    input: bytes  # with the items of the responses before it

    @property
    def input_items(self) -> list[Json]:
        return msgspec.json.decode(self.input, type=list[Json])

    @property
    def output_items(self) -> Sequence[Json]:
        return msgspec.json.decode(self.body, type=_Output).output


class _Output(msgspec.Struct):
    output: list[Json]


class ResponseStore:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._responses = _Recent[StoredResponse](MAX_STORED, MAX_STORED_BYTES)
        self._items = _Recent[bytes](MAX_ITEMS, MAX_ITEM_BYTES)

    def add(self, response: Json, input_items: bytes) -> None:
        stored = StoredResponse(msgspec.json.encode(response), input_items)
        with self._lock:
            self._responses.put(response["id"], stored, len(stored.body) + len(input_items))
            for item in response["output"]:
                self._items.put(item["id"], data := msgspec.json.encode(item), len(data))

    def find(self, response_id: str) -> StoredResponse | None:
        with self._lock:
            return self._responses.get(response_id)

    def get(self, response_id: str) -> StoredResponse:
        if not (stored := self.find(response_id)):
            raise ApiError(f"No response with the id “{response_id[:80]}” is kept.", 404)
        return stored

    def item(self, item_id: str) -> bytes | None:
        with self._lock:
            return self._items.get(item_id)

    def remove(self, response_id: str) -> None:
        items = self.get(response_id).output_items
        with self._lock:
            self._responses.remove(response_id)
            for item in items:
                self._items.remove(item["id"])
