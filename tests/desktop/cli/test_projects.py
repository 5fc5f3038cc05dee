"""Projects and a chat's own model in the terminal."""

import pytest

from tests.released.test_surface import terminal  # noqa: F401 (a fixture)
from tests.support.history import places_with


@pytest.fixture
def cli(terminal):  # noqa: F811
    return terminal


@pytest.fixture
def notes(tmp_path):
    (path := tmp_path / "notes.txt").write_text("Remember that the code is 4711.")
    return path


def listed(cli):
    return {each["title"]: (each["project"], each["model"]) for each in cli.json("chats list")}


def test_add_list_change_and_remove(cli, dummy, notes, home):
    model = str(dummy())
    made = cli.json(
        "projects add", "Work", "--system=Be brief.", "--model", model, "--attach", notes
    )
    assert made == {
        "name": "Work",
        "system_prompt": "Be brief.",
        "model": model,
        "files": ["notes.txt"],
    }
    assert cli.json("projects list") == [made]
    assert "Be brief." in cli.call("projects", "list").out
    notes.write_text("zebrafinch")
    changed = cli.call("projects", "add", "Work", "--system", "Be long.", "--attach", notes)
    assert "Be brief." in changed.err and "takes the place" in changed.err
    assert cli.json("projects list") == [made | {"system_prompt": "Be long."}]
    assert cli.json("projects add", "Work", "--detach", "notes.txt", "--model=")["files"] == []
    assert cli.json("projects rm", "Work")["model"] == ""
    assert cli.json("projects list") == []
    assert all(place.startswith("backups") for place in places_with("zebrafinch", home))


def test_bad_input_makes_nothing(cli, dummy, tmp_path):
    assert "empty" in cli.call("projects", "add", " ", status=2).err
    cli.call("projects", "add", "Work", "--model", tmp_path / "absent.gguf", status=1)
    cli.call("projects", "add", "Work", "--detach", "absent", status=2)
    assert "projects list" in cli.call("projects", "rm", "Work", status=1).err
    assert (
        "no project" in cli.call("run", dummy(), "hi", "--project=Work", "--chat=C", status=1).err
    )
    assert (cli.json("projects list"), listed(cli)) == ([], {})
    assert "MODEL" in cli.call("run", status=2).err
    assert "put `-` before" in cli.call("run", "Why?", "--chat=C", status=2).err
    assert "no model yet" in cli.call("run", "-", "hi", "--chat=C", status=2).err


def test_a_run_has_the_projects_files_and_its_cached_prefix_with_no_chat(cli, dummy, notes):
    model = str(dummy())
    cli.json(
        "projects add", "Work", "--system", "Long. " * 200, "--attach", notes, "--model", model
    )
    first = cli.json("run", "-", "code?", "--project", "Work")
    assert (first["text"], first["cached_tokens"], listed(cli)) == ("It is 4711.", 0, {})
    second = cli.json("run", "say hello", "--project", "Work", "--chat", "Plans")
    assert second["text"] == "hello" and second["cached_tokens"] > 1200
    assert listed(cli) == {"Plans": ("Work", model)}
    cli.json("projects rm", "Work")
    assert listed(cli) == {"Plans": ("", model)}


def test_a_chat_goes_on_with_its_own_model_or_says_that_it_has_gone(cli, dummy):
    one, two = dummy("one", reply="One."), dummy("two", reply="Two.")
    cli.json("run", one, "hi", "--chat=C")
    cli.json("chats edit", "C", "--folder", "Old way")
    assert cli.json("projects add", "Old way", "--model", two)["model"] == str(two)
    assert cli.json("run", "--chat=C", given="hi")["text"] == "One."
    assert cli.json("run", two, "--chat=C", "--regenerate")["text"] == "Two."
    assert listed(cli) == {"C": ("Old way", str(two))}
    two.unlink()
    before = cli.json("chats export", "C")
    assert f"{two}, is not on this computer" in cli.call("run", "-", "a", "--chat=C", status=1).err
    assert cli.json("chats export", "C") == before


def test_a_missing_model_is_not_downloaded_unasked(cli, app, hub):
    app.chats.create("C", model="org/tiny:F16")
    error = cli.call("run", "-", "hi", "--chat=C", status=1).err
    assert "`homespun pull org/tiny:F16`" in error and not hub.requests
