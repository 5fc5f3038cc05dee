"""What a source of tools must offer. Every method may be called from any thread."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.messages import Tool


class ToolOutput(NamedTuple):
    text: str
    failed: bool = False


class ToolProvider(Protocol):
    """Its tools come in named groups, such as MCP servers. A chat stores (group, tool name)."""

    def tools(self) -> Mapping[str, Sequence[Tool]]:
        """By group. Quick, because every prompt needs it: it starts nothing."""

    def needs_approval(self, group: str, tool: str) -> bool: ...

    def allow_always(self, group: str, tool: str) -> None: ...

    def call(
        self,
        group: str,
        tool: str,
        arguments: dict[str, Any],
        cancel: CancelToken,
        listener: Listener,
    ) -> ToolOutput:
        """A `HomespunError` goes to the model as the result. `listener` gets `Progress`."""

    def close(self) -> None: ...
