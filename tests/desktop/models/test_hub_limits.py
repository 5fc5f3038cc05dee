"""The hub's rate limit and download allowance, and logins that expire."""

from pathlib import Path

import pytest
from huggingface_hub import constants

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.models.hub import api, login
from tests.support.data import WINDOW_GGUF
from tests.support.hub import REFRESH_TOKEN, TOKEN
from tests.support.other_apps import put

DATA = WINDOW_GGUF.read_bytes()


@pytest.fixture
def hub(hub):
    hub.repositories["org/tiny"] = {"tiny-F16.gguf": DATA}
    return hub


@pytest.fixture
def waits(monkeypatch):
    """Each wait is noted, and takes no time."""
    noted = []
    monkeypatch.setattr(CancelToken, "sleep", lambda _, seconds: noted.append(seconds))
    return noted


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"RateLimit": '"resolvers";r=0;t=255'}, 256),
        ({"RateLimit": '"resolvers";r=0;t=86400'}, 301),
        ({"RateLimit": '"resolvers";r=12;t=255', "Retry-After": "7"}, 7),
    ],
)
def test_a_download_waits_as_long_as_the_hub_asks(hub, get, waits, headers, expected):
    hub.busy_replies, hub.busy_headers = 1, headers
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert waits == [expected]


def test_a_limit_with_no_stated_end_is_tried_for_a_whole_window(hub, get, waits):
    hub.busy_replies, hub.busy_headers = 1000, {}
    with pytest.raises(HomespunError, match=r"busy.*carry on where it stopped"):
        get("org/tiny")
    assert 300 <= sum(waits) < 600


def test_a_listing_waits_if_it_can_say_so_and_else_names_the_wait(hub, waits, events):
    hub.busy_listings, hub.busy_headers = 2, {"RateLimit": '"api";r=0;t=55'}
    with pytest.raises(HomespunError, match=r"too many requests.*again in 56 s"):
        api.list_files("org/tiny", None, CancelToken())
    assert api.list_files("org/tiny", None, CancelToken(), events.append).files
    assert (waits, "waiting 56 s" in events[0].note) == ([56], True)


@pytest.mark.parametrize(
    ("refusal", "kind", "said"),
    [
        ((402, "EgressLimitReached"), "access", "download allowance is used up"),
        ((404, "RevisionNotFound"), "not_found", "has no branch, tag or commit “v 2”"),
    ],
)
def test_a_refusal_gets_its_own_words(hub, get, refusal, kind, said):
    hub.refusals["org/tiny"] = refusal
    with pytest.raises(HomespunError, match=said) as caught:
        get(f"{hub.address}/org/tiny/tree/v%202")
    assert caught.value.failure.kind == kind


def test_a_browser_login_is_renewed(hub, get, monkeypatch):
    stored = login.token_file().with_name("stored_tokens")
    put(login.token_file(), "hf_oauth_old")
    put(stored, f"[me]\nhf_token = hf_oauth_old\nrefresh_token = {REFRESH_TOKEN}\nexpires_at = 1")
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr(constants, "HF_STORED_TOKENS_PATH", str(stored))
    # Both are fixed on import, and the second is made from the first.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.address)
    monkeypatch.setattr(constants, "ENDPOINT", hub.address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    hub.gated.add("org/tiny")
    assert Path(get("org/tiny").path).read_bytes() == DATA
    assert login.token_file().read_text() == TOKEN


def test_an_expired_login_still_gets_public_models(hub, get):
    hub.expired_tokens.add("hf_test")
    hub.gated.add("org/tiny")
    with pytest.raises(HomespunError, match=r"gated.*Sign in"):
        get("org/tiny")
    hub.gated.clear()
    assert Path(get("org/tiny").path).read_bytes() == DATA
