"""Reasoning effort, under the variable and in the words that a template knows."""

import re
from collections.abc import Callable

LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
_USUAL = ("low", "medium", "high")
_VARIABLES = ("reasoning_effort", "thinking_effort", "reasoning_strength")
_NONSENSE = "probe-effort"


class Efforts:
    def __init__(self, source: str, render: Callable[[dict[str, str]], str]) -> None:
        """`render` gives a prompt for some variables, or nothing if the template refuses them."""
        self._variable = name = next((v for v in _VARIABLES if re.search(rf"\b{v}\b", source)), "")
        self._known: list[str] = []
        if not name:
            return
        tolerated = render({name: _NONSENSE})
        # One that takes any word either prints it, or has a default for the usual ones.
        self._known = [
            level
            for level in LEVELS
            if (tolerated and level in _USUAL)
            or (re.search(f"[\"']{level}[\"']", source) and render({name: level}))
        ]

    def variables(self, effort: str | None) -> dict[str, str]:
        """The nearest level, and of two the higher."""
        if effort not in LEVELS or not self._known:
            return {}
        wanted = LEVELS.index(effort)
        nearest = min(reversed(self._known), key=lambda level: abs(LEVELS.index(level) - wanted))
        return {self._variable: nearest}
