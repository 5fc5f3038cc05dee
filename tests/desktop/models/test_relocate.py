import errno
import os
import shutil
from pathlib import Path

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from desktop.models.relocate import move_library
from tests.support.data import WINDOW_GGUF
from tests.support.other_apps import put

DATA = WINDOW_GGUF.read_bytes()


@pytest.fixture(autouse=True)
def two_models(hub, get):
    for name in ("org/a", "org/b", "org/c"):
        hub.repositories[name] = {"m-F16.gguf": DATA}
    get("org/a"), get("org/b")


@pytest.fixture
def other_disk(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)


def held(registry, folder):
    return [
        Path(m.path).is_relative_to(folder) and Path(m.path).read_bytes() == DATA
        for m in registry.models()
    ]


def test_a_folder_that_holds_other_things_gets_one_of_its_own(registry, get, tmp_path):
    old, letter = registry.library.root, put(tmp_path / "Documents/a/b/c/letter.txt", "mine")
    move_library(registry, tmp_path / "Documents", lambda _: None, CancelToken())
    get("org/c")
    assert held(registry, tmp_path / "Documents/Homespun models") == [True] * 3
    assert (list(old.rglob("*.gguf")), letter.exists(), registry.library.unfinished()) == (
        [],
        True,
        {},
    )


def test_a_move_that_is_cut_off_loses_nothing_and_can_be_repeated(registry, other_disk, tmp_path):
    old, cancel = registry.library.root, CancelToken()
    with pytest.raises(Cancelled):
        move_library(registry, tmp_path / "new", lambda _: cancel.cancel(), cancel)
    assert held(registry, old) == [True] * 2
    assert list((tmp_path / "new").rglob("*.gguf")) == []
    move_library(registry, tmp_path / "new", lambda _: None, CancelToken())
    assert held(registry, tmp_path / "new") == [True] * 2


def test_an_unplugged_disk_is_named_and_not_written_over(registry, get, tmp_path):
    move_library(registry, tmp_path / "usb", lambda _: None, CancelToken())
    shutil.move(tmp_path / "usb", tmp_path / "unplugged")
    with pytest.raises(HomespunError, match=r"usb is missing.*Plug in"):
        get("org/a")
    assert not (tmp_path / "usb").exists()


def copied(registry, tmp_path):
    """The weights of the first model, in a copy of the whole folder."""
    shutil.copytree(registry.library.root, tmp_path / "new")
    return next((tmp_path / "new/org/a").rglob("*.gguf"))


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("fault", ["cut", "zeroed", "absent", "link", "linked folder"])
def test_a_bad_copy_at_the_destination_never_costs_the_original(
    registry, tmp_path, request, fault, links
):
    links or request.getfixturevalue("other_disk")
    original, copy = Path(registry.models()[0].path), copied(registry, tmp_path)
    copy.unlink()
    if fault in ("cut", "zeroed"):
        copy.write_bytes(DATA[:-1000] + b"\xff" * 1000 * (fault == "zeroed"))
    elif fault == "link":
        copy.symlink_to(original)
    elif fault == "linked folder":
        shutil.rmtree(copy.parent)
        copy.parent.symlink_to(original.parent)
    move_library(registry, tmp_path / "new", lambda _: None, CancelToken())
    assert held(registry, tmp_path / "new") == [True] * 2


def test_a_copy_that_the_disk_garbles_stops_the_move(registry, other_disk, tmp_path, monkeypatch):
    old = registry.library.root
    monkeypatch.setattr(os, "fsync", lambda handle: os.ftruncate(handle, 10))
    with pytest.raises(HomespunError, match="differs, so nothing was moved"):
        move_library(registry, tmp_path / "new", lambda _: None, CancelToken())
    assert held(registry, old) == [True] * 2


def test_two_versions_of_a_model_both_stay(registry, tmp_path):
    old, copy = registry.library.root, copied(registry, tmp_path)
    copy.write_bytes(DATA + b"newer")
    manifest = copy.with_name("homespun-model.json")
    manifest.write_text(manifest.read_text().replace('"revision":"', '"revision":"0'))
    with pytest.raises(HomespunError, match="another version of org/a"):
        move_library(registry, tmp_path / "new", lambda _: None, CancelToken())
    assert (held(registry, old), copy.read_bytes()) == ([True] * 2, DATA + b"newer")


def test_a_cut_file_is_listed_as_unfinished_and_a_pull_mends_it(registry, get):
    Path(registry.models()[0].path).write_bytes(DATA[:-1])
    assert [model.name for model in registry.models()] == ["org/b:F16"]
    assert [choice.text for choice in registry.library.unfinished()] == ["org/a:F16"]
    get("org/a")
    assert held(registry, registry.library.root) == [True] * 2
