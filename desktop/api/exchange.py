"""Carries one request from the event loop to the engine and back, on a thread for each choice."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import anyio
import msgspec
from starlette.requests import Request
from starlette.responses import Response

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Started
from backends.protocol.failure import Cancelled, HomespunError, failure_from
from backends.protocol.requests import CountPrompt, Generate
from backends.protocol.results import Completion
from desktop.api.access_log import AccessLogEntry, client_name
from desktop.api.dialect import Json
from desktop.api.encoder import ResponseEncoder
from desktop.api.errors import ApiError
from desktop.api.images import ImageCache
from desktop.api.request import CompletionRequest
from desktop.api.served_models import ServedModels
from desktop.common import log
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.search_models import EncoderRunner
from desktop.models.for_search import SearchKind
from desktop.models.settings import SPECULATE

T = TypeVar("T")
_Output = tuple[int, object]  # a worker's index, and its event, result or `ApiError`

MAX_PENDING = 64  # choices, running or queued
CLIENT_CLOSED = 499  # as in nginx; only the access log shows it
_CLIENT_LEFT = "The client left."
# Node gives up on a response after five minutes with no headers, and proxies after one.
SILENCE_S = 45.0


class ServerState:
    """What all requests share. Only `served` and `image_cache` may be used off the event loop."""

    def __init__(self, served: ServedModels, note: Callable[[AccessLogEntry], object]) -> None:
        self.served, self.note, self.image_cache = served, note, ImageCache()
        self.open: set[Exchange] = set()
        self.pending = 0

    def admit(self, count: int) -> None:
        if self.pending + count > MAX_PENDING:
            raise ApiError(f"{MAX_PENDING} replies are waiting already. Try again shortly.", 429)
        self.pending += count

    def release(self) -> None:
        self.pending -= 1

    async def open_exchange(self, http: Request) -> AsyncIterator["Exchange"]:
        """A FastAPI dependency, which resumes once the response has ended, in whatever way."""
        exchange = Exchange(self, http)
        self.open.add(exchange)
        try:
            yield exchange
        finally:
            exchange.cancel.cancel()
            self.open.remove(exchange)
            http.state.log_entry = exchange.log_entry  # `ErrorHandler` logs it, after an error
        self.note(exchange.log_entry)


class Exchange:
    """Nothing is sent until the prompt is known to fit, so that an error gets its own status.
    Only a stream that waits long for its model begins before that."""

    def __init__(self, state: ServerState, http: Request) -> None:
        self._state, self._http = state, http
        self.cancel = CancelToken()
        self._outputs: asyncio.Queue[_Output] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self.served, self.client = state.served, client_name(http.headers.get("user-agent", ""))
        self._entry = AccessLogEntry(time.time(), http.scope["path"], 200, client=self.client)
        self._began = time.perf_counter()
        self.model, self.waited_s = "", 0.0  # set by the workers; the wait is for that model

    @property
    def elapsed_s(self) -> float:
        return time.perf_counter() - self._began

    @property
    def log_entry(self) -> AccessLogEntry:
        return replace(self._entry, model=self.model)

    def abort(self, error: ApiError) -> None:
        self.cancel.cancel()
        self._outputs.put_nowait((0, error))

    async def run(self, work: Callable[[], T]) -> T:
        """On a thread of its own. `cancel` is set if the client leaves."""
        self._start_workers([work])
        async with self._watching_for_disconnect():
            _, result = await self._next_output()
        return cast(T, result)

    def report(
        self,
        work: Callable[[Callable[[bytes], None]], bytes],
        on_error: Callable[[ApiError], bytes],
    ) -> AsyncIterator[bytes]:
        """Streams what `work` reports from its thread, and then its result."""
        self._start_workers([lambda: (work(partial(self._post, 0)),)])

        async def chunks() -> AsyncIterator[bytes]:
            while isinstance(item := (await self._next_output())[1], bytes):
                yield item
            self._entry = replace(self._entry, status=200, problem="")
            yield cast(tuple[bytes], item)[0]

        return self._stream(chunks(), lambda error: [on_error(error)])

    async def search(
        self,
        name: str | None,
        kind: SearchKind,
        use: Callable[[EncoderRunner], tuple[Json, int]],
        keep_alive_s: float | None = None,
    ) -> Response:
        """`use` gives the response, and the tokens read. It is tried again if the engine dies."""

        def attempt() -> tuple[Json, int]:
            self.model = (model := self.served.search_model(name, kind)).name
            with self.served.acquire_for_search(
                model, self.cancel, self.client, keep_alive_s
            ) as runner:
                self.waited_s = self.elapsed_s
                return use(runner)

        def work() -> tuple[Response, int]:
            try:
                body, tokens = attempt()
            except HomespunError as error:
                if error.failure.kind != "crash":
                    raise
                body, tokens = attempt()
            return json_response(body), tokens

        response, tokens = await self.run(work)
        self._entry = replace(self._entry, prompt_tokens=tokens)
        return response

    async def load(self, name: str | None, context: int | None, keep_alive_s: float | None) -> None:
        def work() -> None:
            with self._acquire(name, context, keep_alive_s):
                pass

        await self.run(work)

    async def unload(self, name: str | None) -> None:
        self.model = (await self.run(lambda: self.served.dismiss(name))).name

    async def count_tokens(self, request: CompletionRequest) -> int:
        def count(runner: ChatRunner, generate: Generate) -> int:
            return runner.process.run(CountPrompt(generate), lambda _: None, self.cancel)

        tokens = await self.run(lambda: self._with_model(request, 0, count))
        self._entry = replace(self._entry, prompt_tokens=tokens)
        return tokens

    async def generate(self, encoder: ResponseEncoder) -> Response:
        request = encoder.request
        self._start_workers(
            [partial(self._generate_choice, request, choice.index) for choice in encoder.choices]
        )
        async with self._watching_for_disconnect():
            early = []  # one choice may have output before another has started
            with anyio.move_on_after(SILENCE_S if request.body.stream else None):
                while any(choice.prompt_tokens is None for choice in encoder.choices):
                    index, item = await self._next_output()
                    if isinstance(item, Started):
                        encoder.choices[index].prompt_tokens = item.prompt_length
                    else:
                        early.append((index, item))
            encoder.model = self.model
            if not request.body.stream:
                async for _ in self._chunks(encoder, early):
                    pass
                return json_response(encoder.body())
        chunks = self._stream(self._chunks(encoder, early), encoder.error_events)
        return encoder.dialect.stream(chunks)

    async def _chunks(self, encoder: ResponseEncoder, early: list[_Output]) -> AsyncIterator[bytes]:
        yield b"".join(encoder.start_events())
        while not all(choice.result for choice in encoder.choices):
            index, item = early.pop(0) if early else await self._next_output()
            choice = encoder.choices[index]
            if isinstance(item, Completion):
                choice.result = item
            elif isinstance(item, Started):
                choice.prompt_tokens, encoder.model = item.prompt_length, self.model
            elif isinstance(item, Delta):
                yield b"".join(encoder.delta_events(choice, choice.append(item)))
        usage, first = encoder.usage, cast(Completion, encoder.choices[0].result)
        self._entry = replace(
            self._entry,
            status=200,
            problem="",
            prompt_tokens=usage.prompt,
            cached_tokens=usage.cached,
            tokens=usage.completion,
            first_token_s=first.first_token_s,
            tokens_per_s=first.tokens_per_s,
        )
        yield b"".join(encoder.end_events())

    def _stream(
        self, chunks: AsyncIterator[bytes], on_error: Callable[[ApiError], Iterable[bytes]]
    ) -> AsyncIterator[bytes]:
        async def ending_in_any_error() -> AsyncIterator[bytes]:
            try:
                async for chunk in chunks:
                    if chunk:
                        yield chunk
            except ApiError as error:
                self._entry = replace(self._entry, status=error.status, problem=error.message)
                yield b"".join(on_error(error))

        # Unless the stream reaches its end or an error, a disconnect has cut it short.
        self._entry = replace(self._entry, status=CLIENT_CLOSED, problem=_CLIENT_LEFT)
        return ending_in_any_error()

    @contextlib.asynccontextmanager
    async def _watching_for_disconnect(self) -> AsyncIterator[None]:
        """Starlette watches for a disconnect only while it streams a response."""

        async def watch() -> None:
            await self._http.receive()  # the body has been read, so only a disconnect can follow
            self.abort(ApiError(_CLIENT_LEFT, CLIENT_CLOSED))

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(watch)
                yield
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _next_output(self) -> _Output:
        index, item = await self._outputs.get()
        if isinstance(item, ApiError):
            raise item
        return index, item

    def _start_workers(self, jobs: list[Callable[[], object]]) -> None:
        # Not anyio's thread pool: these block for minutes, and would exhaust it.
        self._state.admit(len(jobs))
        for index, job in enumerate(jobs):
            threading.Thread(target=self._worker, args=(index, job), daemon=True).start()

    # The methods below run on worker threads.

    def _worker(self, index: int, job: Callable[[], object]) -> None:
        try:
            self._post(index, job())
        except Cancelled:
            self._post(index, ApiError("The engine stopped answering. Try again.", 503))
        except Exception as error:
            if (failure := failure_from(error)).kind == "bug":
                log.failure(failure)
            self._post(index, ApiError.of(failure))
        finally:
            self._on_loop(self._state.release)

    def _generate_choice(self, request: CompletionRequest, index: int) -> Completion:
        has_output = False
        used: list[ChatRunner] = []

        def listen(event: Event) -> None:
            nonlocal has_output
            has_output |= isinstance(event, Delta)
            if isinstance(event, Started | Delta):
                self._post(index, event)

        def run(runner: ChatRunner, generate: Generate) -> Completion:
            used.append(runner)
            return runner.generate(generate, listen, self.cancel)

        try:
            return self._with_model(request, index, run)
        except (HomespunError, Cancelled):
            if has_output or self.cancel.cancelled or not used or used[0].process.alive:
                raise
        # The engine died before this choice had any output, so the client cannot see a retry.
        return self._with_model(request, index, run)

    def _with_model(
        self, request: CompletionRequest, index: int, use: Callable[[ChatRunner, Generate], T]
    ) -> T:
        request.check()
        messages = self._state.image_cache.prepared(request.messages, self.cancel)
        served = self.served
        with self._acquire(
            request.body.model, request.load.context, request.keep_alive_s
        ) as runner:
            template = served.registry.settings_for(self.model).template
            generate = replace(request, messages=messages).to_generate(runner, template, index)
            speculates = served.registry.settings.get(SPECULATE)
            generate = msgspec.structs.replace(
                generate, speculates=speculates, prefix_cache=served.prefix_cache()
            )
            return use(runner, generate)

    @contextlib.contextmanager
    def _acquire(
        self, name: str | None, context: int | None, keep_alive_s: float | None
    ) -> Iterator[ChatRunner]:
        self.model = (model := self.served.find(name, self.cancel)).name
        with self.served.acquire(
            model, self.cancel, client=self.client, least_context=context, keep_alive_s=keep_alive_s
        ) as runner:
            self.waited_s = self.elapsed_s
            yield runner

    def _post(self, index: int, item: object) -> None:
        self._on_loop(partial(self._outputs.put_nowait, (index, item)))

    def _on_loop(self, call: Callable[[], object]) -> None:
        # Unlike `anyio.from_thread`, this does not make each token wait for the loop.
        with contextlib.suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(call)


def json_response(body: Json) -> Response:
    return Response(msgspec.json.encode(body), media_type="application/json")
