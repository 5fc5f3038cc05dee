"""Downloads over several connections that resume after anything, and are verified before use.

The hub client's own downloader neither resumes in a new process nor checks a hash.
"""

import contextlib
import errno
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import httpx2

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import Cancelled, HomespunError
from desktop.models.disk import no_room, require_room
from desktop.models.hub import api
from desktop.models.hub.checksum import is_intact
from desktop.models.hub.partial import PartialFile
from desktop.models.variants import ModelFile

CONNECTIONS = 4
RETRY_WAITS_S = (0.2, 1, 2, 4, 8, 15, 30)  # any progress starts these again
RATE_LIMIT_WAITS_S = (60,) * 5  # after those, to outlast the hub's window of five minutes
_TICK_S = 0.1
_HASHED_EACH_TICK = 64 << 20
_FLUSHED_EVERY = 32 << 20
_SPEED_WINDOW_S = 5


def download(
    listing: api.RepositoryListing,
    files: Sequence[ModelFile],
    folder: Path,
    listener: Listener,
    cancel: CancelToken,
) -> None:
    """Put `files` in `folder` under their bare names. Call again to carry on after any failure."""
    wanted = [file for file in files if not is_intact(folder / file.name, file, listener, cancel)]
    partials = [PartialFile(folder, file) for file in wanted]
    meter = _Meter(sum(file.size for file in files), partials, listener)
    try:
        meter.report()
        require_room(folder, meter.left)
        with api.new_client() as client:
            for partial in partials:
                _Transfer(client, listing, partial, meter, cancel).run()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise no_room(folder, meter.left) from error
        raise
    finally:
        listener(Progress("download", meter.total - meter.left, meter.total))


class _Meter:
    def __init__(self, total: int, partials: Sequence[PartialFile], listener: Listener) -> None:
        self.total, self._partials, self.listener = total, partials, listener
        self._samples: deque[tuple[float, int]] = deque()

    @property
    def left(self) -> int:
        return sum(partial.file.size - partial.held for partial in self._partials)

    def report(self, note: str = "") -> None:
        now, done, samples = time.monotonic(), self.total - self.left, self._samples
        if samples and now - samples[-1][0] < _TICK_S / 2 and not note:
            return
        while len(samples) > 1 and now - samples[0][0] > _SPEED_WINDOW_S:
            samples.popleft()
        speed = (done - samples[0][1]) / (now - samples[0][0]) if samples and not note else 0
        samples.append((now, done))
        self.listener(Progress("download", done, self.total, speed, note))


class _Transfer:
    """One file. Worker threads receive pieces; this thread hashes, records and reports."""

    def __init__(
        self,
        client: httpx2.Client,
        listing: api.RepositoryListing,
        partial: PartialFile,
        meter: _Meter,
        cancel: CancelToken,
    ) -> None:
        self._client, self._listing, self._partial = client, listing, partial
        self._meter, self._cancel = meter, cancel
        self._file = partial.file
        self._stop = CancelToken()
        self._takes_ranges: bool | None = None
        self._answered = threading.Event()
        self._waiting = ""  # why, while a connection waits to retry
        self._note = ""  # the same, kept until it has been reported once

    def run(self) -> None:
        partial = self._partial
        try:
            self._receive_all()
        finally:
            with contextlib.suppress(OSError):  # the disk may be full, which is reported already
                partial.save()
        while partial.hash_more(_HASHED_EACH_TICK) and partial.hashed < self._file.size:
            self._cancel.check()
            self._meter.listener(Progress("verify", partial.hashed, self._file.size))
        if not partial.finish():
            reason = "its checksum does not match, so it was discarded"
            raise api.corrupt(self._listing, self._file, reason)

    def _receive_all(self) -> None:
        with (
            ThreadPoolExecutor(CONNECTIONS) as pool,
            ThreadPoolExecutor(1) as disk,
            self._cancel.on_cancel(self._stop.cancel),
        ):
            flushing, flushed = disk.submit(self._partial.flush), self._partial.held
            gaps = self._partial.gaps()
            pending = {pool.submit(self._fill, end, not n) for n, (_, end) in enumerate(gaps)}
            try:
                while pending:
                    is_behind = self._partial.hash_more(_HASHED_EACH_TICK) == _HASHED_EACH_TICK
                    done, pending = wait(pending, 0 if is_behind else _TICK_S, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    self._partial.save()
                    # On the way, or the person would wait for all of it at the end.
                    if flushing.done() and self._partial.held - flushed >= _FLUSHED_EVERY:
                        flushing.result()
                        flushing, flushed = disk.submit(self._partial.flush), self._partial.held
                    note, self._note = self._note, ""
                    self._meter.report(note or self._waiting)
            finally:
                self._stop.cancel()
                self._answered.set()

    def _fill(self, end: int, leads: bool) -> None:
        """Fetch the piece that ends at `end`. The first answer shows whether ranges work at all."""
        if not leads:
            self._answered.wait()
            self._stop.check()
            if not self._takes_ranges:
                return
        failures = 0
        while (start := self._missing_from(end)) is not None:
            try:
                self._receive(start, end)
            except (httpx2.TransportError, api.Busy) as error:
                if self._missing_from(end) != start:
                    failures = 0
                is_limited = isinstance(error, api.Busy) and error.response.status_code == 429
                waits = RETRY_WAITS_S + RATE_LIMIT_WAITS_S * is_limited
                self._wait_to_retry(error, waits[failures] if failures < len(waits) else None)
                failures += 1

    def _missing_from(self, end: int) -> int | None:
        whole = self._takes_ranges is False
        return next((start for start, to in self._partial.gaps() if whole or to == end), None)

    def _receive(self, start: int, end: int) -> None:
        if self._takes_ranges is False:
            end = self._file.size
        with (
            api.open_range(self._client, self._listing, self._file, start, end, self._stop) as sent,
            self._partial.path.open("rb+", buffering=0) as output,
        ):
            position, blocks, is_range = sent
            if self._takes_ranges is None:
                self._takes_ranges = is_range
                self._answered.set()
            self._waiting = ""
            output.seek(position)
            for block in blocks:
                self._stop.check()
                if position + len(block) > self._file.size:
                    raise api.corrupt(self._listing, self._file, "it is longer than listed")
                unwritten = memoryview(block)
                while unwritten:  # a disk that is nearly full takes only a part
                    unwritten = unwritten[output.write(unwritten) :]
                self._partial.note_written(position, position := position + len(block))
        if position <= start:
            raise httpx2.ReadError("the server sent nothing new")

    def _wait_to_retry(self, error: httpx2.TransportError | api.Busy, wait_s: float | None) -> None:
        if self._stop.cancelled:
            raise Cancelled
        if wait_s is None:
            failure = api.explain(error, self._listing.repository).failure
            remedy = f"{failure.remedy} The download will carry on where it stopped."
            raise HomespunError(failure.kind, failure.message, remedy, failure.details)
        reason = "the connection dropped"
        if isinstance(error, api.Busy):
            reason, wait_s = "the server is busy", max(wait_s, error.wait_s)
        self._note = self._waiting = f"{reason}; waiting {max(1, round(wait_s))} s to retry"
        self._stop.sleep(wait_s)
