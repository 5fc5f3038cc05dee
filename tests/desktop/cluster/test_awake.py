"""A worker asks its desktop not to sleep, for as long as it holds a shard."""

import contextlib
import subprocess
import sys
import threading

import pytest

from tests.support.cli import wait_until
from tests.support.computers import NEVER, WorkerProcess, ask, load
from tests.support.data import WINDOW_GGUF
from tests.support.needs import program

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it asks over D-Bus only there"),
]
SUSPEND_ONLY, COOKIE = 4, 7


@pytest.fixture
def requests_to_gnome(monkeypatch):
    """On a bus of the test's own, which has only a stand-in for the session manager."""
    from jeepney import MessageType, message_bus, new_method_return
    from jeepney.io.blocking import open_dbus_connection

    command = [program("dbus-daemon"), "--session", "--print-address"]
    bus = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus.stdout.readline().strip())
    monkeypatch.setenv("XDG_SESSION_DESKTOP", "gnome")
    connection, seen = open_dbus_connection(), []
    connection.send_and_get_reply(message_bus.RequestName("org.gnome.SessionManager"))

    def answer():
        with connection, contextlib.suppress(OSError):
            while message := connection.receive():
                if message.header.message_type == MessageType.method_call:
                    seen.append(message.body[-1])
                    connection.send(new_method_return(message, "u", (COOKIE,)))

    threading.Thread(target=answer, daemon=True).start()
    with bus:
        yield seen
        bus.terminate()


@pytest.mark.slow
def test_a_worker_stays_awake_only_while_it_holds_a_model(requests_to_gnome, pool, tmp_path):
    with WorkerProcess(tmp_path / "attic", "attic") as attic:
        attic.paired()
        assert requests_to_gnome == []
        loaded = load(pool, WINDOW_GGUF, ("attic",))
        wait_until(lambda: requests_to_gnome)
        assert ask(loaded, "say otter")[1] == "otter"
        assert requests_to_gnome == [SUSPEND_ONLY]
        pool.drain(None, NEVER)
        wait_until(lambda: requests_to_gnome == [SUSPEND_ONLY, COOKIE])
