"""OpenAI's /v1/embeddings."""

import base64
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from backends.protocol.failure import HomespunError
from backends.protocol.results import Vectors
from desktop.api.dialect import Json

MAX_TEXTS = 2048


def _texts(value: object) -> object:
    if isinstance(value, list) and any(isinstance(each, int | list) for each in value):
        raise ValueError("send text, since token ids from another tokenizer mean nothing here")
    return [value] if isinstance(value, str) else value


class EmbeddingsRequest(BaseModel):
    model: str | None = None
    input: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        Field(min_length=1, max_length=MAX_TEXTS),
        BeforeValidator(_texts),
    ]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = Field(None, ge=1)

    def response_body(self, model: str, vectors: Vectors) -> Json:
        rows = np.frombuffer(vectors.data, np.float32).reshape(len(self.input), -1)
        if self.dimensions:
            if self.dimensions > rows.shape[1]:
                message = f"This model has {rows.shape[1]} dimensions."
                raise HomespunError("usage", message, "Ask for no more than that.")
            rows = rows[:, : self.dimensions]
            rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        as_text = self.encoding_format == "base64"
        values = (
            base64.b64encode(row.tobytes()).decode() if as_text else row.tolist() for row in rows
        )
        return {
            "object": "list",
            "model": model,
            "data": [
                {"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(values)
            ],
            "usage": {"prompt_tokens": vectors.tokens, "total_tokens": vectors.tokens},
        }
