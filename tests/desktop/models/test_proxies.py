"""Every HTTP client, behind a SOCKS proxy. Only the proxy is ever dialled."""

import contextlib
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.diagnostics import updates
from desktop.models.hub import api, login, search
from desktop.tools.mcp.connections import Connections
from desktop.tools.mcp.servers import McpServerConfig
from tests.support.data import WINDOW_GGUF
from tests.support.hub import TOKEN, Hub
from tests.support.socks import SocksProxy

NEVER = CancelToken()
DATA = WINDOW_GGUF.read_bytes()


@pytest.fixture
def proxy(tmp_path, monkeypatch):
    """It leads to a hub that speaks TLS."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("hub.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Hub(tls) as remote, SocksProxy(remote.port) as server:
        remote.repositories["org/far"] = {"far-F16.gguf": DATA}
        monkeypatch.setenv("HF_ENDPOINT", "https://hub.test")
        yield server


def tools_at(url):
    with contextlib.closing(Connections()) as mcp:
        return mcp.tools("far", McpServerConfig(url=url), NEVER)


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("HTTPS_PROXY", "socks5"), ("ALL_PROXY", "socks"), ("https_proxy", "socks5h")],
)
def test_a_download_goes_through_it(proxy, get, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, f"{scheme}://{proxy.address}/")
    assert Path(get("org/far").path).read_bytes() == DATA
    assert set(proxy.asked) == {("hub.test", 443)}


def test_its_password_is_given_and_never_shown(proxy, monkeypatch):
    proxy.login = ("me", "p@ss")
    monkeypatch.setenv("ALL_PROXY", f"socks://me:hunter2@{proxy.address}")
    with pytest.raises(HomespunError, match=r"proxy did not connect.*password") as caught:
        login.sign_in(TOKEN, NEVER)
    assert "hunter2" not in repr(caught.value.failure)
    monkeypatch.setenv("ALL_PROXY", f"socks://me:p%40ss@{proxy.address}")
    assert login.sign_in(TOKEN, NEVER) == "tester"


def test_updates_go_through_it_and_loopback_does_not(releases, hub, monkeypatch):
    releases.publish("99.0.0")
    releases.point_at("http://releases.test")
    with SocksProxy(urlsplit(releases.address).port) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks://{proxy.address}")
        assert updates.check(NEVER).latest == "99.0.0"
        assert login.sign_in(TOKEN, NEVER) == "tester"
    assert set(proxy.asked) == {("releases.test", 80)}


def test_one_that_hangs_up_is_named(proxy, releases, monkeypatch):
    proxy.hangs_up = True
    releases.point_at("https://hub.test")
    monkeypatch.setenv("ALL_PROXY", f"socks://{proxy.address}")
    with pytest.raises(HomespunError, match=r"proxy did not connect.*no SOCKS5 answer"):
        api.list_files("org/far", None, NEVER)
    with pytest.raises(HomespunError, match="no SOCKS5 answer"):
        updates.check(NEVER)
    with pytest.raises(HomespunError, match="cannot be reached through the proxy"):
        tools_at("https://hub.test/mcp")


def test_a_tool_server_is_asked_through_it(proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://{proxy.address}")
    with pytest.raises(HomespunError):  # a hub is no tool server
        tools_at("https://hub.test/mcp")
    assert set(proxy.asked) == {("hub.test", 443)}


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("socks4://me:hunter2@127.0.0.1:9", "socks4:// is not supported"),
        ("socks://me:hunter2@127.0.0.1:port", "it is malformed"),
        ("socks5://127.0.0.1:99999", "it is malformed"),
    ],
)
def test_an_unusable_address_is_named_by_every_client(releases, monkeypatch, address, said):
    monkeypatch.setenv("ALL_PROXY", address)
    for ask in (
        lambda: api.list_files("org/far", None, NEVER),
        lambda: search.search("far", "likes", NEVER),
        lambda: login.sign_in(TOKEN, NEVER),
        lambda: updates.check(NEVER),
        lambda: tools_at("https://hub.test/mcp"),
    ):
        with pytest.raises(HomespunError, match=f"in ALL_PROXY cannot be used: {said}") as caught:
            ask()
        assert "hunter2" not in repr(caught.value.failure)
