"""Tools, calls and results as templates take them, or in plain words where one does not."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from backends.protocol.messages import CallPart, Message, ResultPart, Tool
from backends.runtime.tool_call_formats import JSON_IN_TAGS, ToolCallFormat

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
    entry: dict[str, Any],
    message: Message,
    numbers: Iterator[int],
    in_content: ToolCallFormat | None = None,
) -> Iterator[dict[str, Any]]:
    """`in_content` is the form in which to write the calls, for a template that does not."""
    # Mistral wants nine letters or digits, and ids of our own keep the prompt the same each time.
    calls = {f"call{next(numbers):05}": call for call in message.calls}
    if in_content:
        written = (in_content.written(_name(call), call.arguments) for call in calls.values())
        yield entry | {"content": "".join([entry["content"], *written])}
    else:
        functions = {k: {"name": _name(c), "arguments": c.arguments} for k, c in calls.items()}
        listed = [{"id": k, "type": "function", "function": f} for k, f in functions.items()]
        yield entry | {"tool_calls": listed}
    results = message.results
    for key, call in calls.items():
        content = _result(results, call)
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
        example = JSON_IN_TAGS.written("the tool's name", {"argument": "value"})
        text = _HOW_TO_CALL.format(tools=listed, example=example)
        system = [each.text for each in takewhile(lambda m: m.role == "system", messages)]
        yield Message.of("system", "\n\n".join([*filter(str.strip, system), text]))
        messages = [*_examples(tools), *messages[len(system) :]]
    for turn in by_round(messages, calls_together=True):
        if not turn.calls:
            yield turn
            continue
        calls = [JSON_IN_TAGS.written(_name(call), call.arguments) for call in turn.calls]
        yield Message.of("assistant", "\n".join([turn.text, *calls]).strip(), turn.reasoning)
        results = turn.results
        said = (f"<tool_response>\n{_result(results, c)}\n</tool_response>" for c in turn.calls)
        yield Message.of("user", "\n".join(said))


def _examples(tools: Sequence[Tool]) -> Iterator[Message]:
    """As turns, since a small model copies those where it would ignore an instruction."""
    for tool in tools:
        for each in tool.examples:
            used = CallPart("", tool.name, each.arguments), ResultPart("", each.result)
            yield Message.of("user", each.question)
            yield Message.of("assistant", each.answer, after=used)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _name(call: CallPart) -> str:
    return call.name or "unknown"


def _result(results: Mapping[str, ResultPart], call: CallPart) -> str:
    result = results.get(call.id)
    return result.text if result else _NO_RESULT
