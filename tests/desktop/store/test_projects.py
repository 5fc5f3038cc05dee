"""Projects, summaries, models and unfinished edits, through all that keeps a history."""

import shutil
from contextlib import closing
from datetime import datetime, timedelta

import apsw
import pytest
from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.common import paths
from desktop.store import backups, cache_folders, encryption, layout, purging, schema, upkeep
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.keys import KeyFile
from desktop.store.merge_project import merge_project
from desktop.store.migrations import MIGRATIONS
from desktop.store.records import Project
from desktop.store.restore import restore
from tests.desktop.store.conftest import KEY
from tests.released.stored import RELEASED
from tests.support.history import add_project, attach, contents_of, places_with

NEVER = CancelToken()


@pytest.fixture
def elsewhere(tmp_path):
    with closing(Database(tmp_path / "elsewhere/homespun.db", pytest.fail)) as database:
        yield Chats(database)


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_every_older_schema_gains_projects_and_each_chats_model(home, chats, version):
    home.mkdir()
    with closing(apsw.Connection(str(paths.database()))) as old:
        schema.add_functions(old)
        for statement in sum(MIGRATIONS[:version], ()):
            old.execute(statement)
        old.pragma("user_version", version)
        replies = {
            "last": ['{"model":"a","engine":"mlx"}', '{"model":"b","engine":"mlx"}', "{}", None],
            "shown": ['{"model":"a","engine":"mlx"}', '{"model":"b","engine":"mlx"}'],
            "damaged": ['{"model":"a","engine":"mlx"}', '{"model":', b"\xff"],
            "imported": ['{"model":"gpt-4o"}'],
        }
        for name, details in replies.items():
            sql = (
                "INSERT INTO chats (id, title, leaf_id, created_at, updated_at) VALUES (?,?,?,1,1)"
            )
            old.execute(sql, (name, name, "shown0"))
            for number, each in enumerate(details):
                sql = "INSERT INTO messages VALUES (?, ?, NULL, 'assistant', '[]', ?, 1)"
                old.execute(sql, (f"{name}{number}", name, each))
        if version > 1:
            old.execute(
                "UPDATE chats SET folder = iif(id = 'last', 'work', 'Work/Ü') WHERE id > 'e'"
            )
    models = {chat.id: chat.model for chat in chats.recent()}
    assert models == {"last": "b", "shown": "a", "damaged": "a", "imported": ""}
    assert chats.projects.names() == (["work", "Work/Ü"] if version > 1 else [])


def test_the_released_folders_are_projects_and_its_chats_know_their_model(home, chats):
    shutil.copytree(RELEASED / "home", home)
    folders = {chat.folder for chat in chats.recent()} - {""}
    assert folders and set(chats.projects.names()) == folders
    assert chats.require("The code").model == "example/tiny-window:F16"


@pytest.mark.parametrize("table", [None, "projects"])
def test_they_are_salvaged(both_ways, chats, reports, table):
    add_project(chats, "otter")
    before, database = contents_of(chats), chats.database
    if table:  # its name is lost from the schema, so its rows are known only by their shape
        database.write(("PRAGMA writable_schema = ON", ()))
        database.write(("UPDATE sqlite_master SET sql = 'CREATE (' WHERE name = ?", (table,)))
    database.close()
    if not table:
        with database.path.open("r+b") as file:
            file.write(bytes(4096))
    assert contents_of(chats) == before
    assert "damaged" in reports[0]
    chats.create("Later", project="Made later")
    assert chats.projects.names() == ["Made later", "otter project"]


def test_they_come_back_from_a_backup(both_ways, chats, elsewhere):
    add_project(chats, "otter"), chats.projects.create("Empty")
    backup, key = backups.back_up(chats), chats.database.key
    restored = restore(elsewhere, backup, NEVER, key)
    assert str(restored).startswith("Restored 2 projects, 1 chat, 2 messages")
    assert contents_of(elsewhere) == contents_of(chats)
    assert not any(restore(elsewhere, backup, NEVER, key))


def test_a_restored_chat_finds_its_project_under_a_new_name(chats):
    project, chat = add_project(chats, "otter")
    backup = backups.back_up(chats)
    chats.projects.rename(project, "Rivers")
    chats.projects.update(project.id, system_prompt="Newer.")
    chats.delete(chat.id)
    purging.empty_bin(chats)
    restore(chats, backup, NEVER)
    assert chats.get(chat.id).folder == "Rivers"
    assert chats.projects.all() == [replace(project, name="Rivers", system_prompt="Newer.")]


def test_a_namesake_is_filled_if_it_is_bare_and_else_left_alone(chats):
    projects, theirs = chats.projects, Project("theirs", "Work", "Be brief.")
    projects.create("Work")
    assert merge_project(projects, theirs) == ("Work", True)
    assert merge_project(projects, theirs) == ("Work", False)
    other = Project("other", "Work", "Be long.")
    assert merge_project(projects, other) == ("Work (2)", True)
    assert merge_project(projects, other) == ("Work (2)", False)
    assert [each.system_prompt for each in projects.all()] == ["Be brief.", "Be long."]


def test_work_on_a_project_alone_is_backed_up(chats, home):
    project, _ = add_project(chats, "otter")
    backups.back_up(chats, datetime.now() - timedelta(days=2))
    upkeep.do_chores(chats)
    assert len(layout.backups_in(home)) == 1
    chats.projects.update(project.id, system_prompt="A day's work.")
    upkeep.do_chores(chats)
    assert len(layout.backups_in(home)) == 2


def test_they_are_locked_with_the_rest(chats, home):
    add_project(chats, "otter")
    before = contents_of(chats)
    backups.back_up(chats)
    chats.database.close()
    encryption.encrypt(home, KEY, KeyFile(KEY.id, b"", bytes(16)), lambda _: None, NEVER)
    assert places_with("otter", home) == []
    with closing(Database(paths.database(), pytest.fail, KEY)) as locked:
        assert contents_of(Chats(locked)) == before


def test_a_projects_files_stay_while_it_has_them_or_may_come_back(chats, home, monkeypatch):
    monkeypatch.setattr("desktop.store.blobs._GRACE_S", -1)
    monkeypatch.setattr(backups, "back_up_if_due", lambda _: None)
    project, chat = add_project(chats, "otter")
    before = contents_of(chats)
    kept = chats.projects.remove(project)
    upkeep.do_chores(chats)
    assert (chats.projects.all(), chats.get(chat.id).folder) == ([], "")
    chats.projects.put_back(project, kept)
    upkeep.do_chores(chats)
    assert contents_of(chats) == before
    chats.projects.update(project.id, files=(attach(chats.blobs, "new.txt", "new"),))
    upkeep.do_chores(chats)
    assert not chats.blobs.has(project.files[0].original)


def test_a_deleted_project_leaves_every_file(chats, home):
    project, chat = add_project(chats, "otter")
    chats.projects.update(project.id, system_prompt="zebrafinch")
    chats.projects.update(project.id, files=(attach(chats.blobs, "a", "zebrafinch in a file"),))
    backups.back_up(chats)
    chats.projects.remove(project)
    cache = cache_folders.project_cache(project, 1, None)
    (home / cache.folder / "model.cache").write_text("zebrafinch")
    purging.erase(chats, [project.id])
    assert {place.split("/")[0] for place in places_with("zebrafinch", home)} == {"backups"}
    (backup,) = purging.purge_backups(chats)
    assert places_with("zebrafinch", home) == []
    assert not any(restore(chats, backup.path, NEVER))
    assert len(chats.branch(chats.get(chat.id))) == 2


def test_names_are_unique_and_a_rename_takes_the_chats_along(chats):
    project, chat = add_project(chats, "otter")
    chats.projects.create("Taken")
    for name in ("Taken", " "):
        with pytest.raises(HomespunError):
            chats.projects.rename(project, name)
    chats.projects.rename(project, " Rivers ")
    assert (chats.get(chat.id).folder, chats.projects.names()) == ("Rivers", ["Rivers", "Taken"])
