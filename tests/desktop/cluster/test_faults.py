"""A computer that goes ends the reply with its name, leaves nothing behind, and can come back."""

import sys

import msgspec
import psutil
import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.sampling_params import Sampling
from desktop.cluster import peers, placement, protocol
from desktop.cluster.trust import PEERS, own_name
from desktop.models.model import Model
from tests.support.cli import homespun, wait_until
from tests.support.computers import NEVER, ask, gone, load
from tests.support.data import HYBRID, HYBRID_GGUF, WINDOW_GGUF, needs_mlx
from tests.support.pool import load as load_model

pytestmark = pytest.mark.slow
ATTIC = ("attic",)


def interrupted(loaded, fault):
    """The failure of an endless reply, when `fault` strikes after its first words."""
    endless = Sampling(logit_bias=dict.fromkeys(loaded.info.end_tokens, -1000.0))
    seen = []

    def strike(texts):
        if not seen:
            seen.append(texts[0])
            fault()

    with pytest.raises(HomespunError) as raised:
        while True:
            ask(loaded, "say otter", endless, max_tokens=None, think=False, on_text=strike)
    assert (raised.value.failure.kind, bool(seen)) == ("peer", True)
    return str(raised.value)


@pytest.mark.parametrize(
    "path", [HYBRID_GGUF, pytest.param(HYBRID, marks=needs_mlx)], ids=["llama.cpp", "mlx"]
)
def test_a_killed_computer_is_named_and_can_rejoin(pool, attic, path):
    loaded = load(pool, path, (attic.paired().name,))
    engines = [psutil.Process(loaded.process.pid), *attic.engines]
    assert "Lost attic" in interrupted(loaded, attic.process.kill)
    wait_until(lambda: gone(engines))
    with pytest.raises(HomespunError, match="attic cannot be reached"):
        load(pool, path, ATTIC)
    attic.stop()
    attic.start()
    assert ask(load(pool, path, ATTIC), "say otter", think=False)[1] == "otter"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
def test_a_computer_that_sleeps_is_given_up(pool, attic, monkeypatch):
    loaded = load(pool, WINDOW_GGUF, (attic.paired().name,))
    engines = attic.engines
    assert protocol.SILENCE_S + protocol.HEARTBEAT_S < 10
    assert "Lost attic" in interrupted(loaded, attic.process.suspend)
    attic.process.resume()
    wait_until(lambda: gone(engines))
    assert ask(load(pool, WINDOW_GGUF, ATTIC), "say otter")[1] == "otter"


def test_a_frozen_engine_at_the_worker_is_named_and_started_afresh(pool, attic):
    loaded = load(pool, WINDOW_GGUF, (attic.paired().name,))
    engines = attic.engines
    assert "attic could not run its share. The engine froze" in interrupted(
        loaded, engines[0].suspend
    )
    wait_until(lambda: gone(engines))
    assert ask(load(pool, WINDOW_GGUF, ATTIC), "say otter")[1] == "otter"
    assert [each.failure.kind for each in pool.restarts] == ["peer"]


def test_each_ending_at_the_worker_gives_its_reason(pool, attic):
    attic.paired()
    crash = interrupted(load(pool, WINDOW_GGUF, ATTIC), lambda: attic.engines[0].kill())
    assert "attic could not run its share. The engine stopped" in crash
    assert "attic is no longer shared" in interrupted(
        load(pool, WINDOW_GGUF, ATTIC), attic.process.terminate
    )
    attic.stop()
    attic.start()
    loaded = load(pool, WINDOW_GGUF, ATTIC)
    revoked = interrupted(loaded, lambda: attic.command("peers", "revoke", own_name()))
    assert "attic has revoked this computer" in revoked
    with pytest.raises(HomespunError, match="attic is no longer paired"):
        load(pool, WINDOW_GGUF, ATTIC)
    wait_until(lambda: gone(attic.engines))


@needs_mlx
def test_with_three_the_one_that_went_is_named(pool, workers):
    loaded = load(pool, HYBRID, ("attic", "barn"))
    others = workers[0].engines
    assert interrupted(loaded, lambda: workers[1].engines[0].kill()).startswith("barn ")
    wait_until(lambda: gone(others))


def test_our_own_crash_or_a_cancelled_load_frees_the_worker(pool, workers):
    loaded = load(pool, WINDOW_GGUF, ATTIC)
    psutil.Process(loaded.process.pid).kill()
    wait_until(lambda: not workers[0].engines)
    assert wait_until(lambda: loaded.process.death).kind == "crash"

    cancel, model = CancelToken(), Model("m", str(WINDOW_GGUF), "llama.cpp")
    with pytest.raises(Cancelled):
        load_model(
            pool,
            model,
            LoadOptions(peers=ATTIC),
            lambda event: getattr(event, "done", 0) and cancel.cancel(),
            cancel,
        )
    wait_until(lambda: not workers[0].engines)


def test_another_engine_version_is_refused_before_loading(pool, workers, monkeypatch):
    real = placement._report
    monkeypatch.setattr(
        placement,
        "_report",
        lambda *given: msgspec.structs.replace(real(*given), split_version="0.1"),
    )
    with pytest.raises(
        HomespunError, match=r"attic has llama.cpp [\d.]+, and this computer has 0.1"
    ):
        load(pool, WINDOW_GGUF, ATTIC)


def test_a_computer_serves_one_coordinator_at_a_time(pool, attic, tmp_path):
    attic.paired().stop()
    attic.start()  # for a second code
    other = attic.environment | {"HOMESPUN_HOME": str(tmp_path / "other")}
    homespun("peers", "add", attic.code, env=other)
    loaded = load(pool, WINDOW_GGUF, ATTIC)
    refused = homespun("run", WINDOW_GGUF, "a", "--peer", "attic", env=other, status=1)
    assert f"attic is in use by {own_name()}" in refused.stderr and "--local" in refused.stderr
    assert peers.survey(PEERS.all(), "llama.cpp", NEVER)[0].state == "ready"
    assert ask(loaded, "say otter")[1] == "otter"
