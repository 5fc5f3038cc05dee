"""The OpenAI Agents SDK and Pydantic AI, as `sdks.py` runs them. It prints a line for each flow."""

import asyncio
import json
import os
import sys
from typing import Any

import agents
import pydantic_ai
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

_QUESTIONS = ("Call add.", "And again?")
_THINKING = {"anthropic_thinking": {"type": "adaptive"}} if os.environ.get("THINKS") else None
_calls: list[tuple[int, int]] = []


def add(a: int, b: int) -> str:
    """Adds two numbers."""
    _calls.append((a, b))
    return f"sum={a + b}"


async def _agents_sdk(model: Any, streams: bool, by_id: bool = False) -> list[str]:
    agent = agents.Agent("Adder", model=model, tools=[agents.function_tool(add)])
    answers, result = [], None
    for question in _QUESTIONS:
        earlier: list[Any] = result.to_input_list() if result and not by_id else []
        given = [*earlier, {"role": "user", "content": question}]
        previous: str | None = result.last_response_id if result and by_id else None
        if streams:
            result = agents.Runner.run_streamed(agent, given, previous_response_id=previous)
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(agent, given, previous_response_id=previous)
        answers.append(result.final_output)
    return answers


async def _agents_sdk_by_id(model: Any, streams: bool) -> list[str]:
    return await _agents_sdk(model, streams, by_id=True)


async def _pydantic_ai(model: Any, streams: bool) -> list[str]:
    agent = pydantic_ai.Agent(model, tools=[add], model_settings=_THINKING)
    answers, history = [], None
    for question in _QUESTIONS:
        if streams:
            async with agent.run_stream(question, message_history=history) as result:
                answers.append(await result.get_output())
        else:
            result = await agent.run(question, message_history=history)
            answers.append(result.output)
        history = result.all_messages()
    return answers


async def main(address: str) -> None:
    agents.set_tracing_disabled(True)
    client = AsyncOpenAI(base_url=f"{address}/v1", api_key="unused", max_retries=0)
    openai = OpenAIProvider(openai_client=client)
    anthropic = AnthropicProvider(base_url=address, api_key="unused")
    responses = agents.OpenAIResponsesModel("default", client)
    for name, run, model in (
        ("Agents SDK, chat", _agents_sdk, agents.OpenAIChatCompletionsModel("default", client)),
        ("Agents SDK, Responses", _agents_sdk, responses),
        ("Agents SDK, Responses by id", _agents_sdk_by_id, responses),
        ("Pydantic AI, chat", _pydantic_ai, OpenAIChatModel("default", provider=openai)),
        ("Pydantic AI, Responses", _pydantic_ai, OpenAIResponsesModel("default", provider=openai)),
        ("Pydantic AI, Messages", _pydantic_ai, AnthropicModel("default", provider=anthropic)),
    ):
        for streams in (False, True):
            _calls.clear()
            try:
                answers = await run(model, streams)
            except Exception as error:
                answers = [repr(error)]
            flow = {"name": name + ", streamed" * streams, "calls": _calls, "answers": answers}
            print(json.dumps(flow))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
