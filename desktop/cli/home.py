"""Opens the person's data for the length of one command."""

import contextlib
from collections.abc import Iterator

from desktop.app import App
from desktop.cli.output import tell
from desktop.models.registry import ModelRegistry
from desktop.store.chats import Chats


def open_app() -> App:
    return App(report=tell)


@contextlib.contextmanager
def open_registry() -> Iterator[ModelRegistry]:
    with open_app() as app:
        yield app.registry


@contextlib.contextmanager
def open_chats() -> Iterator[Chats]:
    with open_app() as app:
        yield app.chats
