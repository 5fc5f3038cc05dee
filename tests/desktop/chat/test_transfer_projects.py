"""Projects, summaries and models in exports and imports."""

import json

import pytest

from desktop.chat.transfer.exporter import Exporter
from desktop.store.chats import Chats
from desktop.store.database import Database
from tests.released.stored import RELEASED
from tests.support.exports import bring, chatgpt_chat, claude_chat, zipped
from tests.support.history import add_project, contents_of


@pytest.fixture
def chats(app):
    return app.chats


@pytest.fixture
def elsewhere(tmp_path):
    yield Chats(database := Database(tmp_path / "elsewhere/homespun.db", pytest.fail))
    database.close()


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "export.json").write_text(text, encoding="utf-8")
        return path

    return save


def everything(chats):
    return "".join(Exporter(chats).everything())


def test_everything_comes_back_and_twice_adds_nothing(chats, elsewhere, saved):
    project, chat = add_project(chats, "otter")
    chats.move(add_project(chats, "heron")[1].id, project.name)
    chats.projects.create("Empty")
    text = everything(chats)
    assert [each["project"] and each["project"]["name"] for each in json.loads(text)] == [
        *("otter project", None, "Empty", "heron project")
    ]
    assert str(bring(elsewhere, saved(text))) == "Imported 2 chats and 3 projects."
    assert everything(elsewhere) == text
    assert elsewhere.blobs.missing(elsewhere.projects.get("heron project").files) == []
    whole = elsewhere.whole(elsewhere.get(chat.id))
    assert (whole.chat.model, whole.summaries[0].text) == ("org/model", "otter summary")
    assert list(whole.chat.edits.values()) == ["otter edit"]
    assert str(bring(elsewhere, saved(text))) == "Imported 0 chats (2 already here)."


def test_one_chat_brings_its_project_and_keeps_out_of_a_namesake(chats, elsewhere, saved):
    project, chat = add_project(chats, "otter")
    elsewhere.projects.update(elsewhere.projects.create(project.name).id, system_prompt="Mine.")
    bring(elsewhere, saved(Exporter(chats).text(chat, "json")))
    brought = elsewhere.projects.get(elsewhere.get(chat.id).folder)
    assert (brought.name, brought.system_prompt) == ("otter project (2)", project.system_prompt)
    assert brought.files == project.files and elsewhere.blobs.missing(brought.files) == []


def test_a_copy_under_another_id_keeps_its_summary_and_edit(chats, saved):
    _, chat = add_project(chats, "otter")
    bring(chats, saved(Exporter(chats).text(chat, "json").replace(chat.id, "copy")))
    whole = chats.whole(chats.get("copy"))
    assert [*whole.chat.edits, whole.summaries[0].id] == [each.id for each in whole.messages]


def test_a_projects_missing_file_is_named(chats):
    project, _ = add_project(chats, "otter")
    chats.blobs.path(project.files[0].original).unlink()
    list((exporter := Exporter(chats)).everything())
    assert exporter.missing == [project.files[0].name]


@pytest.mark.parametrize("form", ["md", "html"])
def test_a_readable_export_names_the_model(chats, form):
    assert "Assistant (org/model)" in Exporter(chats).text(add_project(chats, "otter")[1], form)


def test_the_released_export_gains_projects_and_models(chats):
    bring(chats, RELEASED / "export.json")
    assert chats.require("The code").model == "example/tiny-window:F16"
    assert set(chats.projects.names()) == {chat.folder for chat in chats.recent()} - {""} != set()


@pytest.mark.parametrize("layout", ["one file", "a file for each"])
def test_claudes_projects(chats, tmp_path, layout):
    docs = [{"filename": "tides.md", "content": "High at six."}, {"filename": "empty"}, None]
    projects = [
        {"uuid": "s", "name": "How to use", "prompt_template": "", "is_starter_project": True},
        {"uuid": "b", "name": "Boat", "prompt_template": "Be brief.", "docs": docs},
        {"uuid": "c", "name": "Boat\0\n", "prompt_template": "Be long.", "docs": None},
    ]
    files = {f"projects/{each['uuid']}.json": each for each in projects}
    files = {"projects.json": projects} if layout == "one file" else files
    chat = claude_chat() | {"project": {"uuid": "b", "name": "Boat"}}
    path = zipped(tmp_path / "a.zip", {"conversations.json": [chat], **files})
    report = bring(chats, path)
    assert (str(report), report.problems) == ("Imported 1 chat and 2 projects.", [])
    boat, other = chats.projects.all()
    assert (boat.system_prompt, other.name) == ("Be brief.", "Boat (2)")
    assert [(p.name, chats.blobs.get(p.original)) for p in boat.files] == [
        ("tides.md", b"High at six.")
    ]
    assert (chats.require("Port").folder, chats.require("Port").model) == ("Boat", "")
    before = contents_of(chats)
    assert (bring(chats, path).projects, contents_of(chats)) == (0, before)


def test_chatgpts_projects_keep_their_chats_together_through_a_rename(chats, saved):
    def export(**ids):
        return saved(json.dumps([chatgpt_chat(t) | {"gizmo_id": key} for t, key in ids.items()]))

    bring(chats, export(one="g-p-0123456789ab", gpt="g-custom", plain=None))
    (project,) = chats.projects.all()
    assert project.name == "ChatGPT project 01234567"
    chats.projects.rename(project, "Paris")
    bring(chats, export(one="g-p-0123456789ab", two="g-p-0123456789ab"))
    folders = {chat.title: chat.folder for chat in chats.recent()}
    assert folders == {"one": "Paris", "two": "Paris", "gpt": "", "plain": ""}
    assert chats.projects.names() == ["Paris"]
