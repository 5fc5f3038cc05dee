"""OpenAI's routes that generate text."""

from functools import partial

from fastapi import APIRouter, Depends, Request, Response

from desktop.api.body import BodyRoute, off_loop
from desktop.api.dialects.chat import ChatCompletionEncoder, ChatCompletionRequest
from desktop.api.dialects.completions import TextCompletionEncoder, TextCompletionRequest
from desktop.api.dialects.responses import routes as responses
from desktop.api.exchange import Exchange, ServerState
from desktop.api.files import Translator


def router(state: ServerState) -> APIRouter:
    routes, opened = APIRouter(route_class=BodyRoute), Depends(state.open_exchange)
    translate = Translator(state.image_cache)

    @routes.post("/v1/chat/completions")
    async def chat(
        body: ChatCompletionRequest, http: Request, exchange: Exchange = opened
    ) -> Response:
        encoder = await translate(http, exchange.cancel, partial(ChatCompletionEncoder, body))
        return await exchange.generate(encoder)

    @routes.post("/v1/completions")
    async def completions(body: TextCompletionRequest, exchange: Exchange = opened) -> Response:
        return await exchange.generate(await off_loop(partial(TextCompletionEncoder, body)))

    routes.include_router(responses.router(state))
    return routes
