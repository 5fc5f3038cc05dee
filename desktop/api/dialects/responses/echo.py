"""The request's settings, as a response object repeats them."""

from desktop.api.dialect import Json
from desktop.api.dialects.responses.body import ResponsesRequest, TextConfig

_NEAREST_EFFORT = {"minimal": "low", "max": "xhigh"}  # that Open Responses has
_AS_GIVEN = {
    *("instructions", "previous_response_id", "metadata"),
    *("max_tool_calls", "prompt_cache_key", "safety_identifier"),
}


def echoed(body: ResponsesRequest, is_openai_sdk: bool) -> Json:
    reasoning = None
    if asked := body.reasoning:
        effort = _NEAREST_EFFORT.get(asked.effort or "", asked.effort)
        reasoning = {
            "effort": effort,
            "summary": None if asked.summary == "none" else asked.summary,
        }
    return body.model_dump(include=_AS_GIVEN) | {
        "tools": [tool.echo() for tool in body.tools or () if any(tool.client_tools())],
        "tool_choice": _tool_choice(body),
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "max_output_tokens": body.limit,
        "text": _text(body.text or TextConfig(), is_openai_sdk),
        "reasoning": reasoning,
        "top_logprobs": body.top_logprobs or 0,
        "truncation": body.truncation or "disabled",
        "store": body.store is not False,
        "background": False,
        "service_tier": "default",
    }


def _tool_choice(body: ResponsesRequest) -> str | Json:
    if isinstance(choice := body.tool_choice or "auto", str):
        return choice
    unused = set() if choice.type == "allowed_tools" else {"mode", "tools"}
    return choice.model_dump(exclude=unused, exclude_none=True)


def _text(config: TextConfig, is_openai_sdk: bool) -> Json:
    given = config.format
    text_format: Json = {"type": given.type if given else "text"}
    if given and given.type == "json_schema":
        field = given.json_schema or given
        text_format |= {
            "name": field.name or "response",
            "description": field.description,
            # OpenAI's types require the schema here, and those of Open Responses require null.
            "schema": field.schema_ if is_openai_sdk else None,
            "strict": True,
        }
    return {"format": text_format, "verbosity": config.verbosity or "medium"}
