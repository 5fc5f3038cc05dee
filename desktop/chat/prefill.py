"""Speculative prefill: the open chat and its draft go into the KV cache before Send."""

from collections.abc import Sequence

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart, Message
from backends.protocol.requests import PrefillOnly
from backends.protocol.results import Completion
from desktop.chat.service import ChatService
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions


def prefill_draft(
    service: ChatService,
    runner: ChatRunner,
    chat_id: str | None,
    history: Sequence[Message],
    draft: str,
    attached: tuple[AttachmentPart, ...],
    options: ReplyOptions,
    cancel: CancelToken,
) -> Completion | None:
    # A template may leave out an empty message, and with it the header that can be prefilled.
    question = Message.of("user", draft if draft.strip() else "…", after=attached)
    request = service.build_request(runner, [*history, question], options, cancel, chat_id)
    return runner.process.run(PrefillOnly(request), lambda _: None, cancel)
