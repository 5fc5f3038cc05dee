import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from backends import client, watchdog
from backends.client import EngineProcess
from backends.hardware import gpus
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Started
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.requests import Load, SaveCaches
from backends.protocol.sampling_params import Sampling
from tests.support.cli import wait_until
from tests.support.data import WINDOW_GGUF
from tests.support.rig import Answer, cache_in, request


def run(engine, what, listener=lambda _: None, cancel=None):
    return engine.run(what, listener, cancel or CancelToken())


@pytest.fixture
def engine():
    with EngineProcess() as started:
        yield started


def test_threads_share_one_process_and_get_their_own_replies(engine):
    run(engine, Load(str(WINDOW_GGUF), "llama.cpp"))
    answers = {word: Answer() for word in ("otter", "lamp", "東京", "river", "4711")}
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda word: run(engine, request(f"say {word}"), answers[word]), answers))
    assert [answer.text for answer in answers.values()] == list(answers)


def test_a_huge_seed_crosses_the_pipe_exactly(engine):
    run(engine, Load(str(WINDOW_GGUF), "llama.cpp"))
    wild = Sampling(5, 1, 0)
    first, again, next_seed = (
        run(engine, request("hi", wild, 2**70 + n)).tokens for n in (0, 0, 1)
    )
    assert first == again != next_seed


def test_an_abort_mid_reply_is_named_and_keeps_the_text(engine, dummy):
    run(engine, Load(str(dummy(abort_at=3, step_s=0.05)), "dummy"))
    answer = Answer()
    with pytest.raises(HomespunError, match="The engine stopped") as raised:
        run(engine, request("say otter"), answer)
    assert (answer.text, raised.value.failure.kind) == ("ott", "crash")
    with pytest.raises(HomespunError, match="The engine stopped"):
        run(engine, request("say otter"))


def test_stop_then_send_at_once(engine, dummy):
    run(engine, Load(str(dummy(step_s=0.01)), "dummy"))
    cancel = CancelToken()
    long = request("say " + "x" * 900, max_tokens=None)
    done = run(engine, long, lambda event: isinstance(event, Delta) and cancel.cancel(), cancel)
    run(engine, request("say otter"), answer := Answer())
    assert (done.finish_reason, answer.text) == ("cancelled", "otter")


def test_an_engine_that_ignores_stop_is_ended(engine, dummy, monkeypatch):
    monkeypatch.setattr(client, "CANCEL_GRACE_S", 0.1)
    run(engine, Load(str(dummy(prefill_s=600)), "dummy"))
    cancel = CancelToken()

    def stop_once_stuck(event):
        if isinstance(event, Started):
            wait_until(lambda: psutil.Process(engine.pid).cpu_percent(0.2) == 0)
            cancel.cancel()

    with pytest.raises(Cancelled):
        run(engine, request("hi"), stop_once_stuck, cancel)
    assert not engine.alive


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals")
def test_a_killed_engine_mentions_memory(engine, dummy):
    run(engine, Load(str(dummy(step_s=0.05)), "dummy"))
    with pytest.raises(HomespunError, match=r"memory ran out \(SIGKILL\)\. Close other"):
        run(engine, request("say otter"), lambda _: os.kill(engine.pid, signal.SIGKILL))


@pytest.mark.parametrize("fault", ["stopped", "deadlocked"])
def test_a_frozen_engine_is_ended_and_its_request_fails(dummy, monkeypatch, fault):
    monkeypatch.setattr(client, "WATCH_INTERVAL_S", 0.05)
    with EngineProcess() as engine:
        run(engine, Load(str(dummy(prefill_s=600)), "dummy"))
        if fault == "stopped":
            psutil.Process(engine.pid).suspend()
        else:
            monkeypatch.setattr(watchdog, "IDLE_CHECKS", 5)
        with pytest.raises(HomespunError, match="froze") as raised:
            run(engine, request("hi"))
        assert (raised.value.failure.code, engine.fault.code) == ("frozen", "frozen")


def test_an_engine_that_rests_or_pauses_is_not_taken_for_frozen(engine, dummy):
    run(engine, Load(str(dummy()), "dummy"))
    dog, process = watchdog.Watchdog(engine.pid), psutil.Process(engine.pid)
    assert not any(dog.finds_frozen(False) for _ in range(2 * watchdog.IDLE_CHECKS))
    for _ in range(3):
        process.suspend()
        wait_until(lambda: dog.is_stopped)
        assert not any(dog.finds_frozen(True) for _ in range(watchdog.STOPPED_CHECKS))
        process.resume()
        wait_until(lambda: not dog.is_stopped)
        assert not dog.finds_frozen(False)
    engine.close()
    assert engine.fault is None


def test_work_in_a_child_counts_as_the_engines(monkeypatch):
    monkeypatch.setattr(watchdog, "IDLE_CHECKS", 0)
    spin = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'while True: pass'])"
    with subprocess.Popen([sys.executable, "-c", spin]) as launcher:
        dog = watchdog.Watchdog(launcher.pid)
        (child,) = wait_until(psutil.Process(launcher.pid).children)
        try:
            dog.finds_frozen(True)
            used = child.cpu_times().user
            wait_until(lambda: child.cpu_times().user > used + 0.05)
            assert not dog.finds_frozen(True)
        finally:
            child.kill()


def test_the_engine_exits_when_the_app_is_killed(dummy):
    script = (
        "import sys; from backends.client import *; from backends.protocol.requests import Load\n"
        "engine = EngineProcess(); print(engine.pid, flush=True)\n"
        "engine.run(Load(sys.argv[1], 'dummy'), print, CancelToken())"
    )
    command = [sys.executable, "-c", script, dummy(load_s=600)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as app:
        child = psutil.Process(int(app.stdout.readline()))
        app.kill()
    assert wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_modules_in_the_current_folder_are_not_imported(dummy, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    with EngineProcess() as engine:
        assert run(engine, Load(str(dummy()), "dummy")).engine == "dummy"


def test_a_helper_never_runs_in_the_persons_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where a loader would find any library that was downloaded
    with EngineProcess() as client:
        assert not tmp_path.samefile(psutil.Process(client.pid).cwd())


def test_the_search_for_gpus_does_not_wait_for_what_a_driver_leaves_running(monkeypatch):
    answer = """print('[loader] hello\\n[{"kind": "cuda", "name": "RTX"}]', flush=True); input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    monkeypatch.setattr(
        gpus, "spawn", lambda *_, **__: subprocess.Popen([sys.executable, "-c", answer], **pipes)
    )
    assert gpus._ask("cuda") == [gpus.Gpu("cuda", "RTX")]


def scripted_engine(monkeypatch, *outputs):
    """An engine process that answers each line of its input with the next of `outputs`."""
    script = "import os, sys\nfor out in sys.argv[1:]: input(); os.write(1, out.encode())\ninput()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child = subprocess.Popen([sys.executable, "-c", script, *outputs], **pipes)
    monkeypatch.setattr(client, "spawn", lambda *_, **__: child)
    return EngineProcess()


@pytest.mark.parametrize(
    "event", ['{"type":"Delta","text":5}', '{"type":"Finished","result":"x"}', '{"type":}']
)
def test_an_invalid_event_fails_its_request_and_no_other(monkeypatch, event):
    after_cancel, finished = "", '[2,{"type":"Finished","result":7}]\n'
    with scripted_engine(monkeypatch, f"[1,{event}]\n", after_cancel, finished) as engine:
        with pytest.raises(HomespunError, match="invalid event") as raised:
            run(engine, SaveCaches())
        assert (raised.value.failure.kind, run(engine, SaveCaches())) == ("bug", 7)


def test_stray_output_fails_nothing_and_is_kept_for_a_crash_report(monkeypatch):
    output = 'hello\n[1, 2]\n[1,{"type":"Finished","result":7}]\n[2,{"type":"Fini'
    with scripted_engine(monkeypatch, output) as engine:
        assert run(engine, SaveCaches()) == 7
        with pytest.raises(HomespunError) as raised:
            run(engine, SaveCaches())
    assert raised.value.failure.kind == "crash" and "hello" in raised.value.failure.details


def test_an_invalid_request_fails_and_the_engine_lives_on(engine, dummy):
    with pytest.raises(HomespunError, match=r"invalid request.*path") as raised:
        run(engine, Load(5, "dummy"))
    assert raised.value.failure.kind == "bug"
    assert run(engine, Load(str(dummy()), "dummy")).engine == "dummy"


def test_a_request_still_ends_if_the_cleanup_after_a_crash_raises(dummy, caplog):
    with (
        EngineProcess(on_end=lambda: 1 / 0) as engine,
        pytest.raises(HomespunError, match="The engine stopped"),
    ):
        run(engine, Load(str(dummy(abort_on_load=True)), "dummy"))
    assert "ZeroDivisionError" in caplog.text


def test_a_failed_cache_write_is_logged_and_fails_only_save_caches(engine, dummy, tmp_path, caplog):
    run(engine, Load(str(dummy()), "dummy"))
    cache = cache_in(tmp_path / "caches/a")
    run(engine, request("say otter", cache=cache))
    run(engine, SaveCaches())
    (file,) = (tmp_path / "caches/a").iterdir()
    file.unlink()
    file.mkdir()  # a file cannot replace a folder
    run(engine, request("say lamp", cache=cache))
    wait_until(lambda: "Saving a KV cache failed" in caplog.text)  # written when idle
    with pytest.raises(HomespunError) as raised:
        run(engine, SaveCaches())
    run(engine, request("say river", cache=cache), answer := Answer())
    assert (raised.value.failure.kind, answer.text) == ("disk", "river")
    assert "kv_cache_files.py" in caplog.text and str(tmp_path) not in caplog.text
