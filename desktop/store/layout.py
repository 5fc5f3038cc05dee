"""Where the history's parts are, in a data folder and in a backup alike."""

import contextlib
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from backends.common.files import paths_in

DATABASE = "homespun.db"
KEY_FILE = "key.json"
ATTACHMENTS = "attachments"
INDEX = "index"
CACHES = "caches"
BACKUPS = "backups"
SCRATCH = ".scratch"
_TIME = "%Y-%m-%d-%H%M%S"


def older_copies(home: Path) -> list[Path]:
    """The database as it was before each migration."""
    return paths_in(home, "homespun.v[0-9]*.db")


def damaged_copies(home: Path) -> list[Path]:
    return paths_in(home, "homespun.damaged-[0-9]*.db")


def leftovers(home: Path) -> list[Path]:
    """What a kill leaves of a copy. `tmp…` is where the first release restored a backup."""
    drafts = [*paths_in(home, ".homespun.*.draft*"), *paths_in(home / BACKUPS, ".*.draft*")]
    drafts += paths_in(home / BACKUPS, "*/.*.draft*")
    restoring = paths_in(home, "tmp????????/????-??-??-??????.db")
    return [*paths_in(home, SCRATCH), *drafts, *(each.parent for each in restoring)]


class Backup(NamedTuple):
    number: int  # orders them, since a clock can be wrong. The first release's have 0.
    made_at: datetime
    path: Path

    @property
    def database(self) -> Path:
        return database_in(self.path)


def database_in(backup: Path) -> Path:
    """The first release's backups were bare databases."""
    return backup / DATABASE if backup.is_dir() else backup


def backups_in(home: Path) -> list[Backup]:
    """The newest first."""
    found = []
    for path in paths_in(home / BACKUPS, "[0-9]*"):
        time, _, number = path.name.removesuffix(".db").partition("_")
        with contextlib.suppress(ValueError):
            found.append(Backup(int(number or 0), datetime.strptime(time, _TIME), path))
    return sorted(found, reverse=True)


def next_backup(home: Path, now: datetime) -> Path:
    number = 1 + max((each.number for each in backups_in(home)), default=0)
    return home / BACKUPS / f"{now:{_TIME}}_{number}"
