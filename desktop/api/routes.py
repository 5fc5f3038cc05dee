"""The routes. Their paths and JSON keys are public, and never change."""

from datetime import UTC, datetime
from pathlib import Path

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from backends.protocol.failure import HomespunError
from desktop import __version__
from desktop.api import health
from desktop.api.dialect import ErrorHandler, Json
from desktop.api.dialects import anthropic_routes, openai_routes
from desktop.api.dialects.anthropic import ANTHROPIC
from desktop.api.dialects.embeddings import EmbeddingsRequest
from desktop.api.dialects.openai import OPENAI
from desktop.api.errors import ApiError
from desktop.api.exchange import Exchange, ServerState
from desktop.models.model import Model

DIALECTS = (ANTHROPIC, OPENAI)  # OpenAI's is last, as it claims every request


def make_app(state: ServerState, errors: ErrorHandler) -> FastAPI:
    app = FastAPI(
        title="Homespun",
        version=__version__,
        docs_url=None,  # those pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    opened = Depends(state.open_exchange)

    for kind in (ApiError, HomespunError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, errors.respond)

    for module in (health, openai_routes, anthropic_routes):
        app.include_router(module.router(state))

    @app.get("/v1/models")
    def models() -> Json:
        listed = [*map(_model_entry, state.served.models() + state.served.embedders())]
        first, last = (listed[at]["id"] if listed else None for at in (0, -1))
        paging = {"has_more": False, "first_id": first, "last_id": last}
        return {"object": "list", "data": listed, **paging}

    @app.get("/v1/models/{name:path}")
    def model(name: str) -> Json:
        return _model_entry(
            next((m for m in state.served.embedders() if m.name == name), None)
            or state.served.listed(name)
        )

    @app.post("/v1/embeddings")
    async def embeddings(body: EmbeddingsRequest, exchange: Exchange = opened) -> Response:
        return await exchange.embed(body.model, body.input, body.response_body)

    return app


def _model_entry(model: Model) -> Json:
    """With the keys of both dialects, which share this route."""
    try:
        created = int(Path(model.path).stat().st_mtime)
    except OSError:
        created = 0
    return {
        "id": model.name,
        "object": "model",
        "created": created,
        "owned_by": model.source,
        "type": "model",
        "display_name": model.title,
        "created_at": datetime.fromtimestamp(created, UTC).isoformat(),
        "lifecycle": "active",
    }
