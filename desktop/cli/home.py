"""Opens the person's data for the length of one command."""

import contextlib
from collections.abc import Iterator

from backends.protocol.failure import HomespunError
from desktop.app import App
from desktop.cli import passphrase
from desktop.cli.output import tell
from desktop.common import paths
from desktop.models.registry import ModelRegistry
from desktop.store import temporary, unlocking, upkeep
from desktop.store.chats import Chats


def open_app() -> App:
    home = paths.home()
    app = App(report=tell, key=passphrase.key_of(home) if unlocking.is_locked(home) else None)
    temporary.sweep()
    if app.database.exists:
        with contextlib.suppress(HomespunError):  # a read-only folder works as it is
            upkeep.upgrade(app.chats)
    return app


def do_chores(chats: Chats) -> None:
    """For commands that add to the history, since some people never open the window."""
    try:
        upkeep.do_chores(chats)
    except HomespunError as error:
        tell(f"No backup was made. {error}")


@contextlib.contextmanager
def open_registry() -> Iterator[ModelRegistry]:
    with open_app() as app:
        yield app.registry


@contextlib.contextmanager
def open_chats() -> Iterator[Chats]:
    with open_app() as app:
        yield app.chats
