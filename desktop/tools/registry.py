"""The tools of every provider, under names that a model can call."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, CallPart, ResultPart, Tool
from desktop.tools.provider import ToolContext, ToolOutput, ToolProvider


@dataclass(frozen=True)
class BoundTool:
    provider: ToolProvider
    group: str
    own_name: str
    tool: Tool  # by the name that the model sees

    @property
    def key(self) -> tuple[str, str]:
        """As a chat stores it."""
        return self.group, self.own_name

    def needs_approval(self, call: CallPart, context: ToolContext) -> bool:
        return self.provider.needs_approval(self.group, self.own_name, call.arguments, context)

    def allow_always(self) -> None:
        self.provider.allow_always(self.group, self.own_name)

    def run(
        self,
        call: CallPart,
        context: ToolContext,
        cancel: CancelToken,
        listener: Listener = lambda _: None,
    ) -> ResultPart:
        try:
            output = self.provider.call(
                self.group, self.own_name, call.arguments, context, cancel, listener
            )
        except HomespunError as error:
            output = ToolOutput(str(error), True)
        text, failed, table, chart, sources, sent = output
        if (extra := len(text) - context.longest_result) > 0:
            text = f"{text[:-extra]}\n[Cut here: {extra:,} more characters were left out.]"
        return ResultPart(
            call.id, text, "failed" if failed else "done", table, chart, sources, sent
        )


class ToolRegistry:
    def __init__(self, *providers: ToolProvider) -> None:
        self._providers = providers

    def groups(self) -> dict[str, list[Tool]]:
        return {
            group: list(tools)
            for provider in self._providers
            for group, tools in provider.tools().items()
        }

    def by_name(self) -> dict[str, BoundTool]:
        """Every tool, as the terminal names it."""
        groups = self.groups().items()
        return self.bind((group, tool.name) for group, tools in groups for tool in tools)

    def require(self, name: str) -> BoundTool:
        if not (tool := self.by_name().get(name)):
            message = f"There is no tool named “{name}”."
            raise HomespunError("not_found", message, "`homespun tools list` lists them.")
        return tool

    def bind(self, chosen: Iterable[tuple[str, str]]) -> dict[str, BoundTool]:
        """A chat's tools, by the name that the model sees. One that is gone is left out."""
        if not (wanted := set(chosen)):
            return {}
        found = [
            (provider, group, tool)
            for provider in self._providers
            for group, tools in provider.tools().items()
            for tool in tools
            if (group, tool.name) in wanted
        ]
        counts, bound = Counter(tool.name for *_, tool in found), dict[str, BoundTool]()
        for provider, group, tool in found:
            name = f"{group}_{tool.name}" if group and counts[tool.name] > 1 else tool.name
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
            while name in bound:
                name += "_"
            bound[name] = BoundTool(provider, group, tool.name, replace(tool, name=name))
        return bound

    def offered(
        self, chosen: Iterable[tuple[str, str]], attachments: Sequence[AttachmentPart]
    ) -> tuple[Tool, ...]:
        """Those of a chat's tools that are worth their room in its prompt."""
        bound = self.bind(chosen).values()
        return tuple(
            filter(None, (each.provider.offered(each.tool, attachments) for each in bound))
        )

    def close(self) -> None:
        for provider in self._providers:
            provider.close()
