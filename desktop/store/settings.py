"""Typed settings, a row each, so that damage to one costs only that one."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from backends.protocol.failure import Failure, HomespunError
from desktop.store.database import Database

T = TypeVar("T")


@dataclass(frozen=True)
class Setting(Generic[T]):
    key: str
    type: Any
    default: T


class Settings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, setting: Setting[T]) -> T:
        if not self._database.exists:  # so that a model runs even where nothing can be written
            return setting.default
        rows = self._database.read("SELECT value FROM settings WHERE key = ?", setting.key)
        if not rows:
            return setting.default
        try:
            value: T = msgspec.json.decode(rows[0][0], type=setting.type)
        except (msgspec.DecodeError, TypeError, RecursionError):
            self._database.report(f"The setting “{setting.key}” was damaged, and has been reset.")
            self.set(setting, setting.default)
            return setting.default
        return value

    def set(self, setting: Setting[T], value: T) -> None:
        self.save(setting, value)

    def save(self, setting: Setting[T], value: T) -> None:
        """Returns only once the value is on the disk."""
        values = (setting.key, msgspec.json.encode(value).decode())
        self._database.write(("INSERT OR REPLACE INTO settings VALUES (?, ?)", values))

    def update(
        self, setting: Setting[T], change: Callable[[T], T], must_save: bool = False
    ) -> None:
        """Atomic between threads and processes. `change` may be called more than once."""
        database, read = self._database, "SELECT CAST(value AS BLOB) FROM settings WHERE key = ?"
        swap = (
            "INSERT INTO settings VALUES (?1, ?2) "
            "ON CONFLICT (key) DO UPDATE SET value = ?2 WHERE CAST(value AS BLOB) IS ?3"
        )
        while True:
            rows = database.read(read, setting.key) if database.exists else []
            if (new := change(old := self.get(setting))) == old:
                return
            values = (setting.key, msgspec.json.encode(new).decode(), rows[0][0] if rows else None)
            if database.write((swap, values)):
                return

    def put(self, setting: Setting[dict[str, T]], name: str, value: T | None) -> None:
        """`update` of one entry. None removes it."""

        def change(entries: dict[str, T]) -> dict[str, T]:
            others = {key: each for key, each in entries.items() if key != name}
            return others if value is None else entries | {name: value}

        self.update(setting, change)


class ForgivingSettings(Settings):
    """For the window, which must work on a full disk too. Values then stay in memory."""

    def __init__(self, database: Database, report: Callable[[Failure], None]) -> None:
        super().__init__(database)
        self._report, self._lock = report, threading.RLock()
        self._unsaved: dict[str, Any] = {}

    def get(self, setting: Setting[T]) -> T:
        with self._lock:
            key = setting.key
            value: T = self._unsaved[key] if key in self._unsaved else super().get(setting)
            return value

    def set(self, setting: Setting[T], value: T) -> None:
        with self._lock:
            try:
                self.save(setting, value)
            except HomespunError as error:
                self._hold(setting, value, error)

    def save(self, setting: Setting[T], value: T) -> None:
        with self._lock:
            super().save(setting, value)
            self._unsaved.pop(setting.key, None)

    def update(
        self, setting: Setting[T], change: Callable[[T], T], must_save: bool = False
    ) -> None:
        with self._lock:
            try:
                if setting.key in self._unsaved:
                    self.save(setting, change(self.get(setting)))
                else:
                    super().update(setting, change)
            except HomespunError as error:
                if must_save:
                    raise
                self._hold(setting, change(self.get(setting)), error)

    def _hold(self, setting: Setting[T], value: T, error: HomespunError) -> None:
        if not self._unsaved:
            self._report(error.failure)
        self._unsaved[setting.key] = value
