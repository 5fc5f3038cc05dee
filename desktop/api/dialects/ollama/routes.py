"""Ollama's routes."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from pydantic import BeforeValidator, Field
from starlette.responses import PlainTextResponse

from backends.protocol.events import Delta
from desktop import __version__
from desktop.api.body import BodyRoute, off_loop
from desktop.api.dialect import Json
from desktop.api.dialects.embeddings import MAX_TEXTS, embed
from desktop.api.dialects.ollama import models, ndjson, pull
from desktop.api.dialects.ollama.chat import OllamaChatRequest
from desktop.api.dialects.ollama.fields import ModelRequest, NamingRequest, Whole
from desktop.api.dialects.ollama.generate import OllamaGenerateRequest
from desktop.api.dialects.ollama.replies import ReplyEncoder, ReplyRequest
from desktop.api.errors import ApiError
from desktop.api.exchange import Exchange, ServerState, json_response
from desktop.inference.search_models import EncoderRunner

VERSION = "0.24.0"  # of the Ollama that we were compared with. Apps choose features by it.
_MANAGED_HERE = "Add, set up and remove models in Homespun's window, or with its commands."
_REFUSED = {
    "create": _MANAGED_HERE,
    "copy": _MANAGED_HERE,
    "delete": _MANAGED_HERE,
    "blobs/{digest}": _MANAGED_HERE,
    "push": "It uploads nothing.",
}


def _texts(value: object) -> object:
    return [] if value in (None, "") else [value] if isinstance(value, str) else value


class EmbedRequest(ModelRequest):
    input: Annotated[
        list[str], Field(max_length=MAX_TEXTS, fail_fast=True), BeforeValidator(_texts)
    ] = []
    truncate: bool | None = None
    dimensions: Whole = None


class EmbeddingRequest(ModelRequest):
    prompt: str | None = None


class PullRequest(NamingRequest):
    stream: bool | None = None


def router(state: ServerState) -> APIRouter:
    routes, served = APIRouter(route_class=BodyRoute), state.served
    opened = Depends(state.open_exchange)

    @routes.head("/", response_class=PlainTextResponse, include_in_schema=False)
    @routes.get("/", response_class=PlainTextResponse)
    async def root() -> str:
        return "Ollama is running"  # apps compare these very words

    @routes.head("/api/version", include_in_schema=False)
    @routes.get("/api/version")
    async def version() -> Json:
        return {"version": VERSION, "homespun": __version__}

    @routes.head("/api/tags", include_in_schema=False)
    @routes.get("/api/tags")
    def tags() -> Json:
        return models.tags(served)

    @routes.get("/api/ps")
    def running() -> Json:
        return models.running(served)

    @routes.post("/api/show")
    def show(body: NamingRequest) -> Json:
        return models.show(served, served.described(body.named))

    @routes.post("/api/chat")
    async def chat(body: OllamaChatRequest, exchange: Exchange = opened) -> Response:
        return await _reply(body, exchange)

    @routes.post("/api/generate")
    async def generate(body: OllamaGenerateRequest, exchange: Exchange = opened) -> Response:
        return await _reply(body, exchange)

    @routes.post("/api/embed")
    async def embed_many(body: EmbedRequest, exchange: Exchange = opened) -> Response:
        def use(runner: EncoderRunner) -> tuple[Json, int]:
            truncates, dimensions = body.truncate is not False, max(0, body.dimensions or 0)
            rows, tokens = embed(runner, body.input, truncates, dimensions, exchange.cancel)
            return {
                "model": body.model or exchange.model,
                "embeddings": rows.tolist(),
                "total_duration": ndjson.nanoseconds(exchange.elapsed_s),
                "load_duration": ndjson.nanoseconds(exchange.waited_s),
                "prompt_eval_count": tokens,
            }, tokens

        return await exchange.search(body.model, "embedding", use, body.keep_alive)

    @routes.post("/api/embeddings")
    async def embed_one(body: EmbeddingRequest, exchange: Exchange = opened) -> Response:
        def use(runner: EncoderRunner) -> tuple[Json, int]:
            texts = [body.prompt] if body.prompt else []
            rows, tokens = embed(runner, texts, False, None, exchange.cancel)
            return {"embedding": rows.ravel().tolist()}, tokens

        return await exchange.search(body.model, "embedding", use, body.keep_alive)

    @routes.post("/api/pull", dependencies=[Depends(pull.refuse_web_pages)])
    async def pull_model(body: PullRequest, exchange: Exchange = opened) -> Response:
        return await _pull(body, exchange)

    for path, remedy in _REFUSED.items():
        methods = ["POST", "DELETE", "HEAD"]
        routes.api_route(f"/api/{path}", methods=methods, include_in_schema=False)(
            _refusal(path.partition("/")[0], remedy)
        )

    return routes


async def _reply(body: ReplyRequest, exchange: Exchange) -> Response:
    try:
        return await _generate_or_load(body, exchange)
    except ApiError as error:
        if error.cause == "not_a_chat_model":  # at 404, Ollama's apps would pull it
            error.status = 400
        raise


async def _generate_or_load(body: ReplyRequest, exchange: Exchange) -> Response:
    if not body.is_empty:
        return await exchange.generate(await off_loop(lambda: ReplyEncoder(body, exchange)))
    if body.keep_alive == 0:
        await exchange.unload(body.model)
    else:
        least_context = body.options.least_context if body.options else None
        await exchange.load(body.model, least_context, body.keep_alive)
    reason = "unload" if body.keep_alive == 0 else "load"
    return json_response(body.event(exchange.model, body.content(Delta()), done_reason=reason))


async def _pull(body: PullRequest, exchange: Exchange) -> Response:
    if not body.named:
        raise ApiError("`model` is missing. Name the one to pull.")
    job = await exchange.run(lambda: pull.Pull(body.named, exchange.served))
    exchange.model = job.model
    if body.stream is False:
        await exchange.run(lambda: job.run(lambda _: None, exchange.cancel))
        return json_response(pull.SUCCESS)

    def work(send: Callable[[bytes], None]) -> bytes:
        job.run(lambda status: send(ndjson.line(status)), exchange.cancel)
        return ndjson.line(pull.SUCCESS)

    return ndjson.response(
        exchange.report(work, ndjson.error_line), lambda: ndjson.line(job.status)
    )


def _refusal(name: str, remedy: str) -> Callable[[], None]:
    def refuse() -> None:
        raise ApiError(f"This is Homespun, which does not offer Ollama's /api/{name}. {remedy}")

    return refuse
