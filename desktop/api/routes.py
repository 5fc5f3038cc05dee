"""The routes. Their paths and JSON keys are public, and never change."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from backends.protocol.failure import HomespunError
from desktop import __version__
from desktop.api import health
from desktop.api.dialect import ErrorHandler
from desktop.api.dialects import (
    anthropic_routes,
    embeddings,
    model_list,
    openai_routes,
    rerank,
    transcriptions,
)
from desktop.api.dialects.anthropic import ANTHROPIC
from desktop.api.dialects.ollama import routes as ollama_routes
from desktop.api.dialects.ollama.ndjson import OLLAMA
from desktop.api.dialects.openai import OPENAI
from desktop.api.errors import ApiError
from desktop.api.exchange import ServerState

DIALECTS = (OLLAMA, ANTHROPIC, OPENAI)  # OpenAI's is last, as it claims every request


def make_app(state: ServerState, errors: ErrorHandler) -> FastAPI:
    app = FastAPI(
        title="Homespun",
        version=__version__,
        docs_url=None,  # those pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    for kind in (ApiError, HomespunError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, errors.respond)

    for module in (
        health,
        openai_routes,
        anthropic_routes,
        ollama_routes,
        model_list,
        embeddings,
        rerank,
        transcriptions,
    ):
        app.include_router(module.router(state))

    return app
