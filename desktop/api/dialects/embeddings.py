"""OpenAI's /v1/embeddings."""

import base64
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Depends, Response
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, Field

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Embed
from desktop.api.body import BodyRoute
from desktop.api.dialect import Json
from desktop.api.exchange import Exchange, ServerState
from desktop.inference.search_models import EncoderRunner

MAX_TEXTS = 2048
BATCH = 32  # small, so that a search in the window need not wait for a whole request


def _texts(value: object) -> object:
    if isinstance(value, list) and any(isinstance(each, int | list) for each in value):
        raise ValueError("send text, since token ids from another tokenizer mean nothing here")
    return [value] if isinstance(value, str) else value


class EmbeddingsRequest(BaseModel):
    model: str | None = None
    input: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True),
        BeforeValidator(_texts),
    ]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = Field(None, ge=1)


def embed(
    runner: EncoderRunner,
    texts: list[str],
    truncates: bool,
    dimensions: int | None,
    cancel: CancelToken,
) -> tuple[NDArray[np.float32], int]:
    """A row of length 1 for each text, with at most `dimensions`, and the tokens read."""
    if not texts:
        return np.empty((0, 0), np.float32), 0
    runs = [
        runner.compute(Embed(texts[at : at + BATCH], truncates), lambda _: None, cancel)
        for at in range(0, len(texts), BATCH)
    ]
    rows = np.frombuffer(b"".join(run.data for run in runs), np.float32).reshape(len(texts), -1)
    if dimensions:
        rows = rows[:, :dimensions]
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows, sum(run.tokens for run in runs)


def router(state: ServerState) -> APIRouter:
    routes, opened = APIRouter(route_class=BodyRoute), Depends(state.open_exchange)

    @routes.post("/v1/embeddings")
    async def embeddings(body: EmbeddingsRequest, exchange: Exchange = opened) -> Response:
        def use(runner: EncoderRunner) -> tuple[Json, int]:
            rows, tokens = embed(runner, body.input, False, body.dimensions, exchange.cancel)
            if (body.dimensions or 0) > rows.shape[1]:
                message = f"This model has {rows.shape[1]} dimensions."
                raise HomespunError("usage", message, "Ask for no more than that.")
            as_text = body.encoding_format == "base64"
            values = (
                base64.b64encode(r.tobytes()).decode() if as_text else r.tolist() for r in rows
            )
            data = [
                {"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(values)
            ]
            usage = {"prompt_tokens": tokens, "total_tokens": tokens}
            return {"object": "list", "model": exchange.model, "data": data, "usage": usage}, tokens

        return await exchange.search(body.model, "embedding", use)

    return routes
