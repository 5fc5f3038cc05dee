"""How much of the context a chat's next prompt takes. These block, so they are for a job."""

import contextlib
from typing import NamedTuple

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import TextPart
from backends.protocol.requests import CountPart, CountPrompt
from desktop.chat.history import History
from desktop.chat.service import ChatService
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions

_BYTES_PER_TOKEN, _TOKENS_AROUND_A_MESSAGE = 4, 5
_LONGEST_COUNTED = 40_000  # characters; the rest is taken to be alike


class ContextUse(NamedTuple):
    tokens: int = 0
    is_exact: bool = False


def counted(
    service: ChatService,
    runner: ChatRunner,
    history: History,
    options: ReplyOptions,
    cancel: CancelToken,
) -> ContextUse:
    """With no lease, so that it neither waits for other replies nor keeps the model loaded."""
    request = service.build_request(runner, history, options, cancel)
    return ContextUse(runner.process.run(CountPrompt(request), lambda _: None, cancel), True)


def during_reply(
    runner: ChatRunner, prompt_tokens: int, added: str, cancel: CancelToken
) -> ContextUse:
    """Only the new text is tokenized, since the engine is busy with the reply."""
    sample = added[:_LONGEST_COUNTED]
    more = runner.process.run(CountPart(TextPart(sample)), lambda _: None, cancel) if added else 0
    return ContextUse(prompt_tokens + more * len(added) // (len(sample) or 1), sample == added)


def estimated(service: ChatService, history: History, context: int) -> ContextUse:
    """With no tokenizer, and so without tools and pictures. `context` is 0 if it is not known."""
    texts = [history.system_prompt, *(message.text for message in history.messages)]
    texts += [each.system_prompt for each in [history.project] if each]
    texts += [each.text for each in [history.summary] if each]
    sizes = [len(text.encode()) for text in texts if text]
    tokens = sum(sizes) // _BYTES_PER_TOKEN + _TOKENS_AROUND_A_MESSAGE * len(sizes)
    files = [part for message in history.messages for part in message.attachments]
    for part in (*(history.project.files if history.project else ()), *files):
        with contextlib.suppress(HomespunError):  # one that is lost takes no room
            whole = service.documents.blobs.contents(part).characters // _BYTES_PER_TOKEN
            is_searched = part.kind == "collection" or 0 < context < tokens + whole
            tokens += 0 if is_searched else whole
    return ContextUse(tokens)
