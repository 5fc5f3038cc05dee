"""/v1/rerank, in the shape that Jina, Cohere and llama.cpp share."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, field_validator

from backends.protocol.requests import Rerank
from desktop.api.body import BodyRoute
from desktop.api.dialect import Json
from desktop.api.dialects.embeddings import BATCH, MAX_TEXTS
from desktop.api.encoder import new_id
from desktop.api.exchange import Exchange, ServerState
from desktop.inference.search_models import EncoderRunner

_MOST_CHARACTERS = 100_000  # of one text; no reranker reads half as many


def _text(value: object) -> object:
    return value.get("text") if isinstance(value, dict) else value


Text = Annotated[str, BeforeValidator(_text)]


class RerankRequest(BaseModel):
    model: str | None = None
    query: Annotated[Text, Field(min_length=1, max_length=_MOST_CHARACTERS)]
    documents: list[Text] = Field(max_length=MAX_TEXTS, fail_fast=True)
    top_n: int | None = Field(None, ge=1, validation_alias=AliasChoices("top_n", "top_k"))
    return_documents: bool | None = None
    rank_fields: Any = None
    max_chunks_per_doc: Any = None

    @field_validator("rank_fields", "max_chunks_per_doc")
    @classmethod
    def _is_unused(cls, value: object) -> object:
        if value not in (None, 1, ["text"]):
            raise ValueError("only the start of each document's `text` is scored, so leave it out")
        return value


def router(state: ServerState) -> APIRouter:
    routes, opened = APIRouter(route_class=BodyRoute), Depends(state.open_exchange)

    @routes.post("/v1/rerank")
    async def rerank(body: RerankRequest, exchange: Exchange = opened) -> Response:
        def use(runner: EncoderRunner) -> tuple[Json, int]:
            texts, logits, tokens = [each[:_MOST_CHARACTERS] for each in body.documents], [], 0
            for at in range(0, len(texts), BATCH):
                request = Rerank(body.query, texts[at : at + BATCH])
                scores = runner.compute(request, lambda _: None, exchange.cancel)
                logits += scores.logits
                tokens += scores.tokens
            best = sorted(range(len(texts)), key=lambda index: -logits[index])[: body.top_n]
            results = [
                {"index": index, "relevance_score": _sigmoid(logits[index])}
                | ({"document": {"text": body.documents[index]}} if body.return_documents else {})
                for index in best
            ]
            head = {"id": new_id("rerank-"), "object": "list", "model": exchange.model}
            usage = {"prompt_tokens": tokens, "total_tokens": tokens}
            return head | {"results": results, "usage": usage}, tokens

        return await exchange.search(body.model, "reranking", use)

    return routes


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
