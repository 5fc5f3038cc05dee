import os
import subprocess
import sys
import threading

import psutil
import pytest

from backends.engines.llama import library, spin_throttle
from backends.engines.llama.spin_throttle import SpinThrottle, run_delay_s
from tests.support.cli import wait_until
from tests.support.data import WINDOW_GGUF
from tests.support.rig import Rig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only libgomp is throttled")


def threads():
    return {thread.id for thread in psutil.Process().threads()}


def test_it_comes_on_in_a_crowd_and_goes_off_after_a_calm():
    throttle, states = SpinThrottle(), []
    for waiting in (0, 0.3, 0.9, 0, 0, 0.3, 0, 0, 0, 0.3):
        throttle.note(1, waiting)
        states.append(throttle.is_on)
    assert states == [False] * 2 + [True] * 6 + [False] * 2


def test_passes_in_a_crowd_keep_more_threads_than_cores_until_it_has_gone(monkeypatch):
    with Rig(WINDOW_GGUF, "llama.cpp", device="cpu", threads=1) as rig:
        delays = iter(range(10**6))  # a second more at each look
        monkeypatch.setattr(spin_throttle, "run_delay_s", lambda: next(delays))
        monkeypatch.setattr(spin_throttle, "_LOOK_EVERY_S", 0)
        monkeypatch.setattr(library, "throttle", throttle := SpinThrottle())
        before = threads()
        assert rig.ask("say otter").text == "otter"
    wait_until(lambda: len(threads() - before) > os.cpu_count())
    team = threads() - before
    throttle.note(60, 0)
    wait_until(lambda: len(team - threads()) > os.cpu_count())


def test_a_thread_that_shares_its_core_is_seen_to_wait():
    def work_beside(program):
        for task in (0, program.pid):
            os.sched_setaffinity(task, [min(os.sched_getaffinity(0))])
        began = run_delay_s()
        while run_delay_s() < began + 0.02 and not given_up.is_set():
            pass

    given_up = threading.Event()
    with subprocess.Popen([sys.executable, "-c", "while 1: pass"]) as program:
        (thread := threading.Thread(target=work_beside, args=[program])).start()
        thread.join(60)
        is_seen = not thread.is_alive()
        given_up.set()
        program.kill()
    assert is_seen
