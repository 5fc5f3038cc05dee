"""The `homespun chats` commands that back up, restore, purge and lock the history."""

from pathlib import Path

import click

from backends.common.units import count_text, timestamp
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.app import App
from desktop.cli import passphrase
from desktop.cli.home import open_chats
from desktop.cli.options import json_option
from desktop.cli.output import Reporter, print_json, print_result, tell, write
from desktop.common import paths
from desktop.store import backups, layout, purging, restore, unlocking


@click.command("empty-bin")
@click.option("--from-backups", is_flag=True, help="Remove deleted chats from the backups too.")
@json_option
def empty_bin(from_backups: bool, as_json: bool) -> None:
    """Delete the chats in the bin for good."""
    with open_chats() as saved:
        count, holding = purging.empty_bin(saved)
        changed = purging.purge_backups(saved) if from_backups else []
    holding = [each for each in holding if each not in changed]
    places = [str(each.path) for each in holding]
    sentence = f"Deleted {count_text(count, 'chat')}."
    if changed:
        sentence += f" Removed deleted chats from {count_text(len(changed), 'backup')}."
    print_result({"deleted": count, "backups": places}, sentence, as_json)
    if holding:
        tell("\n  ".join([f"{purging.still_held(holding)}:", *places]))
        tell("`homespun chats empty-bin --from-backups` removes them there too.")


@click.command("backups")
@click.option("--now", is_flag=True, help="Make one first.")
@json_option
def list_backups(now: bool, as_json: bool) -> None:
    """List the backups, the newest first. Each is a folder that can be copied by itself."""
    with open_chats() as saved:
        if now:
            backups.back_up(saved)
    found = layout.backups_in(paths.home())
    if as_json:
        print_json(
            [{"path": str(b.path), "created_at": timestamp(b.made_at.timestamp())} for b in found]
        )
    elif found:
        write("".join(f"{each.path}\n" for each in found))
    else:
        tell("No backups yet. Each day of chatting makes one, and `--now` makes one at once.")


@click.command("restore")
@click.argument("backup", type=click.Path(path_type=Path))
@json_option
def restore_backup(backup: Path, as_json: bool) -> None:
    """Bring back what a backup has and the history lacks. Nothing is removed."""
    from desktop.store import encryption

    home, backup, its_key = paths.home(), backup.absolute(), None
    with open_chats() as saved:
        key, can_inherit = saved.database.key, encryption.can_inherit_lock(saved)
    if restore.needs_its_own_key(backup, key):
        its_key = passphrase.key_of(restore.folder_of(backup), "That backup")
        if can_inherit:
            with Reporter() as reporter:
                encryption.inherit_lock(home, restore.folder_of(backup), key := its_key, reporter)
            tell("This history is now locked with that backup's passphrase.")
        elif not key:
            tell("This history is not locked. `homespun chats encrypt` locks it.")
    with App(report=tell, key=key) as app:
        restored = restore.restore(app.chats, backup, CancelToken(), its_key)
    print_result(restored._asdict(), str(restored), as_json)


@click.command()
@json_option
def encrypt(as_json: bool) -> None:
    """Lock the history, its files and its backups with a passphrase."""
    from desktop.store import encryption
    from desktop.store.keys import Key, KeyFile

    if unlocking.is_locked(home := paths.home()):
        passphrase.key_of(home)
        sentence = "The history is locked already. `homespun chats passphrase` changes how."
        print_result({"encrypted": True, "recovery_key": None}, sentence, as_json)
        return
    key_file = KeyFile.of(key := Key(), passphrase.chosen())
    with Reporter() as reporter:
        encryption.encrypt(home, key, key_file, reporter, CancelToken())
    sentence = f"The history is locked. Recovery key: {key.recovery_key}"
    print_result({"encrypted": True, "recovery_key": key.recovery_key}, sentence, as_json)
    tell(unlocking.KEEP_THE_KEY)


@click.command()
@json_option
def decrypt(as_json: bool) -> None:
    """Take the lock off the history, its files and its backups."""
    from desktop.store import encryption

    if unlocking.is_locked(home := paths.home()):
        key = passphrase.key_of(home, trusts_keychain=False)
        with Reporter() as reporter:
            encryption.decrypt(home, key, reporter, CancelToken())
    print_result({"encrypted": False}, "The history is not locked.", as_json)


@click.command("passphrase")
@json_option
def change_passphrase(as_json: bool) -> None:
    """Choose a new passphrase, given the old one or the recovery key."""
    from desktop.store import encryption

    if not unlocking.is_locked(home := paths.home()):
        raise HomespunError("usage", "The history is not locked.", "Run `homespun chats encrypt`.")
    key = passphrase.key_of(home, trusts_keychain=False)
    encryption.change_passphrase(home, key, passphrase.chosen(is_change=True))
    sentence = "The passphrase is changed. The recovery key is the same."
    print_result({"encrypted": True}, sentence, as_json)


COMMANDS = (empty_bin, list_backups, restore_backup, encrypt, decrypt, change_passphrase)
