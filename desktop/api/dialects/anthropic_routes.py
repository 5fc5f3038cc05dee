"""Anthropic's routes."""

from functools import partial

from fastapi import APIRouter, Depends, Request, Response

from desktop.api.body import BodyRoute
from desktop.api.dialect import Json
from desktop.api.dialects.messages.body import MessagesRequest
from desktop.api.dialects.messages.encoder import MessagesEncoder
from desktop.api.exchange import Exchange, ServerState
from desktop.api.files import Translator


def router(state: ServerState) -> APIRouter:
    routes, opened = APIRouter(route_class=BodyRoute), Depends(state.open_exchange)
    translate = Translator(state.image_cache)

    @routes.post("/v1/messages")
    async def messages(
        body: MessagesRequest, http: Request, exchange: Exchange = opened
    ) -> Response:
        encoder = await translate(http, exchange.cancel, partial(MessagesEncoder, body))
        return await exchange.generate(encoder)

    @routes.post("/v1/messages/count_tokens")
    async def count_tokens(
        body: MessagesRequest, http: Request, exchange: Exchange = opened
    ) -> Json:
        request, _ = await translate(http, exchange.cancel, body.translate)
        return {"input_tokens": await exchange.count_tokens(request)}

    return routes
