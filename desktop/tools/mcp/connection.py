"""One running server, shared by every reply that uses it."""

import math
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError, Challenge
from mcp.shared.exceptions import SessionNotFoundError

from backends.protocol.events import Event, Listener, Progress
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Tool
from desktop.common.text_input import well_formed
from desktop.tools.mcp import failures, fetching, listing, transports
from desktop.tools.mcp.oauth import Account, has_own_key
from desktop.tools.mcp.offers import Fetched, Offer
from desktop.tools.mcp.servers import McpServerConfig, with_keys
from desktop.tools.mcp.variables import Scrubber, filled_in
from desktop.tools.provider import ToolOutput

START_S = 60  # npx and uvx download a server when it first starts
CALL_S = 60  # with no sign of life
CHECK_S = 5
_PROGRESS_EVERY_S = 0.1
_LOG_TAIL = 16_000


class Connection:
    """The SDK's contexts must be left by the task that entered them, so `hold` keeps them open."""

    def __init__(self, name: str, config: McpServerConfig) -> None:
        self._name, self.config = name, config
        self.tools: list[Tool] = []
        self.failure: HomespunError | None = None  # what every caller is told from now on
        self.challenge: Challenge | None = None  # which says what a sign-in must ask for
        self._scrub, self._program = Scrubber(), ""
        self._settled, self._scope, self._checking = (
            anyio.Event(),
            anyio.CancelScope(),
            anyio.Lock(),
        )
        self._limits: list[anyio.CancelScope] = []  # of the requests in flight, oldest first
        self._is_suspect, self._listing_s = False, 0.0
        self._log: Any = None

    async def hold(self) -> None:
        try:
            with self._scope:
                self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
                launch, account = await run_sync(self._unlock, abandon_on_cancel=True)
                with anyio.move_on_after(START_S) as limit:
                    auth, keep = account.auth if account else None, partial(self._keep, limit)
                    await transports.connect(launch, auth, self._log, self._scrub, keep)
                if limit.cancelled_caught:
                    raise TimeoutError(f"{START_S:g} s")
        except Exception as error:
            self.failure = self.failure or self._explained(error)
        finally:
            self.close()
            if self._log:
                self._log.close()

    def close(self) -> None:
        closed = HomespunError("network", f"{self._name} was closed.", "Try again.")
        self.failure = self.failure or closed
        self._settled.set()
        self._scope.cancel()

    async def is_usable(self) -> bool:
        """Raises if it fails to start. One that is at work is not asked: it may do one thing at
        a time. An idle one is, since starting afresh is safe only before a call."""
        if not self._settled.is_set():
            await self._settled.wait()
            if self.failure:
                raise self.failure
            return True
        async with self._checking:
            if not (self._limits or self.failure):
                try:
                    with anyio.fail_after(CHECK_S + 2 * self._listing_s):
                        await self._list_tools()
                except Exception:
                    self.close()
            return not self.failure

    async def call(self, tool: str, arguments: dict[str, Any], listener: Listener) -> ToolOutput:
        async with self.request() as (client, note_life), _thinned(listener) as report:

            async def on_progress(
                progress: float, total: float | None, message: str | None
            ) -> None:
                note_life()
                report(_progress(progress, total, self._scrub(message or "")))

            try:
                result = await client.call_tool(tool, arguments, progress_callback=on_progress)
            except MCPError as error:
                if _is_broken(error):
                    raise
                return ToolOutput(self._scrub(str(error)), True)
        text = "".join(getattr(block, "text", "") for block in result.content)
        return ToolOutput((self._scrub if result.is_error else well_formed)(text), result.is_error)

    async def fetch(self, offer: Offer, values: Mapping[str, str]) -> Fetched:
        async with self.request() as (client, _):
            try:
                return await fetching.fetch(client, offer, values)
            except MCPError as error:
                if _is_broken(error):
                    raise
                message = f"{self._name} did not give it ({self._scrub(str(error))[:500]})."
                remedy = "Check what you filled in." if values else "Choose another."
                raise HomespunError("input", message, remedy) from None

    @asynccontextmanager
    async def request(self) -> AsyncIterator[tuple[Client, Callable[[], None]]]:
        """Also gives what resets its time limit. A fault ends the server only once it is idle."""

        def note_life() -> None:
            if limit in self._limits:
                for each in self._limits[self._limits.index(limit) :]:  # which may be queued
                    each.deadline = anyio.current_time() + CALL_S

        self._limits.append(limit := anyio.move_on_after(CALL_S))
        try:
            with limit:
                yield self._client, note_life
            if limit.cancelled_caught:
                raise TimeoutError(f"{CALL_S:g} s")
            note_life()
        except Exception as error:
            self._is_suspect |= _is_broken(failures.innermost(error))
            raise self.failure or self._explained(error) from None
        finally:
            self._limits.remove(limit)
            if self._is_suspect and not self._limits:
                self.close()

    async def with_account(self, work: Callable[[Account], Awaitable[object]]) -> None:
        """Needs no running server."""
        try:
            if account := (await run_sync(self._unlock, abandon_on_cancel=True))[1]:
                await work(account)
        except Exception as error:
            raise self._explained(error) from None

    def _unlock(self) -> tuple[McpServerConfig, Account | None]:
        entered = with_keys(self._name, self.config)
        launch = filled_in(self._name, entered)
        self._scrub.learn(entered, launch)
        self._program = "".join(launch.command[:1])
        uses_oauth = launch.url and not has_own_key(launch)
        return launch, Account(self._name, self.config, launch) if uses_oauth else None

    async def _keep(self, limit: anyio.CancelScope, client: Client) -> None:
        self._client = client
        await self._list_tools()
        limit.deadline = math.inf
        self._settled.set()
        # From here `close` cancels only this wait, so the SDK can end its session.
        with anyio.CancelScope() as self._scope:
            if not self.failure:
                await anyio.sleep_forever()
        limit.deadline = anyio.current_time() + CHECK_S

    async def _list_tools(self) -> None:
        began = anyio.current_time()
        self.tools = await listing.tools(self._client)
        self._listing_s = anyio.current_time() - began

    def _explained(self, error: BaseException) -> HomespunError:
        match error := failures.innermost(error):
            case AuthorizationRequiredError():
                self.challenge = error.challenge
            case FileNotFoundError():
                error = FileNotFoundError(error.filename or self._program)
        stderr = ""
        if self._log and not self._log.closed:
            file = self._log.fileno()
            os.lseek(file, max(0, os.fstat(file).st_size - _LOG_TAIL), os.SEEK_SET)
            stderr = os.read(file, _LOG_TAIL).decode(errors="replace").strip()
        return failures.explained(self._name, error, self._scrub, stderr)


def _is_broken(error: BaseException) -> bool:
    return failures.is_closed(error) or isinstance(error, TimeoutError | SessionNotFoundError)


def _progress(done: float, total: float | None, message: str) -> Progress:
    note = " ".join(message[:200].split())
    if total and total > 0 and math.isfinite(share := done / total):
        return Progress("tool", round(1000 * min(max(share, 0), 1)), 1000, note=note)
    return Progress("tool", note=note or f"{done:,.10g} done")


@asynccontextmanager
async def _thinned(listener: Listener) -> AsyncIterator[Listener]:
    """Passes on only the latest event now and then, as a server may report every byte."""
    latest, is_new = list[Event](), anyio.Semaphore(0)

    def report(event: Event) -> None:
        if not latest:
            is_new.release()
        latest[:] = [event]

    async def pass_on() -> None:
        while True:
            await is_new.acquire()
            listener(latest.pop())
            await anyio.sleep(_PROGRESS_EVERY_S)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(pass_on)
        yield report
        tasks.cancel_scope.cancel()
