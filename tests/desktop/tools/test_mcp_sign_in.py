"""OAuth against the SDK's own authorization server, which checks PKCE and the redirect."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from mcp.shared.auth import OAuthClientInformationFull
from starlette.responses import JSONResponse

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from desktop.store import secrets
from desktop.tools.mcp import servers
from desktop.tools.mcp.provider import McpProvider
from desktop.tools.mcp.servers import McpServerConfig, OAuthClient

pytestmark = pytest.mark.slow
NEVER = CancelToken()
SIGN_IN = "The server it needs you to sign in. Press Sign in on the Tools page, then try again."


@pytest.fixture
def guarded(user, site, keychain):
    made = site(signs_in=True)
    user.add(McpServerConfig(url=made.url))
    return made


def is_on_disk(home, *words):
    files = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    return any(word[:40].encode() in data for word in words for data in files)


@pytest.mark.parametrize("sse_path", ["", "/sse"])
def test_signing_in_refreshing_after_a_restart_and_signing_out(
    user, site, keychain, home, sse_path
):
    accounts = (guarded := site(sse_path, signs_in=True)).accounts
    user.add(McpServerConfig(url=guarded.url))
    assert (user.sum(), user.server.needs_sign_in, keychain.uses) == (SIGN_IN, True, 0)
    assert not accounts.clients
    user.sign_in()
    assert (user.sum(), user.server.needs_sign_in) == ("3", False)
    uses = keychain.uses
    assert "${secret:token}" in user.call("complain", about=accounts.issued[0])
    assert keychain.uses == uses

    for restarts in (False, True):
        if restarts:
            user.restart()
        accounts.access.clear()
        assert user.sum() == "3"
    (client,) = accounts.clients.values()
    assert len(accounts.issued) == 6 and client.client_name == "Homespun"
    assert not is_on_disk(home, *accounts.issued, client.client_secret or "no secret")
    assert "access-" in keychain.text and accounts.issued[1] not in keychain.text

    user.mcp.sign_out("it", NEVER)
    assert (keychain.text, accounts.refresh, user.sum()) == ("", {}, SIGN_IN)


def test_two_processes_spend_a_refresh_token_once(user, guarded):
    user.sign_in()
    guarded.accounts.access.clear()
    with ThreadPoolExecutor() as pool, contextlib.closing(McpProvider(user.settings)) as other:
        list(pool.map(lambda mcp: mcp.refresh("it", NEVER), (user.mcp, other)))
    assert len(guarded.accounts.issued) == 4


def test_a_sign_in_that_was_revoked_or_allows_too_little_is_asked_for_again(user, guarded):
    accounts = guarded.accounts
    user.sign_in()
    accounts.access.clear()
    accounts.refresh.clear()
    assert "needs you to sign in" in user.sum()
    user.sign_in()
    guarded.refuse(
        403,
        'Bearer error="insufficient_scope", scope="write"',
        unless=lambda token: token not in accounts.access or accounts.access[token].scopes,
    )
    assert "sign in again, to allow more" in user.sum()
    user.sign_in()
    assert user.sum() == "3"


def test_tokens_go_with_the_server_and_never_to_another_address(
    user, guarded, site, keychain, monkeypatch
):
    other = site()
    monkeypatch.setenv("PORT", str(urlsplit(guarded.url).port))
    user.add(McpServerConfig(url="http://127.0.0.1:${PORT}/mcp"))
    user.sign_in()
    with monkeypatch.context() as patch:
        patch.setenv("PORT", str(urlsplit(other.url).port))
        assert user.sum() == "3"
    undo = user.add(McpServerConfig(url=other.url))
    assert (user.sum(), keychain.text) == ("3", "")
    assert not any("authorization" in headers for *_, headers in other.requests)
    undo()
    assert user.sum() == "3"
    servers.remove(user.settings, "it")
    assert keychain.text == ""


def test_a_client_that_was_registered_by_hand(user, site, keychain, home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        back = f"http://127.0.0.1:{free.getsockname()[1]}/callback"
    guarded, other = site(signs_in=True, registers=False), site(signs_in=True)
    guarded.accounts.clients["mine"] = OAuthClientInformationFull(
        client_id="mine",
        client_secret="otter-lamp",
        redirect_uris=[back],
        token_endpoint_auth_method="client_secret_post",
    )
    user.add(McpServerConfig(url=guarded.url))
    with pytest.raises(HomespunError, match="give its client ID under Edit"):
        user.sign_in()
    user.add(
        launch := McpServerConfig(url=guarded.url, oauth=OAuthClient("mine", "otter-lamp", back))
    )
    user.sign_in()
    user.restart()
    guarded.accounts.access.clear()
    assert (user.sum(), is_on_disk(home, "otter-lamp")) == ("3", False)
    assert servers.with_keys("it", user.server.launch) == launch

    user.mcp.sign_out("it", NEVER)
    moved = JSONResponse({"resource": guarded.url, "authorization_servers": [other.origin]})
    guarded.intercept = lambda scope: "protected-resource" in scope["path"] and moved
    with pytest.raises(HomespunError, match="signs in somewhere else"):
        user.sign_in()
    servers.remove(user.settings, "it")
    assert (other.requests, keychain.text) == ([], "")


def test_a_sign_in_that_is_cancelled_denied_or_at_no_web_address(user, guarded, keychain):
    def give_up(url):
        opened.append(urlsplit(url))
        pool.submit(cancel.cancel)

    opened, cancel = [], CancelToken()
    with ThreadPoolExecutor() as pool, pytest.raises(Cancelled):
        user.mcp.sign_in("it", give_up, cancel)
    guarded.accounts.denies = True
    with pytest.raises(HomespunError, match="not given your permission"):
        user.sign_in()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", opened[0].port))

    about = {"issuer": guarded.origin, "token_endpoint": f"{guarded.origin}/token"}
    odd = JSONResponse(about | {"authorization_endpoint": "file:///sign-in"})
    guarded.intercept = lambda scope: "authorization-server" in scope["path"] and odd
    with pytest.raises(HomespunError, match="http or https"):
        user.mcp.sign_in("it", opened.append, NEVER)
    assert (len(opened), keychain.text) == (1, "")


def test_a_locked_keychain_is_named_and_signing_out_still_holds(user, guarded, keychain):
    user.sign_in()
    keychain.state = "locked"
    assert "keychain is locked" in user.sum()
    user.mcp.sign_out("it", NEVER)
    keychain.state = "open"
    assert user.sum() == SIGN_IN


def test_a_key_in_a_header_is_kept_and_its_refusal_is_no_sign_in(user, site):
    (keyed := site()).refuse(401, unless=lambda token: token == "otter")
    for key, said in (("otter", "3"), ("wrong", "refused us (401)")):
        user.add(McpServerConfig(url=keyed.url, headers={"Authorization": f"Bearer {key}"}))
        assert said in user.sum() and not user.server.needs_sign_in
    user.add(McpServerConfig(url=keyed.url))
    assert "If it has no sign-in, give its key as a header" in user.sum()


@pytest.mark.parametrize("state", ["open", "absent"])
def test_a_slot_is_swapped_only_from_what_was_read(keychain, home, state):
    keychain.state = state
    assert secrets.swap("slot", "", "otter") and not secrets.swap("slot", "", "stone")
    assert secrets.swap("slot", secrets.held_in("slot"), "lamp")
    undo = secrets.clear("slot")
    assert (keychain.text, is_on_disk(home, "otter", "lamp")) == ("", False)
    undo()
    assert secrets.read(secrets.held_in("slot")) == "lamp"
