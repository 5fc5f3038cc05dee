"""What another app must be told, and what each one needs of a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from backends.common.units import tokens_text
from desktop.api.connect import shells

Format = Literal["sh", "powershell", "settings"]
_LONGEST_OUTPUT = 32_000  # what agents ask of a cloud model


@dataclass(frozen=True)
class Endpoint:
    address: str  # without /v1
    key: str
    model: str
    context: int

    @property
    def token(self) -> str:
        """Most apps want a key even where the server does not."""
        return self.key or "unused"

    @property
    def output_limit(self) -> int:
        """Agents keep this much of the context free, so it is room for one file and no more."""
        return min(self.context // 4, max(8192, self.context // 8), _LONGEST_OUTPUT)


@dataclass(frozen=True)
class Recipe:
    command: tuple[str, ...]  # never holds the key, since any user can list a process's arguments
    environment: Mapping[str, str]
    settings: str  # the same set-up, as the app itself stores one
    launch_file: str = ""  # YAML whose path ends the command, if the app takes nothing else

    def text(self, form: Format) -> str:
        if form == "settings":
            return self.settings.rstrip("\n")
        return shells.script(form, self.environment, self.command)


@dataclass(frozen=True)
class ClientApp:
    name: str
    title: str
    recipe: Callable[[Endpoint], Recipe]
    settings_note: str  # where `Recipe.settings` goes
    shell_note: str = "Paste this into a terminal, in your project's folder."  # empty if it cannot
    package: str = ""  # on npm. Only an agent has one, and only an agent can be launched.
    first_prompt: int = 0  # tokens, as `benchmarks.clients.agents` measures them
    least_context: int = 0
    names_own_models: bool = False

    @property
    def formats(self) -> list[Format]:
        """The one to offer comes first."""
        if not self.shell_note:
            return ["settings"]
        if not self.package:
            return ["settings", shells.native()]
        return [shells.native(), "powershell" if shells.native() == "sh" else "sh", "settings"]

    def note(self, form: Format) -> str:
        return self.settings_note if form == "settings" else self.shell_note

    def warning(self, context: int) -> str:
        if context >= self.least_context:
            return ""
        result = (
            "its first request will be refused"
            if context <= self.first_prompt
            else "with the room that it keeps for replies, too little is left for its work"
        )
        return (
            f"A context of {tokens_text(context)} is too small for {self.title}, whose own "
            f"instructions take about {self.first_prompt:,} tokens: {result}. "
            f"It needs {tokens_text(self.least_context)}."
        )
