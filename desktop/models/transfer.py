"""Downloads that resume after anything, and are verified before they get their real name.

The hub client's own downloader neither resumes in a new process nor checks a hash.
"""

import contextlib
import errno
import os
import re
import socket
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import httpx2

from backends.cancel import CancelToken
from backends.events import Listener, Progress
from backends.failure import HomespunError
from desktop.models import hub
from desktop.models.checksum import Checksum
from desktop.models.disk import no_room, require_room
from desktop.models.variants import ModelFile

RETRY_WAITS_S = (0.2, 1, 2, 4, 8, 15, 30)  # any progress starts these again
_LONGEST_WAIT_S = 300
_LARGEST_REQUEST = 10 << 30  # the hub's CDN refuses to send more than 50 GB at once
_REPORT_INTERVAL_S = 0.1
_SPEED_WINDOW_S = 5


class _Busy(Exception):
    def __init__(self, response: httpx2.Response) -> None:
        self.response = response
        wait = response.headers.get("Retry-After", "")
        self.wait_s = min(int(wait), _LONGEST_WAIT_S) if wait.isdecimal() else 0


def download(
    listing: hub.Listing,
    files: Sequence[ModelFile],
    folder: Path,
    listener: Listener,
    cancel: CancelToken,
) -> None:
    """Put `files` in `folder` under their bare names. Call again to carry on after any failure."""
    with hub.new_client() as client:
        _Download(client, listing, files, folder, listener, cancel).run()


def partial_name(file: ModelFile) -> str:
    """Named by content, so that bytes of an older version are never resumed."""
    content = re.sub(r"\W", "", file.sha256 or file.git_sha1 or str(file.size))
    return f"{file.name}.{content[:12]}.part"


class _Download:
    def __init__(
        self,
        client: httpx2.Client,
        listing: hub.Listing,
        files: Sequence[ModelFile],
        folder: Path,
        listener: Listener,
        cancel: CancelToken,
    ) -> None:
        self._client, self._listing, self._files = client, listing, files
        self._folder, self._listener, self._cancel = folder, listener, cancel
        self._total = sum(file.size for file in files)
        self._done = 0
        self._samples: deque[tuple[float, int]] = deque()

    def run(self) -> None:
        wanted = [file for file in self._files if not self._is_here(file)]
        held = {file: self._held(file) for file in wanted}
        self._done = self._total - sum(file.size - held[file] for file in wanted)
        require_room(self._folder, self._total - self._done)
        try:
            for file in wanted:
                self._fetch(file)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise no_room(self._folder, self._total - self._done) from error
            raise
        self._listener(Progress("download", self._total, self._total))

    def _is_here(self, file: ModelFile) -> bool:
        path = self._folder / file.name
        return (
            path.is_file() and path.stat().st_size == file.size and self._hash(file, path).matches
        )

    def _held(self, file: ModelFile) -> int:
        partial = self._folder / partial_name(file)
        for other in self._folder.iterdir():
            if other.name.startswith(f"{file.name}.") and other.suffix == ".part":
                if other == partial and other.stat().st_size <= file.size:
                    continue
                other.unlink()
        return partial.stat().st_size if partial.exists() else 0

    def _hash(self, file: ModelFile, path: Path) -> Checksum:
        def report(done: int) -> None:
            self._cancel.check()
            if done < file.size:
                self._listener(Progress("verify", done, path.stat().st_size))

        checksum = Checksum(file)
        checksum.add_file(path, report)
        return checksum

    def _fetch(self, file: ModelFile) -> None:
        partial = self._folder / partial_name(file)
        with partial.open("ab") as output:
            checksum = self._hash(file, partial)
            waits = iter(RETRY_WAITS_S)
            while (before := output.tell()) < file.size:
                try:
                    self._receive(file, output, checksum)
                except (httpx2.TransportError, _Busy) as error:
                    if output.tell() > before:
                        waits = iter(RETRY_WAITS_S)
                    self._wait_to_retry(error, next(waits, None))
            output.flush()
            os.fsync(output.fileno())
        if not checksum.matches:
            partial.unlink()
            raise self._corrupt(file, "its checksum does not match, so it was discarded")
        partial.replace(self._folder / file.name)

    def _receive(self, file: ModelFile, output: BinaryIO, checksum: Checksum) -> None:
        start = output.tell()
        self._report()
        with self._request(file, start) as response:
            sent_from = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
            # A server may ignore Range and send everything; what is held already is passed over.
            position = int(sent_from[1]) if sent_from and response.status_code == 206 else 0
            if position > start:
                raise self._corrupt(file, "the server sent the wrong part of it")
            for block in response.iter_bytes():
                self._cancel.check()
                fresh = block[max(0, start - position) :]
                position += len(block)
                if position > file.size:
                    raise self._corrupt(file, "the server sent more than its listed size")
                output.write(fresh)
                checksum.add(fresh)
                self._done += len(fresh)
                self._report()
        if output.tell() == start:
            raise httpx2.ReadError("the server sent nothing new")

    @contextlib.contextmanager
    def _request(self, file: ModelFile, start: int) -> Iterator[httpx2.Response]:
        end = min(file.size, start + _LARGEST_REQUEST) - 1
        headers = hub.headers() | {"Range": f"bytes={start}-{end}", "Accept-Encoding": "identity"}
        request = self._client.build_request("GET", self._listing.url(file), headers=headers)
        response = self._cancel.wait_for(lambda: self._client.send(request, stream=True))
        with contextlib.closing(response), self._cancel.on_cancel(lambda: _hang_up(response)):
            if response.status_code in (408, 429) or response.is_server_error:
                raise _Busy(response)
            if not response.is_success:
                raise hub.refusal(response, self._listing.repository)
            if response.headers.get("Content-Type", "").startswith("text/html"):
                raise self._corrupt(file, "the server sent a web page in its place")
            yield response

    def _wait_to_retry(self, error: httpx2.TransportError | _Busy, wait_s: float | None) -> None:
        self._cancel.check()
        if wait_s is None:
            failure = hub.explain(error, self._listing.repository).failure
            remedy = f"{failure.remedy} The download will carry on where it stopped."
            raise HomespunError(failure.kind, failure.message, remedy, failure.details)
        reason = "the connection dropped"
        if isinstance(error, _Busy):
            reason, wait_s = "the server is busy", max(wait_s, error.wait_s)
        note = f"{reason}; waiting {max(1, round(wait_s))} s to retry"
        self._listener(Progress("download", self._done, self._total, note=note))
        self._samples.clear()
        self._cancel.sleep(wait_s)

    def _report(self) -> None:
        now, samples = time.monotonic(), self._samples
        if samples and now - samples[-1][0] < _REPORT_INTERVAL_S:
            return
        while len(samples) > 1 and now - samples[0][0] > _SPEED_WINDOW_S:
            samples.popleft()
        speed = (self._done - samples[0][1]) / (now - samples[0][0]) if samples else 0
        samples.append((now, self._done))
        self._listener(Progress("download", self._done, self._total, speed))

    def _corrupt(self, file: ModelFile, reason: str) -> HomespunError:
        return HomespunError(
            "corrupt_download",
            f"{file.name} from {self._listing.repository} did not arrive whole: {reason}.",
            "Try again. If it keeps happening, check for a proxy or a network sign-in page.",
        )


def _hang_up(response: httpx2.Response) -> None:
    """Wake a read that is blocked on a stalled connection."""
    with contextlib.suppress(OSError, KeyError, AttributeError):
        response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
