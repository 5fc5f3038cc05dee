"""Replies that share a forward pass on a model that MLX has split."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from backends.protocol.cancel import CancelToken
from tests.support.architectures.fingerprint import distance, scripted
from tests.support.computers import ask, load
from tests.support.data import HYBRID, needs_mlx, random_model

pytestmark = [needs_mlx, pytest.mark.slow]


@pytest.mark.parametrize("mode", ["pipeline", "tensor"])
def test_a_reply_joins_and_leaves_another_on_every_rank(pool, workers, tmp_path, mode):
    path = HYBRID if mode == "pipeline" else random_model(tmp_path / "model", "qwen2", shards=2)
    loaded = load(pool, path, ("attic",), context=2048, split_mode=mode)
    alone, _ = ask(loaded, "say otter", **scripted(speculates=False))
    writing, cancel = threading.Event(), CancelToken()
    with ThreadPoolExecutor(1) as thread:
        options = scripted(2000, cancel=cancel, on_text=lambda _: writing.set(), think=False)
        longer = thread.submit(ask, loaded, "the code is 263", **options)
        assert writing.wait(60)
        joined, _ = ask(loaded, "say otter", **scripted())
        cancel.cancel()
    left, _ = longer.result()
    assert left.finish_reason == "cancelled"
    assert distance(joined, alone) < 0.02
    again, _ = ask(loaded, "the code is 263", **scripted(len(left.tokens), think=False))
    assert distance(left, again) < 0.02
