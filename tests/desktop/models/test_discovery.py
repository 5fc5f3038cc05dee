import json
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import platformdirs
import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.models.model import ModelChoice
from desktop.models.overview import overview_of
from tests.support.data import PROJECTOR, WINDOW_GGUF, split_gguf
from tests.support.other_apps import cache_snapshot, ollama_model, put

DATA = WINDOW_GGUF.read_bytes()
LLAMA3 = "registry.ollama.ai/library/llama3/8b"


def found(registry):
    return {model.name: model.source for model in registry.models()}


def litter(folder):
    """What lies beside real models, and is none."""
    put(folder / "mmproj-F16.gguf", PROJECTOR.read_bytes())
    put(folder / "projector.gguf", PROJECTOR.read_bytes())
    for name in (
        "mtp-a.gguf",
        "incomplete-a.gguf",
        "a.gguf.downloadInProgress",
        "downloading_a.gguf.part",
        "._a.gguf",
        "b-00001-of-00002.gguf",
    ):
        put(folder / name, DATA[:5000])
    (folder / "gone.gguf").symlink_to(folder / "nowhere")
    (folder / "loop").symlink_to(folder.parent)
    return folder


def contents(root):
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*")}


@pytest.fixture
def every_app(tmp_path):
    home, data = Path.home(), platformdirs.user_data_path()
    put(litter(home / ".lmstudio/models/org/a-GGUF") / "a-Q4_K_M.gguf", DATA)
    ollama = home / ".ollama/models"
    ollama_model(ollama, LLAMA3, DATA)
    ollama_model(ollama, "hf.co/org/b/Q8_0", DATA + b"b")
    unfinished = ollama_model(ollama, "registry.ollama.ai/library/half/latest", DATA + b"c")
    unfinished.rename(f"{unfinished}-partial")
    put(ollama / "manifests/registry.ollama.ai/library/garbled/latest", "{")
    jan = platformdirs.user_data_path("Jan", appauthor=False, roaming=True) / "data/llamacpp/models"
    put(litter(jan / "org/c") / "model.gguf", DATA)
    put(jan / "org/c/model.yml", "model_path: llamacpp/models/org/c/model.gguf")
    imported = put(tmp_path / "Mine 試験/d.gguf", DATA)
    put(jan / "d/model.yml", json.dumps({"model_path": str(imported)}))
    put(jan / "lost/model.yml", "model_path: nowhere.gguf")
    put(jan / "garbled/model.yml", "[: {")
    put(litter(data / "nomic.ai/GPT4All") / "e.Q4_0.gguf", DATA)
    put(litter(platformdirs.user_cache_path() / "llama.cpp") / "org_f-Q8_0.gguf", DATA)
    snapshot = litter(cache_snapshot("org/g", {"g-F16.gguf": DATA}))
    put(snapshot.parents[1] / "blobs/abc.incomplete", DATA[:100])
    # A repository's blob may itself be a link, into a store that they all share.
    blob = (snapshot / "g-F16.gguf").resolve()
    shared = put(snapshot.parents[2] / "blobs/ab/cdef", DATA)
    blob.unlink()
    blob.symlink_to(shared)


def test_each_apps_models_are_found_used_in_place_and_left_alone(
    every_app, registry, get, tmp_path
):
    before = contents(Path.home()) | contents(tmp_path / "hf")
    assert found(registry) == {
        "lmstudio/org/a-GGUF:Q4_K_M": "LM Studio",
        "ollama/llama3:8b": "Ollama",
        "ollama/hf.co/org/b:Q8_0": "Ollama",
        "jan/org/c": "Jan",
        "jan/d": "Jan",
        "gpt4all/e.Q4_0": "GPT4All",
        "llama.cpp/org_f-Q8_0": "llama.cpp",
        "org/g:F16": "Hugging Face cache",
    }
    for model in registry.models():
        with pytest.raises(HomespunError, match="never deletes"):
            registry.remove(model.name)
        assert get(model.name).path == model.path  # with no hub to be reached
    assert contents(Path.home()) | contents(tmp_path / "hf") == before


def test_a_repository_that_another_app_has_fetched_is_not_fetched_again(every_app, get):
    assert get("org/a-GGUF:Q4_K_M").source == get("ORG/a-gguf").source == "LM Studio"


@pytest.mark.parametrize("written", [str, json.dumps, "\ufeff{}\r\n".format])
def test_lm_studios_moved_folders_are_followed(registry, tmp_path, written):
    moved, downloads = tmp_path / "Stüdio", tmp_path / "big disk"
    put(Path.home() / ".lmstudio-home-pointer", written(str(moved)))
    put(moved / "settings.json", json.dumps({"downloadsFolder": str(downloads)}))
    split_gguf(WINDOW_GGUF, downloads / "org/repo", 3)
    (model,) = registry.models()
    assert (model.name, model.size > len(DATA)) == ("lmstudio/org/repo:F16", True)


def test_ollamas_folder_comes_from_its_database(registry, tmp_path, monkeypatch):
    monkeypatch.delenv("OLLAMA_MODELS")
    ollama_model(tmp_path / "elsewhere", LLAMA3, DATA)
    database = put(platformdirs.user_data_path("Ollama", appauthor=False) / "db.sqlite", b"")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            "CREATE TABLE settings AS SELECT ? AS models", [str(tmp_path / "elsewhere")]
        )
    assert "ollama/llama3:8b" in found(registry)
    assert list(database.parent.iterdir()) == [database]


@pytest.mark.parametrize(
    ("header", "said"),
    [
        (struct.pack("<IQQ", 3, 10**9, 1), "1,000,000,000 entries"),
        (struct.pack("<IQQQ", 3, 1, 1, 2**60), "a string of 1,152,921,504,606,846,976 bytes"),
        (struct.pack("<IQQQcIIQ", 3, 1, 1, 1, b"k", 9, 8, 2**40), "too long"),
        (b"\3\0", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_absurd_header_is_named_and_hides_no_other_model(registry, tmp_path, header, said):
    bad, good = put(tmp_path / "m/bad.gguf", b"GGUF" + header), put(tmp_path / "m/good.gguf", DATA)
    registry.link(bad.parent)
    problems = {model.path: model.problem for model in registry.models()}
    assert (problems.pop(str(good)), list(problems)) == (None, [str(bad)])
    assert str(bad) in problems[str(bad)]
    assert said in problems[str(bad)]


def test_an_added_path_is_listed_once_and_only_ever_forgotten(registry, tmp_path):
    first, *_ = shards = split_gguf(WINDOW_GGUF, tmp_path / "m", 2)
    with pytest.raises(HomespunError, match="no chat model"):
        registry.link(litter(tmp_path / "x/junk"))
    for path in (shards[1], first.parent):
        registry.link(path)
    assert found(registry) == {str(first): "Linked"}
    for path in (first, first.parent):
        assert registry.remove(str(path)) == (str(path), False)
    assert (found(registry), all(map(Path.exists, shards))) == ({}, True)


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("ollama/my-diary:latest", "Ollama"),
        ("lmstudio/org/repo:Q4_K_M", "LM Studio"),
        ("jan/notes", "Jan"),
        ("GPT4All/file", "GPT4All"),
        ("llama.cpp/file", "llama.cpp"),
    ],
)
def test_another_apps_model_that_has_gone_is_not_looked_for_on_the_hub(
    hub, get, registry, name, owner
):
    for look_up in (get, lambda text: overview_of(ModelChoice(text), registry, CancelToken())):
        with pytest.raises(HomespunError, match=f"is not among {owner}'s models"):
            look_up(name)
    assert not hub.requests
