"""One chat in each dialect's words: as the request that it makes, or as its answer."""

import json

from desktop.api.dialects.chat import ChatCompletionRequest
from desktop.api.dialects.completions import TextCompletionRequest
from desktop.api.dialects.messages.body import MessagesRequest
from desktop.api.dialects.responses.body import ResponsesRequest
from desktop.api.dialects.responses.store import ResponseStore
from desktop.api.files import Files
from tests.support.rig import ADD

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def turn(dialect, kind, *details):
    """("user", content), ("call", id, arguments) or ("result", id, content); any role will do."""
    if kind not in ("call", "result"):
        return {"role": kind, "content": details[0]}
    key, value = details
    function = {"name": "add", "arguments": value}
    if kind == "call":
        use = {"type": "tool_use", "id": key, "name": "add", "input": value}
        return {
            "chat": {"role": "assistant", "tool_calls": [{"id": key, "function": function}]},
            "responses": {"type": "function_call", "call_id": key, **function},
            "messages": {"role": "assistant", "content": [use]},
        }[dialect]
    result = {"type": "tool_result", "tool_use_id": key, "content": value}
    return {
        "chat": {"role": "tool", "tool_call_id": key, "content": value},
        "responses": {"type": "function_call_output", "call_id": key, "output": value},
        "messages": {"role": "user", "content": [result]},
    }[dialect]


def function(dialect, name="add", **more):
    if dialect == "messages":
        return {"name": name, "input_schema": ADD.parameters, **more}
    fields = {"name": name, "parameters": ADD.parameters, **more}
    return {"type": "function"} | ({"function": fields} if dialect == "chat" else fields)


def body(dialect, *turns, **fields):
    """A turn is a user's text, the arguments of `turn`, or JSON."""
    if dialect == "completions":
        return {"prompt": turns[0]} | fields
    turns = [("user", each) if isinstance(each, str) else each for each in turns]
    listed = [each if isinstance(each, dict) else turn(dialect, *each) for each in turns]
    return {"input" if dialect == "responses" else "messages": listed} | fields


def translated(dialect, *turns, **fields):
    given, files = body(dialect, *turns, **fields), Files(None)
    if dialect == "responses":
        return ResponsesRequest.model_validate(given).translate(ResponseStore(), files).request
    if dialect == "messages":
        return MessagesRequest.model_validate(given).translate(files)[0]
    if dialect == "completions":
        return TextCompletionRequest.model_validate(given).to_request()
    return ChatCompletionRequest.model_validate(given).to_request(files)


def post(api, dialect, *turns, headers=None, **fields):
    text = json.dumps(body(dialect, *turns, **fields))  # which lets a lone surrogate through
    return api.http.post(PATHS[dialect], content=text, headers=headers)


def answer(api, dialect, *turns, **fields):
    response = post(api, dialect, *turns, **fields)
    assert response.status_code == 200, response.text
    found = response.json()
    if dialect == "chat":
        return found["choices"][0]["message"]["content"]
    return (found["output"][-1] if dialect == "responses" else found)["content"][-1]["text"]


def events(response):
    lines = response.text.split("\n")
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
