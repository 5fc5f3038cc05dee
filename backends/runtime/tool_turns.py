"""Tools, calls and results as templates take them, or in plain words where one does not."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from backends.protocol.messages import CallPart, Message, Tool
from backends.runtime.tool_call_formats import JSON_IN_TAGS, NAME

_NO_RESULT = "This call gave no result."
_HOW_TO_CALL = (
    "You can call these tools:\n{tools}\n\n"
    "To call one, write this and nothing after it:\n{example}\n"
    "Its result then comes between <tool_response> tags."
)


def described(tool: Tool) -> dict[str, Any]:
    """With the keys that templates take for granted."""
    parameters = {"type": "object", "properties": {}} | tool.parameters
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def entries(
    entry: dict[str, Any], message: Message, numbers: Iterator[int]
) -> Iterator[dict[str, Any]]:
    # Mistral wants nine letters or digits, and ids of our own keep the prompt the same each time.
    calls = {f"call{next(numbers):05}": call for call in message.calls}
    yield entry | {
        "tool_calls": [
            {
                "id": key,
                "type": "function",
                "function": {"name": _name(c), "arguments": c.arguments},
            }
            for key, c in calls.items()
        ]
    }
    for key, call in calls.items():
        content = _result(message, call)
        yield {"role": "tool", "tool_call_id": key, "name": _name(call), "content": content}


def by_round(messages: Sequence[Message], calls_together: bool) -> Iterator[Message]:
    for message in messages:
        for turn in message.rounds if message.calls else [message]:
            if calls_together or len(turn.calls) < 2:
                yield turn
                continue
            words, results = Message.of(turn.role, turn.text, turn.reasoning).parts, turn.results
            for call in turn.calls:
                result = (results[call.id],) if call.id in results else ()
                yield Message(turn.role, (*words, call, *result))
                words = ()


def in_plain_words(messages: Sequence[Message], tools: Sequence[Tool]) -> Iterator[Message]:
    if tools:
        listed = "\n".join(_json(described(tool)["function"]) for tool in tools)
        example = _written("the tool's name", {"argument": "value"})
        text = _HOW_TO_CALL.format(tools=listed, example=example)
        if messages and messages[0].role == "system":
            text, messages = f"{messages[0].text}\n\n{text}", messages[1:]
        yield Message.of("system", text)
    for turn in by_round(messages, calls_together=True):
        if not turn.calls:
            yield turn
            continue
        calls = [_written(_name(call), call.arguments) for call in turn.calls]
        yield Message.of("assistant", "\n".join([turn.text, *calls]).strip(), turn.reasoning)
        results = (f"<tool_response>\n{_result(turn, c)}\n</tool_response>" for c in turn.calls)
        yield Message.of("user", "\n".join(results))


def _written(name: str, arguments: object) -> str:
    return JSON_IN_TAGS.head.replace(NAME, name) + _json(arguments) + JSON_IN_TAGS.tail


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _name(call: CallPart) -> str:
    return call.name or "unknown"


def _result(message: Message, call: CallPart) -> str:
    result = message.results.get(call.id)
    return result.text if result else _NO_RESULT
