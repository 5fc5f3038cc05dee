import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from backends.runtime import kv_cache_files
from tests.support.data import WINDOW_GGUF
from tests.support.rig import Rig, cache_in, code_chat


def saved(model, cache, code=263, engine="dummy", **options):
    """The number of cached tokens."""
    with Rig(model, engine, **options) as rig:
        answer = rig.ask(code_chat(code), cache=cache)
        rig.scheduler.save_caches()
    assert answer.text == f"It is {code}."
    return answer.done.cached_tokens


def files(tmp_path):
    return sorted((tmp_path / "caches").glob("*/*"))


@pytest.fixture
def cache(tmp_path):
    return cache_in(tmp_path / "caches/a")


def test_a_file_is_its_owners_alone(dummy, cache, tmp_path):
    assert (saved(model := dummy(), cache), saved(model, cache) > 0) == (0, True)
    (file,) = files(tmp_path)
    assert sys.platform == "win32" or file.stat().st_mode & 0o777 == 0o600


@settings(max_examples=25)
@given(place=st.floats(0, 1, exclude_max=True), cuts=st.booleans())
def test_a_damaged_file_is_dropped(dummy, cache, tmp_path, place, cuts):
    saved(model := dummy(), cache)
    data = bytearray((file := files(tmp_path)[0]).read_bytes())
    data[int(place * len(data))] ^= 1
    file.write_bytes(data[: int(place * len(data))] if cuts else data)
    assert Rig(model, "dummy").ask(code_chat(263), cache=cache).done.cached_tokens == 0
    assert not file.exists()


def test_other_weights_or_settings_never_get_a_saved_cache(cache, tmp_path):
    model = shutil.copyfile(WINDOW_GGUF, tmp_path / "model.gguf")
    assert (
        saved(model, cache, engine="llama.cpp"),
        saved(model, cache, engine="llama.cpp") > 0,
    ) == (0, True)
    assert saved(model, cache, engine="llama.cpp", flash_attention=False) == 0
    before = model.stat()
    with model.open("r+b") as file:  # the same name and size
        file.seek(-64, os.SEEK_END)
        file.write(b"\1")
    if sys.platform != "win32":
        os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    with Rig(model, "llama.cpp", flash_attention=False) as rig:
        assert rig.ask(code_chat(263), cache=cache).done.cached_tokens == 0
    assert files(tmp_path) == []


def test_the_longest_unused_goes_when_the_budget_is_reached(dummy, cache, tmp_path):
    saved(model := dummy(), cache)
    budget = files(tmp_path)[0].stat().st_size * 5 // 2
    for age, name in enumerate("bac"):
        for file in files(tmp_path):  # the clock may be too coarse to tell them apart
            os.utime(file, (file.stat().st_mtime - 10 - age,) * 2)
        saved(model, cache_in(tmp_path / "caches" / name, budget))
    assert [file.parent.name for file in files(tmp_path)] == ["a", "c"]


def test_nothing_is_written_for_a_deleted_chat_or_on_a_full_disk(
    dummy, cache, tmp_path, monkeypatch
):
    rig = Rig(dummy(), "dummy")
    rig.ask(code_chat(263), cache=cache)
    shutil.rmtree(cache.folder)
    rig.scheduler.save_caches()
    monkeypatch.setattr(kv_cache_files.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    saved(dummy(), cache_in(tmp_path / "caches/b"))
    assert files(tmp_path) == [] and not rig.scheduler.has_unsaved_caches


def test_a_chat_that_is_left_is_saved_before_it_can_lose_its_slot(dummy, tmp_path):
    rig, codes = Rig(dummy(), "dummy"), range(100, 800, 100)
    caches = [cache_in(tmp_path / "caches" / str(code)) for code in codes]
    for _ in range(2):
        prefilled = rig.count_prefills()
        for code, cache in zip(codes, caches, strict=True):
            rig.speculative_prefill(code_chat(code), cache=cache)
            rig.drain()
        rig.scheduler.save_caches()
    assert sum(prefilled) == 0 and len(files(tmp_path)) == len(codes)


@pytest.mark.parametrize("stage", ["export", "write"])
def test_a_failed_save_is_reported_and_retried_only_on_request(
    dummy, cache, tmp_path, monkeypatch, caplog, stage
):
    rig = Rig(dummy(), "dummy")
    rig.ask(code_chat(263), cache=cache)
    with monkeypatch.context() as patch:
        owner = rig.engine if stage == "export" else kv_cache_files.KvCacheFile
        patch.setattr(owner, stage, lambda *_: 1 / 0)
        rig.scheduler.save_one_cache()
        assert not rig.scheduler.has_unsaved_caches
        with pytest.raises(HomespunError, match="ZeroDivisionError"):
            rig.scheduler.save_caches()
    assert "Saving a KV cache failed" in caplog.text and files(tmp_path) == []
    rig.scheduler.save_caches()
    assert len(files(tmp_path)) == 1
