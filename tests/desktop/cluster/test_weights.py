"""A worker checks the weights that it has cached, or caches none."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

from backends.protocol.failure import HomespunError
from desktop.cluster import coordinator, protocol, weights
from desktop.cluster.peers import pair
from tests.support.cli import wait_until
from tests.support.computers import NEVER, ask, load
from tests.support.data import HYBRID, WINDOW_GGUF, needs_mlx


def use_a_build_without(text, folder, monkeypatch):
    """A copy of llama.cpp's libraries, in which the RPC back end never says `text`."""
    package = Path(importlib.util.find_spec("llama_cpp").origin).parent
    shutil.copytree(os.environ.get("LLAMA_CPP_LIB_PATH", package / "lib"), folder)
    for library in folder.glob("*ggml-rpc*"):
        library.write_bytes(library.read_bytes().replace(text, text.upper()))
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(folder))


@pytest.fixture
def lender(worker):
    return (pair(worker.new_code().text, "", NEVER).name,)


@pytest.mark.slow
def test_a_build_that_does_not_check_tensors_caches_none(pool, lender, tmp_path, monkeypatch):
    use_a_build_without(b"does not match its hash", tmp_path / "lib", monkeypatch)
    assert ask(load(pool, WINDOW_GGUF, lender), "say otter")[1] == "otter"
    assert weights.size_of(weights.root()) == 0


@pytest.mark.slow
def test_a_build_that_cannot_be_closed_refuses_to_lend(pool, lender, tmp_path, monkeypatch):
    use_a_build_without(b"Accepted client connection", tmp_path / "lib", monkeypatch)
    with pytest.raises(HomespunError, match=r"attic .* closed to other accounts\. Reinstall"):
        load(pool, WINDOW_GGUF, lender)


@needs_mlx
@pytest.mark.slow
def test_a_damaged_file_of_the_right_size_is_sent_again(pool, lender, monkeypatch):
    first = load(pool, HYBRID, lender)
    pool.drain(None, NEVER)
    (cached,) = weights.root().glob("*/model.safetensors")
    whole = cached.read_bytes()
    cached.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    monkeypatch.setattr(protocol, "CHECKING_S", 0)  # as if the check took long
    again = load(pool, HYBRID, lender)
    assert len(whole) <= again.sent_bytes < first.sent_bytes and cached.read_bytes() == whole
    assert ask(again, "say otter", think=False)[1] == "otter"


def test_a_file_with_no_digest_is_not_trusted(tmp_path):
    (file := tmp_path / "config.json").write_bytes(b"{}")
    assert not weights.is_intact(file, 2, lambda: None)
    weights.store(file, [b"{", b"}"])
    assert weights.is_intact(file, 2, lambda: None)


@pytest.mark.skipif(os.name == "nt", reason="Python gives no change time there")
def test_a_model_that_is_replaced_gets_a_new_key_whatever_its_date(tmp_path):
    def key_after_writing(data):
        (file := tmp_path / "model.safetensors").write_bytes(data)
        os.utime(file, (0, 0))
        return coordinator._key_of({file.name: file})

    before = key_after_writing(b"one")
    wait_until(lambda: key_after_writing(b"two") != before)
