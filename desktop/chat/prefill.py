"""Speculative prefill: the open chat and its draft go into the KV cache before Send."""

from collections.abc import Sequence

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart
from backends.protocol.requests import PrefillOnly
from desktop.chat.history import History
from desktop.chat.service import ChatService
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import Project, ReplyOptions


def prefill_draft(
    service: ChatService,
    runner: ChatRunner,
    chat_id: str | None,
    history: History,
    options: ReplyOptions,
    cancel: CancelToken,
) -> None:
    """`history` ends with the draft."""
    request = service.build_request(runner, history, options, cancel, chat_id)
    runner.compute(PrefillOnly(request), lambda _: None, cancel)


def warm_project(
    service: ChatService,
    project: Project,
    system_prompt: str,
    options: ReplyOptions,
    runner: ChatRunner,
    cancel: CancelToken,
) -> list[AttachmentPart]:
    """Has its prefix restored, or prefilled and saved. Returns the files that want an index."""
    history = History((), system_prompt, project).asking("")
    layout = service.layout(history, runner, cancel, options)
    if layout.prefix.parts or system_prompt:
        prefill_draft(service, runner, None, history, options, cancel)
    return layout.searched


def summarise_ahead(
    service: ChatService,
    runner: ChatRunner,
    chat_id: str,
    branch: Sequence[str],
    history: History,
    options: ReplyOptions,
    cancel: CancelToken,
) -> None:
    """If a question of the usual length would need a summary, it is written now."""
    asking = history.asking("")
    service.summarise(runner, chat_id, branch, asking, options, lambda _: None, cancel, ahead=True)
