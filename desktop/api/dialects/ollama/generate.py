"""Ollama's /api/generate."""

import re
from typing import Annotated

import msgspec
import numpy as np
from pydantic import Field

from backends.protocol.events import Delta
from backends.protocol.messages import Message, Role
from backends.protocol.requests import RawPrompt
from backends.protocol.results import Completion
from desktop.api import images
from desktop.api.dialect import Json
from desktop.api.dialects.ollama.replies import ReplyRequest
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest, Many

_Turns = list[tuple[Role, str]]
_PROMPT_ALONE = re.compile(r"\{\{-? *\.Prompt *-?\}\}")
_LARGEST_WORD = 2**31 - 1  # clients in Java and C# read each as an int


def packed(turns: _Turns) -> list[int]:
    """Ollama's `context` holds tokens. Ours holds the turns, as JSON, three bytes to a number, so
    that they pass through the template, and the oldest can be left out."""
    data = msgspec.json.encode(turns)
    triples = np.frombuffer(data + b" " * (-len(data) % 3), np.uint8).reshape(-1, 3)
    words: list[int] = np.pad(triples, ((0, 0), (0, 1))).view("<u4").ravel().tolist()
    return words


def unpacked(context: list[int]) -> _Turns:
    data = np.array(context, "<u4").view(np.uint8).reshape(-1, 4)[:, :3].tobytes()
    try:
        return msgspec.json.decode(data or b"[]", type=_Turns)
    except (msgspec.DecodeError, UnicodeError):
        message = "`context` is not one that Homespun gave. Send it back whole, or use /api/chat."
        raise ApiError(message) from None


class OllamaGenerateRequest(ReplyRequest):
    prompt: str | None = None
    suffix: str | None = None
    system: str | None = None
    template: str | None = None
    context: Many[Annotated[int, Field(ge=0, le=_LARGEST_WORD)]] | None = None
    images: Many[str] | None = None
    raw: bool | None = None

    @property
    def is_empty(self) -> bool:
        return not self.prompt

    def to_request(self) -> CompletionRequest:
        if self.template and not _PROMPT_ALONE.fullmatch(self.template):
            raise ApiError("`template` is not supported. Fill it in yourself, and set `raw`.")
        if self.raw and (self.system or self.context):
            raise ApiError("`raw` cannot go with `system` or `context`. Put them in the prompt.")
        if self.raw or self.suffix or self.template:
            if self.images:
                raise ApiError("`images` cannot go with `raw`, `suffix` or `template`.")
            return self.request_with(prompts=(RawPrompt(self.prompt or "", self.suffix or ""),))
        turns = unpacked(self.context or [])
        if self.system:
            turns = [("system", self.system), *(turn for turn in turns if turn[0] != "system")]
        pictures = tuple(map(images.from_base64, self.images or ()))
        asked = Message.of("user", self.prompt or "", after=pictures)
        earlier = (Message.of(role, text) for role, text in turns)
        return self.request_with(messages=(*earlier, asked))

    def content(self, delta: Delta, earlier_calls: int = 0) -> Json:
        return {"response": delta.text} | ({"thinking": delta.reasoning} if delta.reasoning else {})

    def memory(self, request: CompletionRequest, text: str, result: Completion) -> Json:
        if request.prompts:
            return {}
        turns: _Turns = [(each.role, each.text) for each in request.messages]
        first = int(turns[0][0] == "system")
        del turns[first : first + result.dropped_messages]
        return {"context": packed([*turns, ("assistant", text)])}
