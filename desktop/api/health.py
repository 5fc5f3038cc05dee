"""`/health`: whether the server and its engines answer."""

from typing import Any

from fastapi import APIRouter, Response

from desktop.api.dialect import Json
from desktop.api.exchange import ServerState


def router(state: ServerState) -> APIRouter:
    routes = APIRouter()

    @routes.get("/health")
    async def health(response: Response) -> Json:
        """It needs no key, so it names no model."""
        pool, body = state.served.pool, dict[str, Any](status="ok")
        if any(each.runner.is_stalled for each in pool.occupants() if each.state == "ready"):
            body["status"], response.status_code = "stalled", 503
        if restarts := list(pool.restarts):
            body["restarts"] = [
                {"at": int(each.at), "reason": each.failure.message} for each in restarts
            ]
        return body

    return routes
