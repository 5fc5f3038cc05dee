import gc
import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop import __version__
from desktop.common.versions import is_newer
from desktop.diagnostics import updates
from desktop.models import catalogue
from tests.support.releases import CATALOGUE, EDITION, later_catalogue


def check():
    return updates.check(CancelToken())


def test_a_newer_release_names_this_editions_download(releases):
    releases.publish("99.0.0")
    found = check()
    assert found.download == f"{releases.address}/Homespun-99.0.0-{EDITION}.deb"
    assert found.summary.startswith(f"Homespun 99.0.0 is out; you have {__version__}.")
    assert not found.catalogue_changed
    assert not any("Authorization" in headers for headers in releases.requests)


@pytest.mark.parametrize("version", [__version__, "0.0.9"])
def test_the_same_or_an_older_release_is_not_offered(releases, version):
    releases.publish(version)
    assert (check().download, "is the newest" in check().summary) == (None, True)


@pytest.mark.parametrize("files", [[], [{"name": "file:///bin/sh"}], [{"name": "javascript:1"}]])
def test_only_a_web_address_is_offered(releases, files):
    releases.publish("99.0.0")
    feed = {"version": "99.0.0", "downloads": {EDITION: files}, "added_later": 1}
    (releases.folder / "release.json").write_text(json.dumps(feed))
    assert (check().download, "no download for this computer" in check().summary) == (None, True)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "HTTP 404"),
        (b"<html>Sign in to the hotel's network</html>", "not a release feed"),
        (b'{"version": "soon"}', "not a release feed"),
        (b'{"version": "\xff"}', "not a release feed"),
        (b'{"x":' + b"[" * 100_000, "not a release feed"),
        (b" " * (updates.LARGEST_FILE + 1), "over the limit"),
    ],
    ids=range(6),
)
def test_a_bad_feed_is_a_sentence(releases, content, said):
    if content:
        (releases.folder / "release.json").write_bytes(content)
    with pytest.raises(HomespunError, match=said):
        check()


def test_no_network_and_no_address_are_sentences(releases, closed_address):
    releases.point_at(closed_address)
    with pytest.raises(HomespunError, match="Could not reach"):
        check()
    releases.point_at("")
    with pytest.raises(HomespunError, match="built without an address"):
        check()


def test_a_later_catalogue_is_used_and_old_names_go_on_working(releases):
    releases.publish(__version__, "\ufeff" + later_catalogue().replace("\n", "\r\n"))
    assert check().catalogue_changed
    assert [entry.name for entry in catalogue.entries()] == ["first", "second"]
    assert catalogue.named("qwen3.5-2b").quantisation == "Q4_K_M"
    assert not check().catalogue_changed


@pytest.mark.parametrize(
    "text",
    [
        "not toml",
        "revision = 99\nmodels = []",
        later_catalogue().replace("org/first", "../../first"),
        later_catalogue().replace('"second"', '"first"'),
        later_catalogue().replace("gb = 1.5", "gb = nan"),
        "revision = " + "[" * 5000,
    ],
    ids=range(6),
)
def test_a_bad_catalogue_changes_nothing_and_hides_no_release(releases, text):
    gc.collect()  # or earlier tests' finalisers may run at the recursion limit
    before = catalogue.entries()
    releases.publish("99.0.0", text)
    found = check()
    assert found.download and "The starter models stay as they are" in found.summary
    assert catalogue.entries() == before


@pytest.mark.parametrize("kept", ["damaged", later_catalogue(revision=0)])
def test_a_kept_catalogue_that_is_damaged_or_outdated_is_passed_over(home, kept):
    home.mkdir()
    (home / "catalogue.toml").write_text(kept)
    assert catalogue.entries()[0].name == "smollm2-135m"


def test_the_built_in_catalogue_has_no_misspelt_key():
    keys = {key for model in tomllib.loads(CATALOGUE.read_text("utf-8"))["models"] for key in model}
    assert keys <= set(catalogue.CatalogueEntry.__struct_fields__)


@given(*[st.tuples(*[st.integers(0, 12)] * 3)] * 2)
def test_versions_compare_as_numbers(one, other):
    assert is_newer(*(".".join(map(str, each)) for each in (one, other))) == (one > other)
