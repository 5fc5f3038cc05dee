"""Typed settings, a row each, so that damage to one costs only that one."""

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


class ForgivingSettings(Settings):
    """For the window, which must work on a full disk too. `set` then holds values in memory."""

    def __init__(self, database: Database, report: Callable[[Failure], None]) -> None:
        super().__init__(database)
        self._report = report
        self._unsaved: dict[str, Any] = {}

    def get(self, setting: Setting[T]) -> T:
        value: T = (
            self._unsaved[setting.key] if setting.key in self._unsaved else super().get(setting)
        )
        return value

    def set(self, setting: Setting[T], value: T) -> None:
        try:
            self.save(setting, value)
            self._unsaved.pop(setting.key, None)
        except HomespunError as error:
            if not self._unsaved:
                self._report(error.failure)
            self._unsaved[setting.key] = value
