import errno
import shutil
import socket
import socketserver
import ssl
import threading
from pathlib import Path

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Progress
from backends.protocol.failure import Cancelled, HomespunError
from desktop.models import disk, preflight
from desktop.models.hub import login, partial
from tests.support.cli import start, wait_until
from tests.support.data import PROJECTOR, WINDOW_GGUF, split_gguf
from tests.support.hub import TOKEN, Hub

NAME, DATA = "tiny-F16.gguf", WINDOW_GGUF.read_bytes()


@pytest.fixture
def hub(hub):
    hub.repositories["org/tiny"] = {NAME: DATA, "README.md": b"hi", "mtp-F16.gguf": b"x"}
    return hub


def stored(library):
    files = [path for path in library.root.rglob("*") if path.is_file()]
    return sorted(path.name for path in files if path.suffix != ".lock")


def held_in(library):
    return sum(map(partial.bytes_held, library.unfinished().values()))


def notes(events):
    return " ".join(event.note for event in events if isinstance(event, Progress))


def test_a_model_is_fetched_once_and_then_needs_no_network(hub, get, library, events):
    model = get("org/tiny")
    assert (model.name, Path(model.path).read_bytes()) == ("org/tiny:F16", DATA)
    assert events[-1] == Progress("download", len(DATA), len(DATA))
    hub.requests.clear()
    for text in ("ORG/Tiny", "org/tiny:f16", f"{hub.address}/org/tiny/blob/main/{NAME}?x=1"):
        assert get(text) == model
    assert (hub.requests, library.models()) == ([], [model])


@pytest.mark.slow
def test_after_a_kill_only_the_rest_is_fetched(hub, get, library):
    hub.stall_at = len(DATA) * 6 // 10
    with start("pull", "org/tiny") as pull:
        wait_until(lambda: held_in(library) > 600_000)
        pull.kill()
    held = held_in(library)
    assert library.models() == []
    hub.stall_at, hub.sent = None, {}
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert hub.sent == {NAME: len(DATA) - held}
    assert stored(library) == ["homespun-model.json", NAME]


def test_cancel_breaks_off_a_stalled_transfer_and_a_new_version_starts_afresh(hub, get, library):
    hub.stall_at, cancel = 500_000, CancelToken()

    def cancel_once_stalled():
        wait_until(lambda: held_in(library) > 400_000)
        cancel.cancel()

    threading.Thread(target=cancel_once_stalled).start()
    with pytest.raises(Cancelled):
        get("org/tiny", cancel=cancel)
    hub.stall_at = None
    hub.repositories["org/tiny"][NAME] = newer = DATA[:100_000] + b"new" + DATA[100_003:]
    assert Path(get("org/tiny").path).read_bytes() == newer
    assert stored(library) == ["homespun-model.json", NAME]


@pytest.mark.parametrize(
    ("served", "said"),
    [
        (("application/octet-stream", DATA[:-1] + b"\1"), "checksum does not match"),
        (("text/html", b"<html>Sign in</html>"), "a web page"),
    ],
    ids=["flipped byte", "web page"],
)
def test_wrong_bytes_are_never_listed(hub, get, library, served, said):
    hub.replacements[NAME] = served
    with pytest.raises(HomespunError, match=said):
        get("org/tiny")
    assert library.models() == []
    hub.replacements.clear()
    assert Path(get("org/tiny").path).read_bytes() == DATA


def test_a_link_that_keeps_dropping_still_finishes(hub, get, events):
    hub.drop_after = 100_000
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert hub.sent[NAME] == len(DATA)
    assert "connection dropped; waiting" in notes(events)


def test_a_busy_server_is_waited_for(hub, get, events):
    hub.busy_replies = 2
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert "server is busy; waiting" in notes(events)


def test_a_server_that_ignores_range_still_gives_the_right_file(hub, get):
    hub.ignores_range, hub.drop_after = True, 300_000
    with pytest.raises(HomespunError, match="carry on where it stopped"):
        get("org/tiny")
    hub.drop_after = None
    assert Path(get("org/tiny").path).read_bytes() == DATA


def test_a_large_file_comes_over_several_connections_and_each_piece_resumes(
    hub, get, library, monkeypatch
):
    monkeypatch.setattr(partial, "SMALLEST_PIECE", 100_000)
    hub.stall_at, cancel = 150_000, CancelToken()

    def cancel_once_the_later_pieces_are_in():
        wait_until(lambda: held_in(library) == len(DATA) - 50_000)
        cancel.cancel()

    threading.Thread(target=cancel_once_the_later_pieces_are_in).start()
    with pytest.raises(Cancelled):
        get("org/tiny", cancel=cancel)
    hub.stall_at, hub.sent = None, {}
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert hub.sent == {NAME: 50_000}


@pytest.mark.slow
@given(st.integers(20_000, 400_000), st.integers(30_000, 500_000), st.integers(0, 2))
@settings(max_examples=8)
def test_any_pieces_and_faults_give_the_same_file(
    hub, get, library, monkeypatch, piece, drop, busy
):
    monkeypatch.setattr(partial, "SMALLEST_PIECE", piece)
    hub.drop_after, hub.busy_replies, hub.sent = drop, busy, {}
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert hub.sent == {NAME: len(DATA)}
    library.remove("org/tiny")


def test_a_disk_that_fills_on_the_way_keeps_what_has_arrived(hub, get, library, monkeypatch):
    note_written = partial.PartialFile.note_written

    def fill_up(self, start, end):
        note_written(self, start, end)
        if 300_000 < end < 700_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    hub.drop_after = 200_000
    with monkeypatch.context() as patch, pytest.raises(HomespunError, match=r"too full.*needs"):
        patch.setattr(partial.PartialFile, "note_written", fill_up)
        get("org/tiny")
    held, hub.sent = held_in(library), {}
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert 300_000 < held == len(DATA) - hub.sent[NAME]


@pytest.mark.slow
def test_an_architecture_that_the_engine_lacks_is_refused_at_the_start(
    hub, get, library, monkeypatch
):
    monkeypatch.setattr(preflight, "WORTH_CHECKING", 0)
    hub.repositories["org/future"] = {NAME: DATA.replace(b"gemma3", b"gemma9")}
    hub.stall_at = 600_000
    with pytest.raises(HomespunError, match=r"not downloaded.*\(gemma9\)"):
        get("org/future")
    assert (hub.resume.is_set(), stored(library)) == (False, [])
    hub.stall_at = None
    assert Path(get("org/tiny").path).read_bytes() == DATA


def test_a_mirror_and_a_saved_token_open_a_gated_model(hub, get, registry, monkeypatch):
    hub.gated.add("org/tiny")
    registry.set_mirror(hub.address)
    monkeypatch.delenv("HF_ENDPOINT")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(HomespunError, match="does not accept"):
        login.sign_in("hf_wrong", CancelToken())
    assert not login.token_file().exists()
    assert login.sign_in(f" {TOKEN}\n", CancelToken()) == "tester"
    assert Path(get("org/tiny").path).read_bytes() == DATA


def test_shards_in_a_subfolder_are_one_model(hub, get, library, tmp_path):
    shards = {
        f"F16/{path.name}": path.read_bytes() for path in split_gguf(WINDOW_GGUF, tmp_path, 3)
    }
    hub.repositories["org/short"] = dict(list(shards.items())[::2])
    with pytest.raises(HomespunError, match="has no F16/tiny-window-F16-00002-of-00003"):
        get("org/short")
    assert hub.sent == {}
    hub.repositories["org/split"] = shards
    model = get("org/split")
    assert (library.models(), model.size) == ([model], sum(map(len, shards.values())))
    assert model.path.endswith("00001-of-00003.gguf")


def test_each_refusal_has_its_own_remedy(hub, get, monkeypatch, closed_address):
    hub.refusals["org/private"] = (401, None)
    hub.gated.add("org/tiny")
    for text, said in [
        ("org/private", "valid token.*HF_TOKEN"),
        ("org/tiny", "gated.*Accept its terms"),
        ("org/absent", "not found.*spelling"),
        ("org/tiny:Q2_K", "has no Q2_K.*one of: F16"),
    ]:
        with pytest.raises(HomespunError, match=said):
            get(text)
    monkeypatch.setenv("HF_ENDPOINT", closed_address)
    with pytest.raises(HomespunError, match=r"Could not reach.*Check your connection"):
        get("org/tiny")


def test_the_token_does_not_follow_a_redirect(hub, get):
    with Hub() as storage:
        storage.repositories, hub.redirects_to = hub.repositories, storage.address
        get("org/tiny")
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Bearer hf_test"}
    assert [headers["Authorization"] for _, headers in storage.requests] == [None]


def test_a_full_disk_is_refused_with_the_room_needed(hub, get, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=20_000_000)
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(HomespunError, match="needs 101 MB more, and 20 MB is free"):
        get("org/tiny")
    assert hub.sent == {}


@pytest.mark.parametrize(
    "name", ["../x.gguf", "a/../../x.gguf", "/x.gguf", "..\\x.gguf", "C:x.gguf"]
)
def test_a_name_that_leaves_the_folder_is_never_written(hub, get, tmp_path, name):
    hub.repositories["org/odd"] = {name: DATA}
    with pytest.raises(HomespunError, match="no GGUF or safetensors model"):
        get("org/odd")
    assert list(tmp_path.rglob("*x.gguf*")) == []


def test_a_file_that_cannot_chat_is_not_listed(hub, get, library):
    hub.repositories["org/projector"] = {"projector-F16.gguf": PROJECTOR.read_bytes()}
    with pytest.raises(HomespunError, match="cannot chat"):
        get("org/projector")
    assert library.models() == []


@pytest.mark.slow
def test_two_pulls_at_once_share_one_download(hub, get, events):
    hub.stall_at = 500_000
    with start("pull", "org/tiny") as first:
        hub.stalled.wait(30)
        release = threading.Thread(
            target=lambda: wait_until(lambda: notes(events)) and hub.resume.set()
        )
        release.start()
        get("org/tiny")
    assert (first.returncode, hub.sent[NAME]) == (0, len(DATA))


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy that sends every CONNECT to the test's own TLS hub."""

    def handle(self):
        self.server.asked.append(self.rfile.readline().split()[1])
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self.copy, args=(upstream, self.request), daemon=True).start()
            self.copy(self.request, upstream)

    def copy(self, source, target):
        try:
            while data := source.recv(65536):
                target.sendall(data)
        except OSError:
            pass


@pytest.mark.slow
def test_a_proxy_with_its_own_authority_works_and_loopback_skips_it(
    hub, get, tmp_path, monkeypatch
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("hub.test").configure_cert(tls)
    with Hub(tls) as remote, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        remote.repositories["org/far"] = {NAME: DATA}
        proxy.asked, proxy.target, proxy.daemon_threads = [], remote.port, True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_address[1]}")
        get("org/tiny")
        assert proxy.asked == []

        monkeypatch.setenv("HF_ENDPOINT", "https://hub.test")  # only the proxy is ever dialled
        with pytest.raises(HomespunError, match=r"not trusted.*SSL_CERT_FILE"):
            get("org/far")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert Path(get("org/far").path).read_bytes() == DATA
        assert set(proxy.asked) == {b"hub.test:443"}
        proxy.shutdown()
