"""The queue with no window, against the loopback hub."""

from collections import defaultdict

import pytest

from desktop.models import disk, download_queue, resolve
from desktop.models.download_queue import DownloadQueue
from desktop.models.hub import transfer
from desktop.models.model import ModelChoice
from tests.support.data import WINDOW_GGUF
from tests.support.loop import Loop

DATA, STALL, NEVER_S = WINDOW_GGUF.read_bytes(), 600_000, 3600
A, B, C = (ModelChoice(f"org/{name}") for name in "abc")


@pytest.fixture(autouse=True)
def hub(hub):
    for name in "abc":
        hub.repositories[f"org/{name}"] = {f"{name}-F16.gguf": DATA}
    return hub


class Running(DownloadQueue):
    """With its own event loop, and a record of what it emitted."""

    def __init__(self, registry):
        self.loop = Loop()
        super().__init__(registry, self.loop)
        self.until, self.emitted = self.loop.until, defaultdict(list)
        for name in ("resumed", "halted", "finished", "dropped"):
            getattr(self, name).connect(lambda *given, n=name: self.emitted[n].append(given[-1]))

    def quit(self):
        self.loop.shut_down()
        self.close()


@pytest.fixture
def new_queue(registry):
    queues = []

    def make():
        queues.append(Running(registry))
        return queues[-1]

    yield make
    for each in queues:
        each.loop.shut_down()


@pytest.fixture
def queue(new_queue):
    return new_queue()


@pytest.fixture
def stalled(hub, queue):
    """A's download, stuck half way. Every other one sticks there too, until `hub.resume`."""
    hub.stall_at = STALL
    download = queue.add(A)
    queue.until(lambda: download.done == STALL)
    return download


def states(queue):
    return [each.state for each in queue.queue]


def finished(queue):
    queue.until(lambda: not queue.queue and queue.loop.idle)
    return [model.repository for model in queue.emitted["finished"]]


def test_one_runs_at_a_time_in_the_order_added(hub, queue, stalled, library):
    queue.add(C)
    queue.add(B)
    assert queue.add(ModelChoice("org/a:F16")) is queue.add(A) is stalled
    assert states(queue) == ["running", "queued", "queued"]
    hub.resume.set()
    assert finished(queue) == ["org/a", "org/c", "org/b"]
    assert len(library.models()) == 3


def test_first_interrupts_the_running_download_which_resumes_afterwards(hub, queue, stalled):
    queue.add(B)
    urgent = queue.add(C, first=True)
    queue.until(lambda: urgent.done == STALL)
    assert (states(queue), queue.queue[0]) == (["running", "queued", "queued"], urgent)
    hub.stall_at = None
    hub.resume.set()
    assert finished(queue) == ["org/c", "org/a", "org/b"]


def test_pause_lets_the_next_run_and_resume_fetches_only_the_rest(hub, queue, stalled):
    hub.stall_at = None
    queue.add(B)
    queue.pause(stalled)
    queue.until(lambda: states(queue) == ["paused"])
    queue.resume(stalled)
    assert finished(queue) == ["org/b", "org/a"]
    assert hub.sent["a-F16.gguf"] == len(DATA)


def test_hold_stops_everything_until_it_is_lifted(hub, queue, stalled):
    hub.stall_at = None
    queue.hold(True)
    queue.add(B)
    assert states(queue) == ["queued", "queued"]
    queue.hold(False)
    assert finished(queue) == ["org/a", "org/b"]


def test_cancel_can_be_undone(hub, queue, stalled):
    hub.stall_at = None
    queue.cancel(stalled, NEVER_S)
    assert (states(queue), queue.emitted["dropped"]) == (["cancelled"], [None])
    queue.resume(stalled)
    assert (finished(queue), hub.sent) == (["org/a"], {"a-F16.gguf": len(DATA)})


def test_cancel_then_deletes_what_had_arrived(queue, stalled, library):
    queue.cancel(stalled, 0)
    assert (finished(queue), library.folders()) == ([], [])


def test_closing_deletes_a_cancelled_download_at_once(new_queue, queue, stalled, library):
    queue.cancel(stalled, NEVER_S)
    queue.quit()
    (restarted := new_queue()).restore()
    assert (restarted.queue, library.folders()) == ([], [])


@pytest.mark.slow
def test_a_restart_keeps_the_order_the_pauses_and_the_bytes(hub, new_queue, queue, stalled):
    second = queue.add(B)
    queue.add(C)
    queue.pause(stalled)
    queue.until(lambda: second.done == STALL)
    queue.quit()

    hub.stall_at, hub.sent = None, {}
    (restarted := new_queue()).restore()
    restarted.until(lambda: states(restarted) == ["paused"])
    paused = restarted.find(A)
    assert (paused.name, paused.done, paused.total) == ("org/a:F16", STALL, len(DATA))
    restarted.resume(paused)
    assert finished(restarted) == ["org/b", "org/c", "org/a"]
    rest = len(DATA) - STALL
    assert hub.sent == {"a-F16.gguf": rest, "b-F16.gguf": rest, "c-F16.gguf": len(DATA)}


def test_a_failure_drops_only_its_own_download(queue):
    queue.add(ModelChoice("org/absent"))
    queue.add(B)
    assert finished(queue) == ["org/b"]
    assert [failure.kind for failure in queue.emitted["dropped"]] == ["not_found"]


def test_a_bug_is_reported_as_one(queue, monkeypatch):
    monkeypatch.setattr(resolve, "resolve", lambda *_: {}["slip"])
    queue.add(A)
    assert finished(queue) == []
    assert [failure.kind for failure in queue.emitted["dropped"]] == ["bug"]


def test_a_full_disk_pauses_until_it_is_resumed(queue, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(disk, "_RESERVE", 10**15)
        download = queue.add(A)
        queue.until(lambda: queue.emitted["halted"])
    assert (download.state, download.failure.kind) == ("paused", "disk")
    queue.resume(download)
    assert (finished(queue), download.failure) == (["org/a"], None)


def test_a_lost_network_is_retried_unasked(hub, new_queue, monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_WAITS_S", ())
    hub.drop_after = 500_000
    monkeypatch.setattr(download_queue, "RETRY_S", 0)
    (queue := new_queue()).add(A)
    assert (finished(queue), hub.sent) == (["org/a"], {"a-F16.gguf": len(DATA)})
    assert len(queue.emitted["resumed"]) == 3  # the start, and two retries
