"""Each operation that writes: the data folder that it starts from, and what must then hold."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from desktop.api.access import ACCESS, key_of
from desktop.app import App
from desktop.chat.transfer.exporter import Exporter
from desktop.chat.transfer.importer import import_chats
from desktop.common import paths
from desktop.models.model import Model
from desktop.models.relocate import move_library
from desktop.store import backups, encryption, layout, purging, removal, unlocking, upkeep
from desktop.store.chats import Chats
from desktop.store.keys import Key, KeyFile
from desktop.store.records import Project, ReplyDetails
from desktop.store.restore import restore
from tests.released.stored import RELEASED
from tests.support.data import WINDOW_GGUF
from tests.support.history import (
    add_chat,
    add_presets,
    add_project,
    attach,
    contents_of,
    places_with,
)

Acknowledge = Callable[[str], None]
KEY = Key(bytes(range(20)))
# Stretching a passphrase writes nothing, so the cheapest settings do.
_OLD_KEY_FILE = KeyFile(KEY.id, b"old", bytes(16))
_NEVER = CancelToken()
_REPLY, _LATER = Message.of("assistant", "a wren"), Message.of("user", "later")


def _quiet(_: object) -> None:
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


@contextlib.contextmanager
def opened(report: Callable[[str], None] = _quiet) -> Iterator[App]:
    with App(report, key=KEY if unlocking.is_locked(paths.home()) else None) as app:
        yield app


class Operation:
    """Whatever it does, the chats, project, presets and the backups that were there must stay."""

    is_locked = False
    expects_damage = False

    def prepare(self, outside: Path) -> None:
        """`outside` is a folder that no fault touches."""
        self.outside = outside
        if self.is_locked:
            encryption.encrypt(paths.home(), KEY, _OLD_KEY_FILE, _quiet, _NEVER)
        with opened() as app:
            add_chat(app.chats, "zebrafinch"), add_chat(app.chats, "otter")
            add_presets(app.chats, "otter"), add_project(app.chats, "otter")
            self.before = contents_of(app.chats)
            backups.back_up(app.chats)

    def run(self, acknowledge: Acknowledge) -> None:
        raise NotImplementedError

    def check(self, acknowledged: list[str]) -> None:
        reports: list[str] = []
        with opened(reports.append) as app:
            found = contents_of(app.chats)
            require(app.database.read("PRAGMA integrity_check") == [("ok",)], "it is damaged")
            require(self.expects_damage or not reports, f"it was damaged: {reports}")
            lost = [name for name, each in self.before.items() if found.get(name) != each]
            require(not lost, f"lost or changed: {lost}")
            self.check_more(app, found, acknowledged)
            is_locked = bool(app.database.key)
        require(not (is_locked and places_with("otter", paths.home())), "words are in the clear")
        self.check_backups(is_locked)

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        pass

    def check_backups(self, is_locked: bool) -> None:
        require(found := layout.backups_in(paths.home()), "the backups have gone")
        for backup in {found[0], found[-1]}:
            has_key_file = KeyFile.read(backup.path / layout.KEY_FILE) is not None
            require(has_key_file == is_locked, f"{backup.path.name} and its key file disagree")
            with self.elsewhere() as chats:
                restore(chats, backup.path, _NEVER, KEY if is_locked else None)
                self.check_restored(contents_of(chats))

    def check_restored(self, found: dict[str, Any]) -> None:
        whole = all(found.get(name) == each for name, each in self.before.items())
        require(whole, "a backup is not whole")

    @contextlib.contextmanager
    def elsewhere(self) -> Iterator[Chats]:
        home, other = paths.home(), self.outside / "elsewhere"
        shutil.rmtree(other, ignore_errors=True)
        os.environ["HOMESPUN_HOME"] = str(other)
        try:
            with App(lambda text: require(False, text)) as app:
                yield app.chats
        finally:
            os.environ["HOMESPUN_HOME"] = str(home)


class Send(Operation):
    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            chats, part = app.chats, attach(app.chats.blobs, "new.txt", "an otter's note")
            chat = chats.find("new") or chats.create("new")
            question = Message.of("user", "question", after=(part,))
            _, reply = chats.add(chat.id, None, question, Message.of("assistant", ""))
            acknowledge("")
            for text in ("An", "An otter"):
                chats.update_reply(reply.id, Message.of("assistant", text), ReplyDetails())
                acknowledge(text)

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        if acknowledged:
            whole, _, files, missing = found["new"]
            require(len(files) == 3 and not missing, "its attachment is lost")
            require(whole.messages[-1].message.text.startswith(acknowledged[-1]), "a reply is lost")


class SendLocked(Send):
    is_locked = True


class _Adding(Operation):
    """Each chat that arrives is whole, and once it has finished, all have arrived."""

    def prepare(self, outside: Path) -> None:
        super().prepare(outside)
        with self.elsewhere() as chats:
            add_chat(chats, "heron"), add_project(chats, "wren")
            shutil.copytree(backups.back_up(chats), outside / "backup")
            (outside / "export.json").write_text("".join(Exporter(chats).everything()))
            self.added = contents_of(chats)

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        for name, (whole, *_) in self.added.items():
            require(name in found or not acknowledged, f"{name} never came")
            if name in found and isinstance(whole, Project):
                require(found[name] == self.added[name], f"{name} is not whole")
            elif name in found:
                texts = [[each.message for each in w.messages] for w in (whole, found[name][0])]
                require(texts[0] == texts[1] and not found[name][3], f"{name} is not whole")


class Import(_Adding):
    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            if not import_chats(app.chats, self.outside / "export.json", _quiet, _NEVER).problems:
                acknowledge("done")


class Restore(_Adding):
    is_locked = True

    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            restore(app.chats, self.outside / "backup", _NEVER)
            acknowledge("done")


class Backup(Operation):
    def prepare(self, outside: Path) -> None:
        super().prepare(outside)
        with opened() as app:
            for _ in range(backups.KEPT - 1):
                backups.back_up(app.chats)

    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            acknowledge(backups.back_up(app.chats).name)

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        names = [each.path.name for each in layout.backups_in(paths.home())]
        require(len(names) >= backups.KEPT and set(acknowledged) <= set(names), "one has gone")


class Repair(Operation):
    expects_damage = True

    def prepare(self, outside: Path) -> None:
        super().prepare(outside)
        with paths.database().open("r+b") as file:
            file.write(bytes(100))

    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            app.chats.recent()
            acknowledge("done")

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        require(len(layout.damaged_copies(paths.home())) == 1, "the damaged file is not kept once")


class Migration(Operation):
    """The first release's data folder, with its backup and its keys."""

    def prepare(self, outside: Path) -> None:
        self.outside = outside
        shutil.copytree(RELEASED / "home", paths.home())
        with opened() as app:
            self.before, self._access = contents_of(app.chats), app.settings.get(ACCESS)
        with self.elsewhere() as chats:
            restore(chats, layout.backups_in(RELEASED / "home")[0].path, _NEVER)
            self._backed_up = contents_of(chats)
        shutil.rmtree(paths.home())
        shutil.copytree(RELEASED / "home", paths.home())

    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            app.database.write()
            upkeep.upgrade(app.chats)
            acknowledge("done")

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        require(
            key_of(app.settings, app.settings.get(ACCESS)) == self._access.key != "",
            "the API's key is lost",
        )

    def check_restored(self, found: dict[str, Any]) -> None:
        require(found == self._backed_up, "a backup is not whole")


class Purge(Operation):
    def prepare(self, outside: Path) -> None:
        super().prepare(outside)
        with opened() as app:
            app.database.copy_to(paths.home() / "homespun.v3.db")
            app.chats.delete(self.before.pop("zebrafinch title")[0].chat.id)

    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            purging.empty_bin(app.chats)
            purging.purge_backups(app.chats)
            acknowledge("done")

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        left = places_with("zebrafinch", paths.home()) if acknowledged else []
        require(not left, f"it is still in {left}")


class Erase(Operation):
    """A message with its file, and a project: each is all there, or has gone from every file."""

    def prepare(self, outside: Path) -> None:
        super().prepare(outside)
        with opened() as app:
            add_project(app.chats, "heron")
            self._question = Message.of(
                "user", "wren", after=(attach(app.chats.blobs, "a", "wren"),)
            )
            app.chats.add(app.chats.create("edited").id, None, self._question, _REPLY, _LATER)

    def run(self, acknowledge: Acknowledge) -> None:
        with opened() as app:
            chats, chat = app.chats, app.chats.require("edited")
            if (first := chats.branch(chat)[0]).message == self._question:
                removal.put_back(chats, removal.remove(chats, chat.id, first.id))
                removal.remove(chats, chat.id, first.id)
            if project := chats.projects.get("heron project"):
                chats.projects.remove(project)
            with mock.patch.object(purging, "_LONGEST_UNDO_S", -1):  # as the chores would, later
                purging.empty_bin(chats)
            acknowledge("done")

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        left = [each.message for each in app.chats.branch(app.chats.require("edited"))]
        require(left in ([_LATER], [self._question, _REPLY, _LATER]), "the chat is torn")
        require("heron chat in a project" in found, "the project's chat is lost")
        lacking = [found[name][3] for name in ("edited", "heron project") if name in found]
        require(not any(lacking), "a file is lost")
        for words in ("wren", "heron in a project", "heron instructions") if acknowledged else ():
            require(not (places := places_with(words, paths.home())), f"it is still in {places}")


class Encrypt(Operation):
    def run(self, acknowledge: Acknowledge) -> None:
        if not unlocking.is_locked(paths.home()):
            encryption.encrypt(paths.home(), KEY, _OLD_KEY_FILE, _quiet, _NEVER)
        acknowledge("done")

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        has_key_file = KeyFile.read(paths.home() / layout.KEY_FILE) is not None
        require(has_key_file == bool(app.database.key), "it and its key file disagree")
        require(not acknowledged or has_key_file != self.is_locked, "it is not converted")


class Decrypt(Encrypt):
    is_locked = True

    def run(self, acknowledge: Acknowledge) -> None:
        if unlocking.is_locked(paths.home()):
            encryption.decrypt(paths.home(), KEY, _quiet, _NEVER)
        acknowledge("done")


class ChangePassphrase(Operation):
    is_locked = True

    def run(self, acknowledge: Acknowledge) -> None:
        encryption.change_passphrase(paths.home(), KEY, "a new one")
        acknowledge("done")

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        (key_file, *others) = {KeyFile.read(path) for path in paths.home().rglob(layout.KEY_FILE)}
        require(key_file and not others, "the key files disagree")
        require(not acknowledged or key_file != _OLD_KEY_FILE, "it is not changed")


class MoveModels(Operation):
    def prepare(self, outside: Path) -> None:
        super().prepare(outside)
        with opened() as app:
            for name in ("org/a", "org/b"):
                (folder := app.registry.library.folder(name, "F16")).mkdir(parents=True)
                path = shutil.copy(WINDOW_GGUF, folder)
                app.registry.library.add(folder, Model(f"{name}:F16", str(path), "llama.cpp"))

    def run(self, acknowledge: Acknowledge) -> None:
        def on_another_disk(*_: object) -> None:
            raise OSError(errno.EXDEV, "Invalid cross-device link")

        with opened() as app, mock.patch("os.link", on_another_disk):
            acknowledge(
                str(move_library(app.registry, paths.home().parent / "disk", _quiet, _NEVER))
            )

    def check_more(self, app: App, found: dict[str, Any], acknowledged: list[str]) -> None:
        files = [Path(model.path) for model in app.registry.library.models()]
        whole = [file.read_bytes() == WINDOW_GGUF.read_bytes() for file in files]
        require(whole == [True, True], "a model is lost")
        require(all(f.is_relative_to(to) for f in files for to in acknowledged), "it has not moved")


OPERATIONS: dict[str, type[Operation]] = {
    "send": Send,
    "send-locked": SendLocked,
    "import": Import,
    "backup": Backup,
    "restore": Restore,
    "repair": Repair,
    "migration": Migration,
    "purge": Purge,
    "erase": Erase,
    "encrypt": Encrypt,
    "decrypt": Decrypt,
    "passphrase": ChangePassphrase,
    "move-models": MoveModels,
}
