"""Only our own processes get anything from the ports between an app and its engine."""

import contextlib
import os
import socket
import subprocess
import sys

import psutil
import pytest

from backends.common.socket_owner import SocketOwner
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.options import Share, Split
from desktop.cluster import engine_links, protocol, tunnel
from desktop.cluster.engine_links import EngineLinks
from desktop.cluster.peers import dial, pair
from desktop.cluster.protocol import Describe, LeaseGrant, LeaseRequest, Tunnel, receive, send
from tests.support.cli import wait_until
from tests.support.computers import NEVER, answer, ask, load
from tests.support.data import HYBRID, HYBRID_GGUF, needs_mlx
from tests.support.stranger import RPC_HELLO, ports_open, stranger


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "ports"),
    [(HYBRID_GGUF, 2), pytest.param(HYBRID, 7, marks=needs_mlx)],
    ids=["llama.cpp", "mlx"],
)
def test_a_stranger_gets_nothing_and_breaks_nothing(pool, workers, monkeypatch, path, ports):
    # With no knock from the app, the stranger is sure to be the caller that MLX takes here.
    monkeypatch.setattr(EngineLinks, "_knock", lambda _: None)
    with stranger(spared=ports_open()) as outcome:
        assert ask(load(pool, path, ("attic",)), "say otter", think=False)[1] == "otter"
    assert outcome["received"] == 0 and outcome["ports"] >= ports


@pytest.mark.slow
def test_an_idle_rpc_server_answers_only_its_own_app(worker, monkeypatch):
    monkeypatch.setattr(protocol, "SILENCE_S", 60)  # this coordinator sends no heartbeats
    peer = pair(worker.new_code().text, "", NEVER)
    version = answer(peer, Describe("llama.cpp")).version
    split = Split((Share("", (), 1, 1000),) * 2, "pipeline", 512, 1, 128, None, 0, False)
    before = ports_open()
    with dial(peer, NEVER).link as lease, dial(peer, NEVER).link as link:
        send(lease, LeaseRequest("llama.cpp", version, "Otter", "0123abcd", split, 1))
        token = receive(lease, LeaseGrant).token
        wait_until(lambda: ports_open(worker.lease._process.pid))
        with stranger(spared=before) as outcome:
            pass
        assert outcome["received"] == 0 and outcome["ports"] >= 1
        send(link, Tunnel(token, "engine"))
        link.sendall(RPC_HELLO)
        assert link.recv(1)


def test_a_listener_that_took_the_engines_port_is_not_trusted(monkeypatch):
    links = EngineLinks(over := CancelToken())
    command = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with psutil.Popen(command, stdin=subprocess.PIPE) as engine, tunnel.local_listener() as usurper:
        links.admit(engine.pid)
        monkeypatch.setattr(SocketOwner, "listening_port", lambda _: tunnel.port_of(usurper))
        monkeypatch.setattr(engine_links, "_CALL_S", 0.05)

        def wait_for_the_hang_up():
            with usurper.accept()[0] as connection:
                connection.recv(1)
            over.cancel()

        tunnel.in_background(wait_for_the_hang_up)
        with pytest.raises(Cancelled):
            links.call()


def test_a_connection_is_owned_only_while_it_is_open():
    with tunnel.local_listener() as listener, contextlib.ExitStack() as stack:
        caller = stack.enter_context(socket.create_connection(listener.getsockname()))
        accepted, own = stack.enter_context(listener.accept()[0]), SocketOwner(os.getpid())
        assert own.is_peer_of(accepted) and not SocketOwner(os.getppid()).is_peer_of(accepted)
        caller.close()
        assert not own.is_peer_of(accepted)


def test_a_system_that_lists_no_sockets_refuses_to_split(monkeypatch):
    monkeypatch.setattr(psutil.Process, "net_connections", lambda *_: [])
    with pytest.raises(HomespunError, match="a split cannot be private"):
        EngineLinks(NEVER)
