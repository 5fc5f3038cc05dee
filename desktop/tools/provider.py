"""What a source of tools must offer. Every method may be called from any thread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Chart, Message, Table, Tool, WebSource

if TYPE_CHECKING:
    from desktop.documents.library import Documents

LONGEST_RESULT = 20_000  # characters


class Attached(NamedTuple):
    part: AttachmentPart
    documents: "Documents"  # an unsaved chat keeps its files apart from its project's


@dataclass(frozen=True)
class ToolContext:
    """All that a call may know of its chat."""

    documents: "Documents"
    attachments: Sequence[Attached] = ()  # the project's, then the branch's, oldest first
    messages: Sequence[Message] = ()  # as saved, ending in the settled parts of this reply
    longest_result: int = LONGEST_RESULT  # the text is cut there


class ToolOutput(NamedTuple):
    """The model is given only the text. The fields are `ResultPart`'s."""

    text: str
    failed: bool = False
    table: Table | None = None
    chart: Chart | None = None
    sources: tuple[WebSource, ...] = ()
    sent: tuple[str, ...] = ()


class ToolProvider(Protocol):
    """Its tools come in named groups, such as MCP servers. A chat stores (group, tool name)."""

    def tools(self) -> Mapping[str, Sequence[Tool]]:
        """By group. Quick, because every prompt needs it: it starts nothing."""

    def offered(self, tool: Tool, attachments: Sequence[AttachmentPart]) -> Tool | None:
        """As a chat with these is shown it. None if it is of no use there."""

    def needs_approval(
        self, group: str, tool: str, arguments: dict[str, Any], context: ToolContext
    ) -> bool: ...

    def allow_always(self, group: str, tool: str) -> None: ...

    def call(
        self,
        group: str,
        tool: str,
        arguments: dict[str, Any],
        context: ToolContext,
        cancel: CancelToken,
        listener: Listener,
    ) -> ToolOutput:
        """A `HomespunError` goes to the model as the result. `listener` gets `Progress`."""

    def close(self) -> None: ...


def text_argument(arguments: dict[str, Any], name: str) -> str:
    if not (isinstance(value := arguments.get(name), str) and value.strip()):
        remedy = f'Call it again with {{"{name}": "..."}}.'
        raise HomespunError("input", f"The argument {name} must be some text.", remedy)
    return value
