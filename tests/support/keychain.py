"""A keychain in a folder, so that child processes share it. It has Windows' limit on size."""

import os
import time
from pathlib import Path
from urllib.parse import quote

from keyring.errors import KeyringLocked, PasswordDeleteError, PasswordSetError

from desktop.store.keychain import system_backend

FOLDER = "TEST_KEYCHAIN"


class Keychain:
    """The test's side. Its state is "open", "locked", "absent", "prompting" or "forgetful"."""

    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "entries").mkdir(parents=True, exist_ok=True)

    @property
    def state(self):
        return next((path.suffix[1:] for path in self.folder.glob("state.*")), "open")

    @state.setter
    def state(self, state):
        old = set(self.folder.glob("state.*"))
        (new := self.folder / f"state.{state}").touch()
        for path in old - {new}:
            path.unlink()

    @property
    def text(self):
        """Everything that it holds."""
        return "".join(path.read_bytes().decode() for path in (self.folder / "entries").iterdir())

    @property
    def uses(self):
        return (self.folder / "uses").stat().st_size if (self.folder / "uses").exists() else 0

    def entry(self, service):
        with (self.folder / "uses").open("a") as uses:
            uses.write(".")
        while self.state == "prompting":
            time.sleep(0.01)
        if self.state == "locked":
            raise KeyringLocked("Failed to unlock the collection!")
        return self.folder / "entries" / quote(service, safe="")


class Backend(system_backend()):
    """Homespun takes no other kind. Nothing of the real one is left to run."""

    priority = 5

    def __init__(self):
        self._keychain = Keychain(os.environ[FOLDER])
        if self._keychain.state == "absent":
            raise RuntimeError("There is no session bus.")

    def get_password(self, service, username):
        entry = self._keychain.entry(service)
        return entry.read_bytes().decode() if entry.exists() else None

    def set_password(self, service, username, password):
        entry = self._keychain.entry(service)
        if len(password.encode("utf-16-le")) > 2560:
            raise PasswordSetError("The stub received bad data.")
        if self._keychain.state != "forgetful":
            (draft := self._keychain.folder / os.urandom(8).hex()).write_bytes(password.encode())
            draft.replace(entry)

    def delete_password(self, service, username):
        if not (entry := self._keychain.entry(service)).exists():
            raise PasswordDeleteError("No such password!")
        entry.unlink()
