"""Listings go on when a folder is deleted between two of their steps."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from desktop.models import hf_cache, other_apps, scan
from desktop.models.hub.partial import bytes_held
from desktop.models.model import Model
from desktop.store import backups, cache_folders, layout
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.database import Database
from tests.support.data import WINDOW_GGUF
from tests.support.other_apps import ollama_model, put

DATA = WINDOW_GGUF.read_bytes()


def answers_while_deleted(doomed, look):
    """What `look` gives when `doomed` goes just before its first use, its second, and so on."""
    answers, uses_left = [], 0
    spare = shutil.copytree(doomed, Path.home() / "spare")

    def deleting_first(call):
        def wrapper(path=".", *arguments, **keywords):
            nonlocal uses_left
            if not isinstance(path, int) and Path(path).is_relative_to(doomed):
                uses_left -= 1
                if uses_left == -1:
                    shutil.rmtree(doomed)
            return call(path, *arguments, **keywords)

        return wrapper

    while True:
        uses_left = len(answers)
        with pytest.MonkeyPatch.context() as patch:
            for name in ("scandir", "listdir", "stat", "lstat"):
                patch.setattr(os, name, deleting_first(getattr(os, name)))
            patch.setattr(Path, "open", deleting_first(Path.open))
            answer = look()
        if doomed.exists():
            assert answers, "it never looked there"
            return answers
        answers.append(answer)
        shutil.copytree(spare, doomed)


def sound_names(models):
    """Every one, so that a deleted model that is listed as damaged shows."""
    return {model.problem or model.name for model in models}


@pytest.mark.parametrize("doomed", ["gone", "gone/model", "gone/model/F16"])
def test_the_library(library, doomed):
    for name in ("gone/model", "kept/model"):
        put(file := library.folder(name, "F16") / "m.gguf", DATA)
        library.add(file.parent, Model(name, str(file), "llama.cpp", len(DATA)))

    def look():
        library.unfinished()
        return sound_names(library.models())

    for names in answers_while_deleted(library.root / doomed, look):
        assert names - {"gone/model"} == {"kept/model"}


def test_a_linked_folder(tmp_path):
    gone, kept = files = [tmp_path / "linked" / name / "m.gguf" for name in ("gone", "kept")]
    for file in files:
        put(file, DATA)
    for names in answers_while_deleted(
        gone.parent, lambda: sound_names(scan.models_in(tmp_path / "linked", ""))
    ):
        assert names - {str(gone)} == {str(kept)}


def test_another_apps_models():
    gone, kept = Path.home() / ".ollama/models", Path.home() / ".cache/gpt4all"
    blob = ollama_model(gone, "registry.ollama.ai/library/gone/1b", DATA)
    put(kept / "kept.gguf", DATA)
    for names in answers_while_deleted(blob.parent, lambda: sound_names(other_apps.found_models())):
        assert names - {"ollama/gone:1b"} == {"gpt4all/kept"}


def test_the_hugging_face_cache():
    snapshots = Path(os.environ["HF_HOME"], "hub/models--org--tiny/snapshots")
    for name in ("gone", "kept"):
        put(snapshots / name / "m.gguf", b"")
    for found in answers_while_deleted(
        snapshots / "gone", lambda: hf_cache.snapshots("org/tiny", None)
    ):
        assert snapshots / "kept" in found


def test_an_unfinished_download(tmp_path):
    put(tmp_path / "F16/original/config.json", b"12")
    put(tmp_path / "F16/shard.gguf", b"12345")
    sizes = answers_while_deleted(tmp_path / "F16/original", lambda: bytes_held(tmp_path / "F16"))
    assert set(sizes) == {5}


def test_prompt_caches():
    put(cache_folders.root() / "gone/a.cache", b"12")
    put(cache_folders.root() / "kept/a.cache", b"12345")
    assert set(answers_while_deleted(cache_folders.root() / "gone", cache_folders.size)) == {5}


def test_attachments(home):
    blobs = Blobs(home / "attachments")
    digest = blobs.put(b"recent")
    removed = answers_while_deleted(blobs.root / digest[:2], lambda: blobs.remove({digest}))
    assert not any(removed)


def test_backups(home):
    with contextlib.closing(Database(home / "chats.db", pytest.fail)) as database:
        chats = Chats(database)
        folder = backups.back_up(chats).parent
        assert not any(answers_while_deleted(folder, lambda: layout.backups_in(home)))
