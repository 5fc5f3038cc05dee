"""OpenAI's routes that generate text."""

from fastapi import APIRouter, Depends, Response

from desktop.api.dialects.chat import ChatCompletionEncoder, ChatCompletionRequest
from desktop.api.dialects.completions import TextCompletionEncoder, TextCompletionRequest
from desktop.api.dialects.responses import ResponsesEncoder, ResponsesRequest, ResponseStore
from desktop.api.exchange import Exchange, ServerState


def router(state: ServerState) -> APIRouter:
    routes, store = APIRouter(), ResponseStore()
    opened = Depends(state.open_exchange)

    @routes.post("/v1/chat/completions")
    async def chat(body: ChatCompletionRequest, exchange: Exchange = opened) -> Response:
        return await exchange.generate(ChatCompletionEncoder(body))

    @routes.post("/v1/completions")
    async def completions(body: TextCompletionRequest, exchange: Exchange = opened) -> Response:
        return await exchange.generate(TextCompletionEncoder(body))

    @routes.post("/v1/responses")
    async def responses(body: ResponsesRequest, exchange: Exchange = opened) -> Response:
        return await exchange.generate(ResponsesEncoder(body, store))

    return routes
