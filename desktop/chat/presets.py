"""Named settings: the sliders, and perhaps a system prompt and a model.

A slider that a preset does not set follows the model's recommendation.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from desktop.store.records import ReplyDetails, ReplyOptions


class Preset(ReplyOptions, frozen=True):
    """It is stored, as the options' own fields and these two."""

    system_prompt: str | None = None  # None leaves the chat's own, and an empty one clears it
    model: str = ""


RECOMMENDED = "Model's recommended"
BUILT_IN = {
    RECOMMENDED: Preset(),
    "Precise": Preset({"temperature": 0.2, "top_p": 0.9, "min_p": 0.1, "top_k": 0}),
    "Balanced": Preset({"temperature": 0.7, "top_p": 0.95, "min_p": 0.05, "top_k": 0}),
    "Creative": Preset({"temperature": 1.2, "top_p": 1, "min_p": 0.05, "top_k": 0}),
}
# Reasoning, the schema, tools and the rest have controls of their own, which a preset leaves alone.
_HELD = ("sampling", "temperature_last", "seed", "max_tokens", "stop")
# Enough to break a loop, and mild enough to leave code and lists alone.
_LEAST_AGAINST_LOOPS = {"temperature": 0.7, "repetition_penalty": 1.15}


def preset_of(options: ReplyOptions, system_prompt: str | None = None, model: str = "") -> Preset:
    return Preset(**_held_by(options), system_prompt=system_prompt, model=model)


def applied(preset: ReplyOptions, current: ReplyOptions) -> ReplyOptions:
    return msgspec.structs.replace(current, **_held_by(preset))


def name_of(
    options: ReplyOptions, own: Mapping[str, Preset], system_prompt: str = "", model: str = ""
) -> str | None:
    """The preset that would change nothing. Of several, the one that holds the most."""
    in_force = {
        name: (each.system_prompt is not None) + bool(each.model)
        for name, each in {**own, **BUILT_IN}.items()
        if _held_by(each) == _held_by(options)
        and each.system_prompt in (None, system_prompt)
        and each.model in ("", model)
    }
    return max(in_force, key=in_force.__getitem__, default=None)


def _held_by(options: ReplyOptions) -> dict[str, Any]:
    return {field: getattr(options, field) for field in _HELD}


def settings_of(details: ReplyDetails, current: ReplyOptions) -> ReplyOptions:
    used = ReplyOptions(details.sampling, details.temperature_last, details.seed)
    return msgspec.structs.replace(applied(used, current), think=details.think)


def against_loops(options: ReplyOptions, used: ReplyDetails | None) -> ReplyOptions:
    before = (used.sampling if used else {}) | options.sampling
    raised = {name: max(least, before.get(name, 0)) for name, least in _LEAST_AGAINST_LOOPS.items()}
    return msgspec.structs.replace(options, sampling=options.sampling | raised, seed=None)
