"""Runs a reply's Python block for the user, as the `python` tool would for the model."""

from collections.abc import Callable

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.messages import CallPart
from desktop.chat.service import ChatService
from desktop.common.jobs import JobRunner
from desktop.tools.builtin import GROUP
from desktop.tools.provider import ToolOutput
from desktop.tools.registry import ToolRegistry


def start_code(
    jobs: JobRunner,
    tools: ToolRegistry,
    service: ChatService,
    chat_id: str,
    last_id: str,
    code: str,
    done: Callable[[ToolOutput], None],
) -> CancelToken:
    """It gets the attachments down to the branch's last message, and so also later ones."""

    def work(_: Listener, cancel: CancelToken) -> ToolOutput:
        tool = tools.bind([(GROUP, "python")])["python"]
        context = service.tool_context(chat_id, last_id)
        result = tool.run(CallPart("", "python", {"code": code}), context, cancel)
        return ToolOutput(result.text, result.outcome == "failed")

    return jobs.start(work, done, on_failure=lambda failed: done(ToolOutput(failed.message, True)))
