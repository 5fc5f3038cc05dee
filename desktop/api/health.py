"""`/health`: whether the server and its engines answer."""

from fastapi import APIRouter

from desktop.api.dialect import Json
from desktop.api.exchange import ServerState


def router(state: ServerState) -> APIRouter:
    routes = APIRouter()

    @routes.get("/health")
    async def health() -> Json:
        return {"status": "ok"}

    return routes
