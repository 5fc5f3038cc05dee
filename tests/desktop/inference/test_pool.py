"""The pool with real engine processes."""

import os
import shutil

import psutil
import pytest

from backends.client import EngineProcess
from backends.engines.llama import library
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Notice, Progress, Started
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import (
    ChatPrompt,
    Embed,
    Generate,
    Priority,
    Rerank,
    ShareCores,
    Transcribe,
)
from backends.protocol.sampling_params import Sampling
from desktop import app as app_module
from desktop.chat.reply_writer import ReplyWriter
from desktop.inference import pool as pool_module
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.search_models import EncoderRunner, SearchModel
from desktop.inference.speech_runner import SpeechRunner
from desktop.models.model import Model
from tests.support.cli import wait_until
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF
from tests.support.pool import lease, load, model_at

GB = 10**9
NEVER = CancelToken()


def quiet(_):
    pass


@pytest.fixture
def pool(app, monkeypatch):
    monkeypatch.setattr(pool_module, "SWEEP_INTERVAL_S", 0.02)
    return app.pool


@pytest.fixture
def sized(dummy, monkeypatch):
    """Makes models on a computer with 2.5 GB."""
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "2.5GB")
    return lambda name, gb, **more: model_at(dummy(name, weight_bytes=int(gb * GB), **more))


def names(pool):
    return sorted(runner.model.name for runner in pool.loaded(ChatRunner))


def test_a_gpu_driver_that_aborts_falls_back_to_the_cpu(pool, dummy):
    events = []
    assert load(pool, model_at(dummy(gpu="aborts")), None, events.append).info.device == "cpu"
    assert [event.topic for event in events if isinstance(event, Notice)] == ["gpu_failed"]


def test_a_crash_while_loading_is_told_to_all_who_wait(pool, dummy):
    model = model_at(dummy(abort_on_load=True))
    for waiting in (lease(pool, model), lease(pool, model, priority=Priority.API)):
        with waiting, pytest.raises(HomespunError, match="it crashed"):
            waiting.wait(quiet, NEVER)


def test_an_engine_whose_gpu_refuses_every_pass_is_replaced(pool, dummy, monkeypatch):
    def refuse(*_):
        raise library.run_error(-3)

    broken = load(pool, model := model_at(dummy()))
    monkeypatch.setattr(broken.process, "run", refuse)
    with pytest.raises(HomespunError, match="code -3"):
        broken.generate(None, lambda _: None, CancelToken())
    assert (broken.alive, load(pool, model).alive) == (False, True)


def test_a_model_is_loaded_once_and_a_dead_one_is_replaced(pool, dummy):
    first = load(pool, model := model_at(dummy()))
    assert load(pool, model) is first
    psutil.Process(first.process.pid).kill()
    wait_until(lambda: not first.alive)
    assert load(pool, model).alive and not first.is_retired


def test_other_settings_replace_the_model(pool, dummy):
    first = load(pool, model := model_at(dummy()))
    assert load(pool, model, LoadOptions(context=256)).info.context == 256
    assert not first.alive


def test_models_stay_while_they_fit_and_the_least_recently_used_leaves(pool, sized):
    a, b, c = sized("a", 0.9), sized("b", 0.9), sized("c", 0.9)
    first, second = load(pool, a), load(pool, b)
    assert load(pool, a) is first and names(pool) == ["a", "b"]
    load(pool, c)
    assert names(pool) == ["a", "c"] and not psutil.pid_exists(second.process.pid)


def test_a_model_that_can_never_load_evicts_nothing(pool, sized, tmp_path):
    load(pool, sized("a", 0.9))
    (broken := tmp_path / "broken.gguf").write_text("hello")
    for model, said in ((sized("vast", 50), "this computer has"), (model_at(broken), "not a GGUF")):
        with pytest.raises(HomespunError, match=said):
            load(pool, model)
    assert names(pool) == ["a"]


@pytest.mark.slow
def test_a_program_waits_for_a_reply_and_the_window_preempts_a_program(pool, sized):
    a, b = sized("a", 1.5), sized("b", 1.5)
    replying, program = lease(pool, a), lease(pool, b, priority=Priority.API)
    first = replying.wait(quiet, NEVER)

    def finish_the_reply(event):
        if event == Progress("load", note="waiting for a reply to finish"):
            assert first.alive
            replying.release()

    with program:
        second = program.wait(finish_the_reply, NEVER)
        assert not first.alive
        assert load(pool, a).alive and not second.alive
    assert "the window needed its memory" in wait_until(lambda: second.process.death).message


def test_unloading_waits_for_the_reply_and_never_for_the_engine(pool, dummy):
    with lease(pool, model := model_at(dummy())) as held:
        runner = held.wait(quiet, NEVER)
        engine = psutil.Process(runner.process.pid)
        engine.suspend()
        pool.unload(model.path)
    assert (names(pool), runner.alive) == ([], True)
    engine.resume()
    pool.drain(model.path, NEVER)
    assert not engine.is_running()


@pytest.mark.parametrize("kind", ["speech", "embedding", "reranking"])
def test_a_search_or_speech_model_divides_the_cores_with_a_reply(kind, pool, monkeypatch, request):
    name, runner_kind, work = {
        "speech": ("whisper_gguf", SpeechRunner, Transcribe(bytes(32_000), "en", is_draft=True)),
        "embedding": ("minilm_gguf", EncoderRunner, Embed(["otter"], True)),
        "reranking": ("reranker_gguf", EncoderRunner, Rerank("otter", ["river"])),
    }[kind]
    model = Model(name, str(request.getfixturevalue(name)), "llama.cpp", kind=kind)
    told, send, chat, results = [], EngineProcess.send, load(pool, model_at(WINDOW_GGUF)), []
    monkeypatch.setattr(EngineProcess, "send", lambda *both: (told.append(both), send(*both)))
    with pool.request(runner_kind, model, LoadOptions(), Priority.API) as leased:
        other = leased.wait(print, NEVER)

        def meanwhile(event):
            if isinstance(event, Started):
                results.append(other.compute(work, print, NEVER))

        question = ChatPrompt((Message.of("user", "say otter"),))
        chat.generate(Generate(question, Sampling(temperature=0), 0), meanwhile, NEVER)
        assert len(results) == 1 and other.process.run(ShareCores(1), print, NEVER) is None
    for runner in (chat, other):
        assert [sent.engines for process, sent in told if process is runner.process] == [2, 1]


def test_engines_that_generate_together_divide_the_cores(pool, monkeypatch):
    told, send = [], EngineProcess.send
    monkeypatch.setattr(EngineProcess, "send", lambda *both: (told.append(both), send(*both)))
    first, second = (load(pool, model_at(path)) for path in (HYBRID_GGUF, WINDOW_GGUF))
    question = ChatPrompt((Message.of("user", "say otter"),))
    request, texts = Generate(question, Sampling(temperature=0), 0), []

    def ask(runner, on_start=lambda: None):
        writer = ReplyWriter(runner, request)
        writer.run(lambda event: isinstance(event, Started) and on_start(), NEVER)
        texts.append(writer.text)

    ask(first, lambda: ask(first))
    assert told == []
    ask(first, lambda: ask(second))
    for runner in (first, second):
        assert [sent.engines for process, sent in told if process is runner.process] == [2, 1]
    assert texts == ["otter"] * 4


def test_a_deleted_model_is_unloaded(pool, dummy):
    runner, _ = load(pool, model_at(path := dummy("a"))), load(pool, model_at(dummy("b")))
    path.unlink()
    wait_until(lambda: not runner.alive)
    assert names(pool) == ["b"]


def test_an_idle_model_is_unloaded_and_one_in_use_is_not(pool, dummy, monkeypatch):
    monkeypatch.setattr(app_module, "MINUTE_S", 0.001)
    with lease(pool, model_at(dummy("used"))) as held:
        held.wait(quiet, NEVER)
        idle = load(pool, model_at(dummy("idle")))
        wait_until(lambda: not idle.alive)
        assert names(pool) == ["used"]


def test_idle_work_gives_way_and_starts_again_but_loads_no_chat_model(pool, dummy):
    model, attempts = model_at(dummy()), []

    def work(token):
        attempts.append(token)
        if len(attempts) == 1:
            lease(pool, model, priority=Priority.API).release()
        token.check()
        return "done"

    assert (pool.idle.run(work, NEVER), len(attempts)) == ("done", 2)
    with (
        lease(pool, model_at(dummy("b")), priority=Priority.IDLE) as idle,
        pytest.raises(Cancelled),
    ):
        idle.wait(quiet, NEVER)


@pytest.mark.slow
def test_a_turn_gets_its_embedder_while_another_model_waits_for_the_turn(pool, sized, minilm_gguf):
    embedder = SearchModel(pool, model_at(minilm_gguf, kind="embedding"), Priority.WINDOW)
    with lease(pool, sized("a", 2.2)) as turn:
        turn.wait(quiet, NEVER)
        with lease(pool, sized("b", 2.2)):
            assert embedder.embed(Embed(["otter"], True), NEVER).tokens == 3
            assert (names(pool), len(pool.loaded(EncoderRunner))) == (["a"], 1)


@pytest.mark.parametrize("put", [shutil.copyfile, os.replace])
def test_a_model_whose_file_was_replaced_is_loaded_again(app, tmp_path, put):
    model = model_at(shutil.copyfile(WINDOW_GGUF, tmp_path / "model.gguf"))
    with lease(app.pool, model) as running:
        first = running.wait(quiet, NEVER)
        try:
            put(shutil.copyfile(HYBRID_GGUF, tmp_path / "other"), model.path)
        except OSError:
            pytest.skip("Windows lets nobody change a mapped file")
        second = load(app.pool, model)
        assert first.alive == (put is os.replace)  # its own copy of the weights is then still whole
    assert (first.info.can_think, second.info.can_think) == (False, True)
