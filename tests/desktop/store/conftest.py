from contextlib import closing

import pytest

from desktop.common import paths
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.keys import Key, KeyFile

KEY = Key(b"a seeded secret.....")


@pytest.fixture
def reports():
    return []


@pytest.fixture(params=["plain", "locked"])
def both_ways(request, home):
    """Request it before `chats` to run a test on a locked history too."""
    if request.param == "locked":
        home.mkdir()
        KeyFile(KEY.id, b"", bytes(16)).write(home / "key.json")


@pytest.fixture
def database(reports, home):
    key = KEY if (home / "key.json").exists() else None
    with closing(Database(paths.database(), reports.append, key)) as opened:
        yield opened


@pytest.fixture
def chats(database):
    return Chats(database)
