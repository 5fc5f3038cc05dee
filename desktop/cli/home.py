"""Opens the person's data for the length of one command."""

import contextlib
from collections.abc import Iterator

from desktop.cli.output import tell
from desktop.common import paths
from desktop.models.registry import ModelRegistry
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.settings import Settings


@contextlib.contextmanager
def open_registry() -> Iterator[ModelRegistry]:
    with contextlib.closing(Database(paths.database(), tell)) as database:
        yield ModelRegistry(Settings(database))


@contextlib.contextmanager
def open_chats() -> Iterator[Chats]:
    with contextlib.closing(Database(paths.database(), tell)) as database:
        yield Chats(database)
