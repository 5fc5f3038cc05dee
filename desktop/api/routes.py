"""The routes. Their paths and JSON keys are public, and never change."""

import time
from datetime import UTC, datetime
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from backends.protocol.failure import HomespunError, failure_from
from desktop import __version__
from desktop.api.access_log import AccessLogEntry
from desktop.api.dialects.chat import ChatBody, ChatEncoder
from desktop.api.dialects.completions import CompletionBody, CompletionEncoder
from desktop.api.dialects.embeddings import EmbeddingsBody
from desktop.api.dialects.messages import MessagesBody, MessagesEncoder
from desktop.api.dialects.responses import ResponsesBody, ResponsesEncoder, ResponseStore
from desktop.api.encoder import Json
from desktop.api.errors import ApiError
from desktop.api.exchange import Counting, Embedding, Replying, ServerState
from desktop.models.model import Model


def make_app(desk: ServerState) -> FastAPI:
    app = FastAPI(
        title="Homespun",
        version=__version__,
        docs_url=None,  # those pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    kept = ResponseStore()

    async def refuse(request: Request, error: Exception) -> Response:
        refusal, path = _refusal(request, error), request.scope["path"]
        desk.note(AccessLogEntry(time.time(), path, refusal.status, problem=refusal.message))
        response = refusal.response(request.scope)
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    for kind in (ApiError, HomespunError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, refuse)

    @app.get("/health")
    async def health() -> Json:
        return {"status": "ok"}

    @app.get("/v1/models")
    def models() -> Json:
        listed = [*map(_described, desk.lender.models() + desk.lender.embedders())]
        first, last = (listed[at]["id"] if listed else None for at in (0, -1))
        paging = {"has_more": False, "first_id": first, "last_id": last}
        return {"object": "list", "data": listed, **paging}

    @app.get("/v1/models/{name:path}")
    def model(name: str) -> Json:
        return _described(
            next((m for m in desk.lender.embedders() if m.name == name), None)
            or desk.lender.listed(name)
        )

    @app.post("/v1/chat/completions")
    async def chat(body: ChatBody) -> Response:
        return Replying(desk, ChatEncoder(body, body.ask()))

    @app.post("/v1/completions")
    async def completions(body: CompletionBody) -> Response:
        return Replying(desk, CompletionEncoder(body, body.ask()))

    @app.post("/v1/responses")
    async def responses(body: ResponsesBody) -> Response:
        return Replying(desk, ResponsesEncoder(body, kept))

    @app.post("/v1/embeddings")
    async def embeddings(body: EmbeddingsBody) -> Response:
        return Embedding(desk, body)

    @app.post("/v1/messages")
    async def messages(body: MessagesBody) -> Response:
        return Replying(desk, MessagesEncoder(body.ask()))

    @app.post("/v1/messages/count_tokens")
    async def count_tokens(body: MessagesBody) -> Response:
        return Counting(desk, body.ask())

    return app


def _described(model: Model) -> Json:
    """With the keys of both dialects, which share this route."""
    try:
        made = int(Path(model.path).stat().st_mtime)
    except OSError:
        made = 0
    return {
        "id": model.name,
        "object": "model",
        "created": made,
        "owned_by": model.source,
        "type": "model",
        "display_name": model.title,
        "created_at": datetime.fromtimestamp(made, UTC).isoformat(),
        "lifecycle": "active",
    }


def _refusal(request: Request, error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RequestValidationError):
        deepest = max(error.errors(), key=lambda each: len(each["loc"]))
        place = ".".join(map(str, deepest["loc"][1:]))[:200]
        return ApiError(f"{place or 'The body'}: {deepest['msg']}.", param=place or None)
    if isinstance(error, HTTPException):
        asked = f"{request.method} {request.scope['path'][:200]}"
        return ApiError(
            f"{asked}: {error.detail}. /openapi.json lists the routes.", error.status_code
        )
    return ApiError.of(failure_from(error))
