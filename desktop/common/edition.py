"""What an installer's build says about itself. A source folder has no such file."""

from pathlib import Path

import msgspec

FOLDER = Path(__file__).parent
LICENCES = FOLDER / "LICENCES.txt"


class Edition(msgspec.Struct, frozen=True):
    name: str = "source"  # such as `windows-x86_64-nvidia`
    backends: list[str] = []
    updates: str = ""  # the address of the folder that holds the release feed


def current() -> Edition:
    try:
        return msgspec.json.decode((FOLDER / "edition.json").read_bytes(), type=Edition)
    except FileNotFoundError:
        return Edition()
