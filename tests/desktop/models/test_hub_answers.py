"""A malformed answer, a fault of the surroundings and a bug of ours are told apart."""

import httpx2
import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.models.hub import api, login
from desktop.models.variants import ModelFile

NEVER = CancelToken()
INFO, TREE = b'{"sha": "c0ffee"}', b'[{"type": "file", "path": "a", "size": 1, "oid": "f"}]'


@pytest.fixture
def answer(monkeypatch):
    """Has the hub give these bodies, in turn."""

    def give(*bodies):
        left = iter(bodies)
        transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=next(left)))
        monkeypatch.setattr(api, "new_client", lambda: httpx2.Client(transport=transport))

    return give


def test_folders_and_unknown_fields_are_passed_over(answer):
    answer(
        b'{"sha": "c0ffee", "gated": "manual", "tags": ["gguf", "license:mit"], "new": {}}',
        b"""[{"type": "directory", "path": "F16", "size": 0, "oid": "d"},
             {"type": "file", "path": "README.md", "size": 2, "oid": "e"},
             {"type": "file", "path": "F16/m.gguf", "size": 9, "oid": "f", "xetHash": "x",
              "lfs": {"oid": "5ha", "size": 9, "pointerSize": 134}}]""",
    )
    files = ModelFile("README.md", 2, git_sha1="e"), ModelFile("F16/m.gguf", 9, sha256="5ha")
    expected = api.RepositoryListing("org/tiny", "c0ffee", files, "mit", True)
    assert api.list_files("org/tiny", None, NEVER) == expected


@pytest.mark.parametrize(
    ("bodies", "detail"),
    [
        ([b"<html>Sign in</html>"], "malformed"),
        ([b'{"sha": "\xff"}'], "UTF-8"),
        ([b'{"tags": [1]}'], "$.tags[0]"),
        ([INFO, b'{"error": "no"}'], "Expected `array`"),
        ([INFO, TREE.replace(b'"path"', b'"name"')], "`path`"),
        ([INFO, TREE.replace(b"1", b"-1")], "$[0].size"),
    ],
)
def test_a_malformed_listing_is_named_with_what_is_wrong(answer, bodies, detail):
    answer(*bodies)
    with pytest.raises(HomespunError, match="about org/tiny that makes no sense") as caught:
        api.list_files("org/tiny", None, NEVER)
    assert detail in caught.value.failure.details


def test_a_malformed_account_saves_no_token(answer):
    answer(b"{}")
    with pytest.raises(HomespunError, match="about your account that makes no sense"):
        login.sign_in("hf_any", NEVER)
    assert not login.token_file().exists()


@pytest.mark.parametrize("bug", [KeyError, TypeError, ValueError])
def test_our_own_bug_is_not_blamed_on_the_network(answer, monkeypatch, bug):
    def slip(*_, **__):
        raise bug

    answer(INFO, TREE)
    monkeypatch.setattr(api, "ModelFile", slip)
    with pytest.raises(bug):
        api.list_files("org/tiny", None, NEVER)


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("HTTPS_PROXY", "gopher://127.0.0.1", "proxy's address"),
        ("HF_TOKEN", "hf_é", "token is damaged"),
        ("HF_HUB_OFFLINE", "1", "HF_HUB_OFFLINE forbids"),
    ],
)
def test_a_setting_that_stops_a_request_is_named(hub, monkeypatch, variable, value, said):
    monkeypatch.setenv(variable, value)
    with pytest.raises(HomespunError, match=said):
        api.list_files("org/tiny", None, NEVER)
    assert hub.requests == []
