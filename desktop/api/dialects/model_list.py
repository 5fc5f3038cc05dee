"""/v1/models, with the keys of OpenAI's and Anthropic's dialects, which share the route."""

from datetime import UTC, datetime

from fastapi import APIRouter

from desktop.api.dialect import Json
from desktop.api.exchange import ServerState
from desktop.api.model_files import modified_at
from desktop.models.model import Model

# Clients look for it under the key of OpenRouter, Groq, vLLM, LM Studio or Anthropic.
_CONTEXT_KEYS = (
    "context_length",
    "context_window",
    "max_model_len",
    "max_context_length",
    "max_input_tokens",
)


def router(state: ServerState) -> APIRouter:
    routes, served = APIRouter(), state.served

    def entry(model: Model) -> Json:
        created = int(modified_at(model))
        return {
            "id": model.name,
            "object": "model",
            "created": created,
            "owned_by": model.source,
            "type": "model",
            "display_name": model.title,
            "created_at": datetime.fromtimestamp(created, UTC).isoformat(),
            "lifecycle": "active",
            "kind": model.kind,
            **dict.fromkeys(_CONTEXT_KEYS, served.context_length(model)),
        }

    @routes.get("/v1/models")
    def models() -> Json:
        listed = [*map(entry, served.everything())]
        first, last = (listed[at]["id"] if listed else None for at in (0, -1))
        paging = {"has_more": False, "first_id": first, "last_id": last}
        return {"object": "list", "data": listed, **paging}

    @routes.get("/v1/models/{name:path}")
    def model(name: str) -> Json:
        return entry(served.listed_of_any_kind(name))

    return routes
