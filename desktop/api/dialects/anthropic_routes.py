"""Anthropic's routes."""

from fastapi import APIRouter, Depends, Response

from desktop.api.dialect import Json
from desktop.api.dialects.messages import MessagesEncoder, MessagesRequest
from desktop.api.exchange import Exchange, ServerState


def router(state: ServerState) -> APIRouter:
    routes = APIRouter()
    opened = Depends(state.open_exchange)

    @routes.post("/v1/messages")
    async def messages(body: MessagesRequest, exchange: Exchange = opened) -> Response:
        return await exchange.generate(MessagesEncoder(body.to_request()))

    @routes.post("/v1/messages/count_tokens")
    async def count_tokens(body: MessagesRequest, exchange: Exchange = opened) -> Json:
        return {"input_tokens": await exchange.count_tokens(body.to_request())}

    return routes
