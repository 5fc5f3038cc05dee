"""Saved prefixes and a frozen engine, as a client of the server sees them."""

import os
import time

import psutil
import pytest

from backends import client
from backends.common.cache_folders import PREFIX_LIFE_S
from backends.protocol.cancel import CancelToken
from desktop.api.settings import SAVES_PREFIXES
from desktop.store import cache_folders, upkeep
from tests.support.api import said, serving_here
from tests.support.cli import wait_until
from tests.support.rig import FILLER

SYSTEM = FILLER * 10
pytestmark = pytest.mark.slow


def converse(app, api, word):
    """The cached tokens of a new conversation, after which the model is unloaded."""
    messages = [{"role": "system", "content": SYSTEM}, *said(f"say {word}")]
    answer = api.chat("", messages=messages).raise_for_status().json()
    app.pool.drain(None, CancelToken())
    assert answer["choices"][0]["message"]["content"] == word
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]


def saved():
    return list(cache_folders.root().glob("*/*.cache"))


def test_a_prefix_outlives_an_unload_and_expires_only_when_unused(app, dummy):
    def age(seconds):
        for file in cache_folders.root().glob("*/*"):
            os.utime(file, (time.time() - seconds,) * 2)
        upkeep.do_chores(app.chats)

    with serving_here(app, dummy()) as api:
        assert [converse(app, api, word) for word in ("otter", "lamp")] == [0, 0]
        age(PREFIX_LIFE_S - 60)
        assert converse(app, api, "river") > len(SYSTEM)
        assert time.time() - saved()[0].stat().st_mtime < PREFIX_LIFE_S / 2
        age(PREFIX_LIFE_S + 60)
        assert cache_folders.size() == 0


def test_nothing_is_written_when_prefixes_are_off(app, dummy):
    app.settings.set(SAVES_PREFIXES, False)
    with serving_here(app, dummy()) as api:
        assert [converse(app, api, word) for word in ("otter", "lamp")] == [0, 0]
    assert cache_folders.size() == 0


def test_a_frozen_engine_is_restarted_unseen_and_health_says_so(app, dummy, monkeypatch):
    with serving_here(app, dummy()) as api:
        psutil.Process(api.runner.pid).suspend()
        wait_until(lambda: api.http.get("/health").status_code == 503)
        monkeypatch.setattr(client, "WATCH_INTERVAL_S", 0.02)
        assert api.ask("say otter") == "otter"
        health = api.http.get("/health").raise_for_status().json()
    assert health["status"] == "ok" and "froze" in health["restarts"][0]["reason"]
