"""Codes, and who gets past the worker's one port."""

import contextlib
import socket
import sys
import threading

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from backends.protocol.options import Share, Split
from desktop.cluster import codes, identity, protocol, trust, tunnel, weights
from desktop.cluster.peers import dial, pair, survey
from desktop.cluster.protocol import (
    Describe,
    LeaseRequest,
    PeerError,
    PeerMessage,
    Tunnel,
    receive,
)
from desktop.cluster.settings import Sharing
from desktop.cluster.trust import COORDINATORS, PEERS, Peer
from desktop.cluster.worker_server import WorkerServer
from tests.support.computers import NEVER, answer

CODE = codes.PairingCode(bytes(range(32)), bytes(16), 7433, ("127.0.0.1", "::1"))


@pytest.mark.parametrize(
    "form",
    ["{}", " {}\r\n", "“{}”", "homespun peers add {}", "Here: {} see you at 7", '{{"code": "{}"}}'],
)
def test_a_code_is_read_as_people_paste_it(form):
    wrapped = "\n".join(CODE.text[at : at + 40] for at in range(0, len(CODE.text), 40))
    for text in (CODE.text, CODE.text.upper(), wrapped):
        assert codes.parse(form.format(text)) == CODE


@pytest.mark.slow
@given(st.integers(0, len(CODE.text) - 2), st.text(max_size=3))
def test_a_damaged_code_is_never_read_as_another(at, typed):
    try:
        assert codes.parse(CODE.text[:at] + typed + CODE.text[at + 1 :]) == CODE
    except HomespunError as error:
        assert error.failure.kind == "input"


def test_a_code_works_once_and_not_for_long(worker, monkeypatch):
    replaced, code = worker.new_code().text, worker.new_code().text
    with pytest.raises(HomespunError, match="attic no longer takes that code"):
        pair(replaced, "", NEVER)
    assert pair(code, "", NEVER).name == "attic"
    with pytest.raises(HomespunError, match="used or too old"):
        pair(code, "", NEVER)
    monkeypatch.setattr(codes, "LIFE_S", 0)
    with pytest.raises(HomespunError, match="used or too old"):
        pair(worker.new_code().text, "", NEVER)
    assert len(COORDINATORS.all()) == len(PEERS.all()) == 1


def test_the_secret_goes_only_to_the_computer_that_made_the_code(worker):
    code = worker.new_code()
    with pytest.raises(HomespunError, match="Could not reach"):
        pair(msgspec.structs.replace(code, fingerprint=bytes(32)).text, "", NEVER)
    assert worker.code == code


def test_a_stranger_gets_nothing_even_while_a_code_is_shown(worker):
    code = worker.new_code()
    stranger = Peer("attic", code.fingerprint.hex(), code.hosts, code.port)
    for message in (Describe("llama.cpp"), Tunnel("", "engine")):
        with pytest.raises(PeerError, match="is not paired"):
            answer(stranger, message, identity.anonymous_context())
    assert survey([stranger], "llama.cpp", NEVER)[0].state == "refused"
    with socket.create_connection(("127.0.0.1", code.port)) as plain:
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        with contextlib.suppress(ConnectionError):
            assert b"attic" not in plain.recv(4096)
    peer = pair(code.text, "", NEVER)
    assert 0 < survey([peer], "llama.cpp", NEVER)[0].free <= 10**9
    COORDINATORS.remove(trust.own_name())
    assert survey([peer], "llama.cpp", NEVER)[0].state == "refused"


def test_a_coordinator_cannot_name_a_path_or_pass_the_limit(worker):
    peer = pair(worker.new_code().text, "", NEVER)
    version = answer(peer, Describe("llama.cpp")).version
    split = Split((Share("", (), 1, 2 * 10**9),) * 2, "pipeline", 512, 1, 128, None, 0, False)
    asked = LeaseRequest("llama.cpp", version, "m", "0123abcd", split, 1)
    with pytest.raises(PeerError, match=r"lends only 1.0 GB"):
        answer(peer, asked)
    for change in ({"key": "../0123abcd"}, *({"files": {n: 1}} for n in ("../a.json", "a.py"))):
        with pytest.raises(PeerError, match="did not follow"):
            answer(peer, msgspec.structs.replace(asked, **change))
    with dial(peer, NEVER).link as link, pytest.raises(PeerError, match="did not follow"):
        link.sendall((protocol.LONGEST_MESSAGE + 1).to_bytes(4, "big"))
        receive(link, PeerMessage)
    assert not weights.root().exists()


@pytest.mark.parametrize(
    ("kind", "released"),
    [
        (protocol.Heartbeat, b'{"type":"Beat"}'),
        (protocol.Greeting, b'{"type":"Welcome","version":1,"name":"attic"}'),
        (protocol.LeaseGrant, b'{"type":"Granted","token":"t","missing":[]}'),
        (Tunnel, b'{"type":"Tunnel","token":"t","door":"ring_in"}'),
    ],
)
def test_messages_keep_their_released_spelling(kind, released):
    assert msgspec.json.encode(msgspec.json.decode(released, type=kind)) == released


def test_leases_keep_their_released_spelling():
    assert msgspec.inspect.type_info(LeaseRequest).tag == "Borrow"
    assert msgspec.to_builtins(protocol.Description("1", [], "barn"))["lent_to"] == "barn"


def test_an_address_that_has_gone_costs_nothing(worker):
    peer = pair(worker.new_code().text, "", NEVER)
    moved = msgspec.structs.replace(peer, hosts=("::1", "127.0.0.1"))
    assert survey([moved], "llama.cpp", NEVER)[0].peer.hosts[0] == "127.0.0.1"


def test_names_are_plain_unique_and_kept():
    def add(name, fingerprint):
        return PEERS.add(Peer(name, fingerprint, ("127.0.0.1",), 1)).name

    assert [add("My Mac", "a"), add("my mac", "b"), add("<b>\x1b/", "c")] == [
        "My-Mac",
        "my-mac-2",
        "b",
    ]
    assert (add("renamed", "a"), len(PEERS.all())) == ("My-Mac", 3)


def test_keys_are_private_and_damage_is_explained():
    identity.certificate()
    key = trust.folder() / "identity.pem"
    assert sys.platform == "win32" or key.stat().st_mode & 0o077 == 0
    key.write_text("")
    (trust.folder() / "peers.json").write_text("[{")
    for use, name in ((identity.certificate, "identity.pem"), (PEERS.all, "peers.json")):
        with pytest.raises(HomespunError, match=f"{name} is damaged"):
            use()
    assert not PEERS.any()


def test_a_taken_port_is_explained(worker):
    with pytest.raises(HomespunError, match=f"Port {worker.port} is in use"):
        WorkerServer(Sharing("127.0.0.1", worker.port), print)


def test_only_the_latest_models_weights_are_kept():
    for number in range(5):
        (weights.folder_for(f"{number}", 1) / "a").write_bytes(b"x")
    assert weights.size_of(weights.root()) == weights.MOST_MODELS
    assert (weights.root() / "4/a").exists() and weights.folder_for("huge", 10**18) is None


def test_a_tunnel_carries_much_in_both_directions_at_once():
    (left, inner_left), (plain, far), (inner_right, right) = (socket.socketpair() for _ in "abc")
    server = identity.server_context([identity.certificate()], False)
    tunnel.in_background(
        lambda: tunnel.relay(server.wrap_socket(far, server_side=True), inner_right)
    )
    link = identity.client_context().wrap_socket(plain)
    tunnel.in_background(tunnel.relay, inner_left, link)
    data, arrived = bytes(range(251)) * 40_000, []

    def take(end):
        arrived.append(end.makefile("rb").read(len(data)))

    threads = [threading.Thread(target=end.sendall, args=[data]) for end in (left, right)]
    threads += [threading.Thread(target=take, args=[end]) for end in (left, right)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert arrived == [data, data]
    left.close()
    right.close()
