"""A split model answers as the whole one does, with real processes and real TLS."""

import shutil

import psutil
import pytest

from backends.convert.writer import convert
from backends.hardware.system import Memory
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, TextPart
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Convert
from backends.protocol.sampling_params import Sampling
from desktop.models.model import Model, ModelChoice
from desktop.models.overview import overview_of
from tests.support.cli import homespun, homespun_json, wait_until
from tests.support.computers import NEVER, WorkerProcess, ask, gone, load
from tests.support.data import (
    HYBRID,
    HYBRID_GGUF,
    WINDOW,
    WINDOW_GGUF,
    needs_mlx,
    random_model,
    write_adapter,
)
from tests.support.files import picture
from tests.support.pool import load as load_model
from tests.support.rig import FILLER, WILD, chat, code_chat

pytestmark = pytest.mark.slow
NAMES = ("attic", "barn")
SIX_HEADS = {
    "num_hidden_layers": 4,
    "num_attention_heads": 6,
    "num_key_value_heads": 6,
    "head_dim": 16,
    "hidden_size": 96,
    "intermediate_size": 192,
}


def conversation(loaded):
    """Each turn's tokens, and whether its prompt was mostly cached."""
    texts, turns = [], []
    for question in (f"say {FILLER * 4}", "the code is 263", "code?"):
        done, text = ask(loaded, chat(*texts, question), max_tokens=8, think=False)
        turns.append((done.tokens, done.cached_tokens > len(done.prompt_tokens) // 2))
        texts += [question, text]
    edited, _ = ask(loaded, chat(*texts[:2], "the code is 517"), max_tokens=8, think=False)
    return [*turns, (edited.tokens, edited.cached_tokens > 0)]


def assert_stop_and_seeds_hold(loaded):
    endless = Sampling(temperature=5, logit_bias=dict.fromkeys(loaded.info.end_tokens, -1000.0))
    cancel, before = CancelToken(), ask(loaded, "say otter", max_tokens=4)[0].tokens
    stopped, _ = ask(
        loaded,
        "go on",
        endless,
        max_tokens=900,
        think=False,
        cancel=cancel,
        on_text=lambda _: cancel.cancel(),
    )
    assert (stopped.finish_reason, loaded.process.alive) == ("cancelled", True)
    assert ask(loaded, "say otter", max_tokens=4)[0].tokens == before
    sampled = [ask(loaded, "hello", WILD, seed, 6, repeatable=True)[0].tokens for seed in (7, 8, 7)]
    assert sampled[0] == sampled[2] != sampled[1]


def assert_split_equals_whole(pool, workers, path, **options):
    whole = conversation(load(pool, path, context=1024))
    assert [reused for _, reused in whole] == [False, True, True, True]
    for count in (1, 2):
        loaded = load(pool, path, NAMES[:count], context=1024, **options)
        assert [share.name for share in loaded.info.shares[1:]] == list(NAMES[:count])
        assert conversation(loaded) == whole
        assert all(worker.engines for worker in workers[:count])
    assert_stop_and_seeds_hold(loaded)
    engines = [each for worker in workers for each in worker.engines]
    pool.drain(None, NEVER)
    wait_until(lambda: gone(engines))
    return loaded.info


@pytest.mark.parametrize(
    "model", ["smollm", HYBRID_GGUF, WINDOW_GGUF], ids=["smollm", "hybrid", "window"]
)
def test_llama_cpp_splits_over_two_and_three(pool, workers, model, request):
    path = request.getfixturevalue("smollm_gguf")("Q8_0") if model == "smollm" else model
    info = assert_split_equals_whole(pool, workers, path)
    assert sum(share.layers for share in info.shares) == info.layers


@needs_mlx
@pytest.mark.parametrize(("mode", "layers_held"), [("pipeline", 4), ("tensor", 12)])
def test_mlx_splits_over_two_and_three(pool, workers, tmp_path, mode, layers_held):
    path = random_model(tmp_path / "model", "qwen2", shards=2, **SIX_HEADS)
    info = assert_split_equals_whole(pool, workers, path, split_mode=mode)
    assert sum(share.layers for share in info.shares) == layers_held


@needs_mlx
def test_ranks_with_different_kinds_of_cache_rewind_together(pool, workers, tmp_path):
    path = shutil.copytree(HYBRID, tmp_path / "model")
    (path / "modeling.py").write_text("raise SystemExit")
    loaded = load(pool, path, NAMES)
    for code in (263, 517):
        assert ask(loaded, code_chat(code))[1] == f"It is {code}."
    assert ask(loaded, code_chat(517))[0].cached_tokens > 0
    assert not list(workers[0].home.rglob("*.py"))
    pool.drain(None, NEVER)
    assert load(pool, path, NAMES).sent_bytes < loaded.sent_bytes / 20


@needs_mlx
def test_what_mlx_cannot_split_is_refused_with_the_reason(pool, workers, tmp_path):
    two_heads = random_model(tmp_path / "model", num_hidden_layers=3)
    for path, reason in ((WINDOW, "its architecture"), (two_heads, "do not divide among 3")):
        with pytest.raises(HomespunError, match=f"MLX cannot split.*{reason}.*GGUF"):
            load(pool, path, NAMES)
    wait_until(lambda: not any(worker.engines for worker in workers))


def test_llama_cpp_takes_images_and_an_adapter_when_split(pool, workers, tmp_path):
    shown = Message("user", (ImagePart(picture("green")), TextPart("colour?")))
    assert "green" in ask(load(pool, HYBRID_GGUF, NAMES[:1]), (shown,), think=False)[1].lower()
    model = tmp_path / "m.gguf"
    convert(Convert(str(random_model(tmp_path / "model")), str(model), "F32"), lambda _: None)
    adapter = write_adapter("llama.cpp", tmp_path / "adapter", 1)
    plain, whole, split = (
        ask(load(pool, model, peers, adapter=path), "hello", max_tokens=8)[0].tokens
        for peers, path in (((), None), ((), adapter), (NAMES[:1], adapter))
    )
    assert plain != whole == split


def test_a_model_that_fits_here_stays_here(pool, workers):
    assert load(pool, WINDOW_GGUF).info.shares == ()


def test_a_tight_fit_stays_here_when_nobody_can_help(pool, attic, monkeypatch):
    attic.paired().stop()
    monkeypatch.setattr("backends.hardware.system.memory", lambda: Memory(10**9, 10**7))
    model, events = Model("m", str(WINDOW_GGUF), "llama.cpp"), []
    assert load_model(pool, model, LoadOptions(), events.append, NEVER).info.shares == ()
    assert any("attic cannot be reached" in getattr(event, "text", "") for event in events)


def test_a_model_too_large_for_either_runs_on_both_and_is_sent_once(
    pool, tmp_path, monkeypatch, smollm_gguf, app, registry, calibrated
):
    path = smollm_gguf("F16")
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "400MB")
    with pytest.raises(HomespunError, match="this computer has 400 MB"):
        load(pool, path, context=4096)
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "430MB")
    with WorkerProcess(tmp_path / "attic", "attic", "--memory", "400MB") as attic:
        attic.paired()
        offer = overview_of(ModelChoice(str(path)), registry, NEVER).variants[0]
        estimate = app.estimator.estimate_variant(offer, LoadOptions(context=4096), NEVER)
        assert estimate.verdict == "Fits across 2 computers"

        loaded = load(pool, path, context=4096)
        _, text = ask(loaded, "What is the capital of France?")
        assert ("Paris" in text, len(loaded.info.shares)) == (True, 2)
        engines = psutil.Process(loaded.process.pid), *attic.engines
        for engine, share in zip(engines, loaded.info.shares, strict=True):
            assert 0.75 < engine.memory_info().rss / share.size < 1.1
        assert loaded.sent_bytes > 100e6

        pool.drain(None, NEVER)
        damaged = max(attic.home.glob("computers/weights/*/*"), key=lambda f: f.stat().st_size)
        damaged.write_bytes(damaged.read_bytes()[:1000])  # as a full disk would leave it
        again = load(pool, path, context=4096)
        assert again.sent_bytes < loaded.sent_bytes / 25
        assert ask(again, "What is the capital of France?")[1] == text
        assert damaged.stat().st_size > 1000


def test_the_command_line_pairs_splits_and_forgets(attic):
    assert homespun_json("peers", "list") == []
    assert homespun("peers", "add", attic.code).stdout == "Paired with attic.\n"
    (listed,) = homespun_json("peers", "list")
    assert (listed["name"], listed["state"], listed["devices"][-1]["kind"]) == (
        "attic",
        "ready",
        "cpu",
    )
    assert listed["free"] > 0 and listed["latency_ms"] > 0
    assert homespun_json("settings", WINDOW_GGUF, "--peer", "ATTIC")["peers"] == ["attic"]
    assert "peers attic " in " ".join(homespun("settings", WINDOW_GGUF).stdout.split())
    reply = homespun_json("run", WINDOW_GGUF, "say otter", "--temp", 0)
    assert (reply["text"], reply["computers"][1]["name"]) == ("otter", "attic")
    assert homespun_json("run", WINDOW_GGUF, "say a", "--local")["computers"] == []
    assert "Choose from attic" in homespun("run", WINDOW_GGUF, "a", "--peer", "x", status=1).stderr
    homespun("peers", "remove", "attic")
    assert (
        "No paired computer is called attic" in homespun("run", WINDOW_GGUF, "a", status=1).stderr
    )
    assert "Freed" in attic.command("peers", "clear-cache").stdout
    assert not (attic.home / "computers/weights").exists()
