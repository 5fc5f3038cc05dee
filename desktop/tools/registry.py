"""The tools of every provider, under names that a model can call."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, ResultPart, Tool
from desktop.tools.provider import ToolProvider

LONGEST_RESULT = 20_000  # characters


@dataclass(frozen=True)
class BoundTool:
    provider: ToolProvider
    group: str
    own_name: str
    tool: Tool  # by the name that the model sees

    @property
    def needs_approval(self) -> bool:
        return self.provider.needs_approval(self.group, self.own_name)

    def allow_always(self) -> None:
        self.provider.allow_always(self.group, self.own_name)

    def run(
        self, call: CallPart, longest: int, cancel: CancelToken, listener: Listener = lambda _: None
    ) -> ResultPart:
        try:
            text, failed = self.provider.call(
                self.group, self.own_name, call.arguments, cancel, listener
            )
        except HomespunError as error:
            text, failed = str(error), True
        if (extra := len(text) - min(longest, LONGEST_RESULT)) > 0:
            text = f"{text[:-extra]}\n[Cut here: {extra:,} more characters were left out.]"
        return ResultPart(call.id, text, "failed" if failed else "done")


class ToolRegistry:
    def __init__(self, *providers: ToolProvider) -> None:
        self._providers = providers

    def groups(self) -> dict[str, list[Tool]]:
        return {
            group: list(tools)
            for provider in self._providers
            for group, tools in provider.tools().items()
        }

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
            name = tool.name if counts[tool.name] == 1 else f"{group}_{tool.name}"
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
            while name in bound:
                name += "_"
            bound[name] = BoundTool(provider, group, tool.name, replace(tool, name=name))
        return bound

    def close(self) -> None:
        for provider in self._providers:
            provider.close()
