"""What the cluster writes to the log, and what it keeps out."""

import contextlib
import re
import socket

import pytest

from backends.protocol.failure import Failure, HomespunError
from backends.protocol.options import Share, Split
from desktop.cluster import identity, peers, throttled_log, trust, tunnel, worker_server
from desktop.cluster.node_resources import NodeResources
from desktop.cluster.peers import dial, pair, survey
from desktop.cluster.protocol import (
    Describe,
    Heartbeat,
    LeaseGrant,
    LeaseRequest,
    Refused,
    receive,
    send,
)
from desktop.cluster.trust import PEERS, Peer
from desktop.common import log
from tests.support.cli import wait_until
from tests.support.computers import NEVER, answer


def logged(text):
    return wait_until(lambda: text in log.recent())


def send_plain_text(worker):
    """Returns when the worker has hung up."""
    with socket.create_connection(("127.0.0.1", worker.port)) as plain:
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        with contextlib.suppress(ConnectionError):
            plain.makefile("rb").read()


def broken(*_):
    raise KeyError("private")


def test_pairings_are_logged_without_their_codes(worker):
    replaced, code = worker.new_code(), worker.new_code()
    with pytest.raises(HomespunError):
        pair(replaced.text, "", NEVER)
    pair(code.text, "", NEVER)
    text = log.recent()
    assert "WARNING 127.0.0.1: Refused a request: this computer no longer takes that code" in text
    assert f"INFO Paired with {trust.own_name()}." in text
    assert "INFO Paired with the worker attic." in text
    for each in (replaced, code):
        assert not any(form in text for form in (each.text, each.secret.hex(), repr(each.secret)))


@pytest.mark.slow
def test_a_lease_is_logged_from_start_to_end(worker):
    peer, name = pair(worker.new_code().text, "", NEVER), trust.own_name()
    version = answer(peer, Describe("llama.cpp")).version
    split = Split((Share("", (), 1, 1000),) * 2, "pipeline", 512, 1, 128, None, 0, False)
    with dial(peer, NEVER).link as link:
        send(link, LeaseRequest("llama.cpp", version, "Otter", "0123abcd", split, 1))
        token = receive(link, LeaseGrant).token
        assert f"INFO {name} is running Otter here." in log.recent()
        send(link, Heartbeat())
        receive(link, Heartbeat)
    assert logged(f"INFO {name} has stopped using this computer.")
    assert not any(word in log.recent() for word in (token, "WARNING", "ERROR"))


def test_a_noisy_peer_is_logged_once(worker):
    for _ in range(20):
        send_plain_text(worker)
    assert logged("WARNING 127.0.0.1: Refused a connection (HTTP_REQUEST).")
    assert log.recent().count("Refused a connection") == 1


def test_repeats_are_counted_and_hide_no_other_message(monkeypatch):
    throttled = throttled_log.ThrottledLog(throttled_log.__name__)
    for message in ("Again.", "Again.", "Other.", "Again."):
        throttled.warning(message)
    monkeypatch.setattr(throttled_log, "INTERVAL_S", 0)
    throttled.warning("Again.")
    assert re.findall("WARNING (.*)", log.recent()) == [
        "Again.",
        "Other.",
        "Again. [2 more since it was last logged]",
    ]


def test_a_connection_over_the_limit_is_logged(worker):
    with contextlib.ExitStack() as stack:
        for _ in range(worker_server.MOST_CONNECTIONS + 1):
            stack.enter_context(socket.create_connection(("127.0.0.1", worker.port)))
        assert logged("WARNING Refused a connection: 64 are open already.")


def test_a_stranger_cannot_choose_what_is_logged(worker):
    code = worker.new_code()
    stranger = Peer("attic", code.fingerprint.hex(), code.hosts, code.port)
    with dial(stranger, NEVER, identity.anonymous_context()).link as link:
        send(link, Refused(Failure("peer", "graffiti", "graffiti")))
    assert logged("Got a refusal in place of a request.")
    assert "graffiti" not in log.recent()


def test_a_bug_in_the_worker_is_logged_with_its_traceback(worker, monkeypatch):
    peer = pair(worker.new_code().text, "", NEVER)
    monkeypatch.setattr(NodeResources, "describe", broken)
    assert survey([peer], "llama.cpp", NEVER)[0].state == "offline"
    assert logged("ERROR 127.0.0.1: Could not serve a connection (KeyError)")
    assert " broken" in log.recent() and "private" not in log.recent()
    assert pair(worker.new_code().text, "", NEVER).name == "attic"


def test_a_bug_in_a_survey_is_reported_and_does_not_hang_it(monkeypatch):
    monkeypatch.setattr(peers, "dial", broken)
    (status,) = survey([Peer("attic", "", ("127.0.0.1",), 1)], "llama.cpp", NEVER)
    assert status.problem.kind == "bug"
    assert "ERROR Could not ask attic" in log.recent() and " broken" in log.recent()


def test_a_bug_in_a_background_task_is_logged_with_its_traceback(monkeypatch):
    raised = []
    monkeypatch.setattr("threading.excepthook", raised.append)
    monkeypatch.setattr(tunnel, "_log", throttled_log.ThrottledLog(tunnel.__name__))
    tunnel.in_background(broken)
    wait_until(lambda: raised)
    assert "ERROR A background task failed (KeyError)" in log.recent()
    assert " broken" in log.recent()


def test_a_damaged_peer_store_is_logged(monkeypatch):
    monkeypatch.setattr(trust, "_log", throttled_log.ThrottledLog(trust.__name__))
    trust.folder().mkdir(parents=True)
    (trust.folder() / "peers.json").write_text("[{")
    assert not PEERS.any()
    assert "WARNING peers.json cannot be read" in log.recent()
