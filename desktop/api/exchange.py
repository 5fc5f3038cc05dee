"""Carries one request from the event loop to the host and back, on a thread for each reply."""

import asyncio
import contextlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Started
from backends.protocol.failure import Cancelled, HomespunError, failure_from
from backends.protocol.requests import CountPrompt, Embed, Generate
from backends.protocol.results import Completion, Vectors
from desktop.api.access_log import AccessLogEntry
from desktop.api.dialects.embeddings import EmbeddingsBody
from desktop.api.encoder import Json, ResponseEncoder
from desktop.api.errors import ApiError
from desktop.api.images import ImageCache
from desktop.api.request import CompletionRequest
from desktop.api.served_models import ServedModels
from desktop.chat.conversation import with_shortcuts
from desktop.common import log
from desktop.inference.runner import LoadedModel

T = TypeVar("T")
MOST_WAITING = 64  # replies, running or queued
CLIENT_LEFT = 499
_KEEP_ALIVE_S = 10
_TEXTS_A_TURN = 32
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
]


class ServerState:
    """What all requests share. Only `lender` and `image_cache` may be used off the event loop."""

    def __init__(self, lender: ServedModels, note: Callable[[AccessLogEntry], object]) -> None:
        self.lender, self.note, self.image_cache = lender, note, ImageCache()
        self.open: set[Exchange] = set()
        self._waiting = 0

    def admit(self, count: int) -> None:
        if self._waiting + count > MOST_WAITING:
            raise ApiError(f"{MOST_WAITING} replies are waiting already. Try again shortly.", 429)
        self._waiting += count

    def release(self) -> None:
        self._waiting -= 1


class Exchange(Response, ABC):
    """Nothing is sent until the prompt is known to fit, so a refusal gets its own status."""

    def __init__(self, desk: ServerState, threads: int = 1) -> None:
        super().__init__()
        self._desk, self._threads = desk, threads
        self._cancel = CancelToken()
        self._inbox: asyncio.Queue[tuple[int, object]] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._model = ""

    def abort(self, refusal: ApiError) -> None:
        self._cancel.cancel()
        self._inbox.put_nowait((0, refusal))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = AccessLogEntry(time.time(), scope["path"], 200)
        watcher = asyncio.create_task(self._watch(receive))
        self._desk.open.add(self)
        try:
            self._desk.admit(self._threads)
            for index in range(self._threads):
                threading.Thread(target=self._run, args=[index], daemon=True).start()
            visit = await self._respond(visit, send)
        except ApiError as refusal:
            visit = replace(visit, status=refusal.status, problem=refusal.message)
            await self._refuse(refusal, scope, receive, send)
        finally:
            watcher.cancel()
            self._cancel.cancel()
            self._desk.open.remove(self)
        self._desk.note(replace(visit, model=self._model))

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.abort(ApiError("The client left.", CLIENT_LEFT))

    async def _next(self) -> tuple[int, object]:
        index, item = await self._inbox.get()
        if isinstance(item, ApiError):
            raise item
        return index, item

    @abstractmethod
    async def _respond(self, visit: AccessLogEntry, send: Send) -> AccessLogEntry: ...

    async def _refuse(self, refusal: ApiError, scope: Scope, receive: Receive, send: Send) -> None:
        await refusal.response(scope)(scope, receive, send)

    @abstractmethod
    def _work(self, index: int) -> object:
        """Runs on a thread of its own."""

    def _run(self, index: int) -> None:
        try:
            self._post(index, self._work(index))
        except Cancelled:
            self._post(index, ApiError("The engine stopped answering. Try again.", 503))
        except Exception as error:
            if (failure := failure_from(error)).kind == "bug":
                log.failure(failure)
            self._post(index, ApiError.of(failure))
        finally:
            self._on_loop(self._desk.release)

    def _post(self, index: int, item: object) -> None:
        self._on_loop(partial(self._inbox.put_nowait, (index, item)))

    def _on_loop(self, call: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(call)


class Embedding(Exchange):
    def __init__(self, desk: ServerState, body: EmbeddingsBody) -> None:
        super().__init__(desk)
        self._body = body

    def _work(self, index: int) -> object:
        lender, texts = self._desk.lender, self._body.input
        model = lender.embedding_model(self._body.model)
        self._model = model.name
        runs = [  # a few at a time, so that a search in the window need not wait for them all
            lender.embedder.embed(model, Embed(texts[at : at + _TEXTS_A_TURN], False), self._cancel)
            for at in range(0, len(texts), _TEXTS_A_TURN)
        ]
        vectors = Vectors(b"".join(run.data for run in runs), sum(run.tokens for run in runs))
        return self._body.answer(model.name, vectors)

    async def _respond(self, visit: AccessLogEntry, send: Send) -> AccessLogEntry:
        await _send_json(send, answer := cast(Json, (await self._next())[1]))
        return replace(visit, prompt_tokens=answer["usage"]["prompt_tokens"])


class Asking(Exchange):
    def __init__(self, desk: ServerState, ask: CompletionRequest) -> None:
        super().__init__(desk, ask.choices)
        self._ask = ask

    def _with_model(self, index: int, use: Callable[[LoadedModel, Generate], T]) -> T:
        self._ask.check()
        lender = self._desk.lender
        ask = replace(
            self._ask, messages=self._desk.image_cache.prepared(self._ask.messages, self._cancel)
        )
        model = lender.find(self._ask.body.model, self._cancel)
        self._model = model.name
        with lender.lend(model, self._cancel) as loaded:
            template = lender.registry.settings_for(model.name).template
            request = ask.request(loaded, template, index)
            return use(loaded, with_shortcuts(request, lender.registry.settings, None))


class Counting(Asking):
    def _work(self, index: int) -> object:
        def count(loaded: LoadedModel, request: Generate) -> object:
            return loaded.process.run(CountPrompt(request), lambda _: None, self._cancel)

        return self._with_model(index, count)

    async def _respond(self, visit: AccessLogEntry, send: Send) -> AccessLogEntry:
        count = cast(int, (await self._next())[1])
        await _send_json(send, {"input_tokens": count})
        return replace(visit, prompt_tokens=count)


class Replying(Asking):
    def __init__(self, desk: ServerState, answer: ResponseEncoder) -> None:
        super().__init__(desk, answer.ask)
        self._answer = answer
        self._is_streaming = False

    def _work(self, index: int) -> Completion:
        has_said = False

        def listen(event: Event) -> None:
            nonlocal has_said
            has_said |= isinstance(event, Delta)
            if isinstance(event, Started | Delta):
                self._post(index, event)

        used: list[LoadedModel] = []

        def generate(loaded: LoadedModel, request: Generate) -> Completion:
            used.append(loaded)
            return loaded.generate(request, listen, self._cancel)

        try:
            return self._with_model(index, generate)
        except (HomespunError, Cancelled):
            if has_said or self._cancel.cancelled or not used or used[0].process.alive:
                raise
        # It was only waiting when the engine went, so the client need never know.
        return self._with_model(index, generate)

    async def _respond(self, visit: AccessLogEntry, send: Send) -> AccessLogEntry:
        answer, choices = self._answer, self._answer.choices
        early = []
        while any(choice.prompt_tokens is None for choice in choices):
            early.append(await self._next())
            if isinstance(started := early[-1][1], Started):
                choices[early[-1][0]].prompt_tokens = started.prompt_length
        answer.model = self._model
        if self._ask.body.stream:
            self._is_streaming = True
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        await self._write(send, answer.opening())
        while not all(choice.done for choice in choices):
            try:
                async with asyncio.timeout(_KEEP_ALIVE_S):
                    index, item = early.pop(0) if early else await self._next()
            except TimeoutError:
                await self._write(send, [b": still working\n\n"])
                continue
            if isinstance(item, Completion):
                choices[index].done = item
            elif isinstance(item, Delta):
                await self._write(send, answer.piece(choices[index], choices[index].take(item)))
        await self._write(send, answer.ending(), is_last=True)
        if not self._is_streaming:
            await _send_json(send, answer.whole())
        usage, first = answer.usage, cast(Completion, choices[0].done)
        return replace(
            visit,
            prompt_tokens=usage.prompt,
            cached_tokens=usage.cached,
            tokens=usage.written,
            first_token_s=first.first_token_s,
            tokens_per_s=first.tokens_per_s,
        )

    async def _refuse(self, refusal: ApiError, scope: Scope, receive: Receive, send: Send) -> None:
        if self._is_streaming:
            await self._write(send, self._answer.broken(refusal), is_last=True)
        else:
            await super()._refuse(refusal, scope, receive, send)

    async def _write(self, send: Send, events: Iterable[bytes], is_last: bool = False) -> None:
        body = b"".join(events)
        if self._is_streaming and (body or is_last):
            await send({"type": "http.response.body", "body": body, "more_body": not is_last})


async def _send_json(send: Send, value: object) -> None:
    body = msgspec.json.encode(value)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
