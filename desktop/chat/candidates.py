"""What the model thought might come at one place in a reply, for the chart."""

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.requests import ChatPrompt, Generate, Priority
from backends.protocol.results import Candidates
from backends.protocol.sampling_params import Sampling
from desktop.chat.reply_writer import after_rounds
from desktop.chat.service import ChatService
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyDetails, ReplyOptions, SavedMessage

EXAMPLE_START = "Once upon a time, there was a"
_EXAMPLE_QUESTION = "Tell me a story."


def candidates_after(
    service: ChatService,
    runner: ChatRunner,
    chat_id: str,
    reply: SavedMessage,
    tokens: list[int],
    options: ReplyOptions,
    cancel: CancelToken,
) -> Candidates | None:
    """`tokens` are the reply's so far. The prompt is the one that the reply was given."""
    details = reply.details or ReplyDetails()
    options = replace(
        options, think=details.think, schema=options.schema if details.is_json else None
    )
    history = service.history(chat_id, reply.id, details.summarised_messages)
    request = service.build_request(runner, history, options, cancel, sources=details.sources)
    request = after_rounds(request, reply.message.settled)
    assert isinstance(request.prompt, ChatPrompt)
    messages = request.prompt.messages
    first = next((n for n, each in enumerate(messages) if each.role != "system"), 0)
    kept = (*messages[:first], *messages[first + details.dropped_messages :])
    request = replace(request, prompt=replace(request.prompt, messages=kept), prefix=tokens)
    return _next_candidates(runner, request, cancel)


def example_candidates(
    service: ChatService, runner: ChatRunner, cancel: CancelToken
) -> Candidates | None:
    question = [Message.of("user", _EXAMPLE_QUESTION)]
    request = service.build_request(runner, question, ReplyOptions(think=False), cancel)
    start = Message.of("assistant", EXAMPLE_START)
    return _next_candidates(runner, replace(request, prefix=start, priority=Priority.IDLE), cancel)


def _next_candidates(
    runner: ChatRunner, request: Generate, cancel: CancelToken
) -> Candidates | None:
    one_token = replace(request, sampling=Sampling(temperature=0), seed=0, max_tokens=1, stop=())
    done = runner.generate(one_token, lambda _: None, cancel)
    cancel.check()
    return done.closest_call
