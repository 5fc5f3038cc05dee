"""What OpenAI's routes share."""

from collections.abc import Iterable

from backends.protocol.events import Logprob
from desktop.api.dialect import Dialect, Json
from desktop.api.dialects import sse
from desktop.api.dialects.anthropic import error_type
from desktop.api.errors import ApiError


def _error_body(error: ApiError) -> Json:
    # OpenAI's clients go by the status and the code, so Anthropic's types serve here too.
    message = error.message
    if error.overflow:  # gateways and agents that have no use for the code look for these words
        message += f" This model's maximum context length is {error.overflow[1]} tokens."
    details = {"message": message, "type": error_type(error)}
    return {"error": details | {"param": error.param, "code": error.code}}


OPENAI = Dialect(claims=lambda _: True, error_body=_error_body, stream=sse.response)


def logprob_entries(entries: Iterable[Logprob]) -> list[Json]:
    def one(entry: Logprob) -> Json:
        token = entry.piece.decode(errors="backslashreplace")
        return {"token": token, "logprob": entry.value, "bytes": list(entry.piece)}

    return [one(entry) | {"top_logprobs": list(map(one, entry.likeliest))} for entry in entries]
