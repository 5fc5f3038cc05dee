"""The routes under /v1/responses."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response

from desktop.api.body import BodyRoute
from desktop.api.dialect import Json
from desktop.api.dialects.responses.body import ResponsesRequest
from desktop.api.dialects.responses.encoder import ResponsesEncoder
from desktop.api.dialects.responses.items import InputItem
from desktop.api.dialects.responses.store import ResponseStore
from desktop.api.errors import CONTEXT_EXCEEDED, ApiError
from desktop.api.exchange import Exchange, ServerState
from desktop.api.files import Translator


def router(state: ServerState) -> APIRouter:
    routes, opened = APIRouter(route_class=BodyRoute), Depends(state.open_exchange)
    store, translate = ResponseStore(), Translator(state.image_cache)

    @routes.post("/v1/responses")
    async def responses(
        body: ResponsesRequest, http: Request, exchange: Exchange = opened
    ) -> Response:
        encoder = await translate(
            http, exchange.cancel, lambda files: ResponsesEncoder(body, store, files, http.headers)
        )
        try:
            return await exchange.generate(encoder)
        except ApiError as error:
            # Codex knows that the context is full only from this event, and not from a 400.
            if error.code == CONTEXT_EXCEEDED and body.stream and _is_codex(http):
                events = b"".join([*encoder.start_events(), *encoder.error_events(error)])
                error.response = Response(events, media_type="text/event-stream")
            raise

    @routes.post("/v1/responses/input_tokens")
    async def input_tokens(
        body: ResponsesRequest, http: Request, exchange: Exchange = opened
    ) -> Json:
        made = await translate(http, exchange.cancel, lambda files: body.translate(store, files))
        count = await exchange.count_tokens(made.request)
        return {"object": "response.input_tokens", "input_tokens": count}

    @routes.get("/v1/responses/{response_id}")
    async def retrieve(response_id: str, stream: bool = False) -> Response:
        if stream:
            raise ApiError("A response's events are not kept. Leave stream out.", param="stream")
        return Response(store.get(response_id).body, media_type="application/json")

    @routes.delete("/v1/responses/{response_id}")
    def delete(response_id: str) -> Json:
        store.remove(response_id)
        return {"id": response_id, "object": "response", "deleted": True}

    @routes.get("/v1/responses/{response_id}/input_items")
    def input_items(
        response_id: str,
        after: str | None = None,
        limit: Annotated[int, Query(ge=1, le=100)] = 20,
        order: Literal["asc", "desc"] = "desc",
    ) -> Response:
        items = store.get(response_id).input_items
        ids = [each.get("id") or f"in_{response_id[5:]}{at}" for at, each in enumerate(items)]
        if order == "desc":
            items, ids = items[::-1], ids[::-1]
        if after and after not in ids:
            raise ApiError(f"This response has no item “{after[:80]}”.", param="after")
        start = len(ids) - ids[::-1].index(after) if after else 0
        page = range(start, min(start + limit, len(ids)))
        listing = {
            "object": "list",
            "data": [InputItem.model_validate(items[at]).listed(ids[at]) for at in page],
            "first_id": ids[page[0]] if page else "",
            "last_id": ids[page[-1]] if page else "",
            "has_more": page.stop < len(ids),
        }
        return Response(msgspec.json.encode(listing), media_type="application/json")

    return routes


def _is_codex(http: Request) -> bool:
    return any("codex" in http.headers.get(key, "").lower() for key in ("originator", "user-agent"))
