import contextlib
import os

import psutil
import pytest

from backends.helper import Helper, HelperLost
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError

MODULE = """
import os, threading
from backends.helper import serve

def act(action, data):
    os.write(1, b"native code prints")
    if action == "crash":
        os._exit(1)
    if action == "hang":
        threading.Event().wait()
    return {"echo": data, "pid": os.getpid()}[action]

os.write(1, b"a start-up hook's unfinished line")
serve(act, tuple[str, bytes])
"""


@pytest.fixture
def call(tmp_path, monkeypatch):
    (tmp_path / "example_helper.py").write_text(MODULE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with contextlib.closing(Helper("example_helper")) as helper:

        def call(action, data=b"", result_type=bytes, timeout_s=60, cancel=None):
            return helper.call((action, data), result_type, timeout_s, cancel or CancelToken())

        yield call


def test_any_bytes_cross_whatever_else_the_child_prints(call):
    data = bytes(range(256)) * 1000
    assert call("echo", data) == data


def test_an_exception_is_a_failure_and_keeps_the_process(call):
    pid = call("pid", result_type=int)
    with pytest.raises(HomespunError, match="KeyError"):
        call("unknown")
    assert call("pid", result_type=int) == pid


@pytest.mark.parametrize(("action", "timeout_s"), [("crash", 60), ("hang", 0.05)])
def test_a_crash_or_a_hang_costs_one_call(call, action, timeout_s):
    with pytest.raises(HelperLost) as raised:
        call(action, timeout_s=timeout_s)
    assert (raised.value.timed_out, call("echo", b"next")) == (action == "hang", b"next")


def test_a_cancelled_call_ends_the_process(call):
    pid, cancel = call("pid", result_type=int), CancelToken()
    cancel.cancel()
    with pytest.raises(Cancelled):
        call("hang", cancel=cancel)
    assert not psutil.pid_exists(pid)
