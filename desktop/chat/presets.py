"""Named sampling settings. What a preset does not set follows the model's recommendation."""

from collections.abc import Mapping

import msgspec

from desktop.store.records import ReplyDetails, ReplyOptions

RECOMMENDED = "Model's recommended"
BUILT_IN = {
    RECOMMENDED: ReplyOptions(),
    "Precise": ReplyOptions({"temperature": 0.2, "top_p": 0.9, "min_p": 0.1, "top_k": 0}),
    "Balanced": ReplyOptions({"temperature": 0.7, "top_p": 0.95, "min_p": 0.05, "top_k": 0}),
    "Creative": ReplyOptions({"temperature": 1.2, "top_p": 1, "min_p": 0.05, "top_k": 0}),
}
# Enough to break a loop, and mild enough to leave code and lists alone.
_LEAST_AGAINST_LOOPS = {"temperature": 0.7, "repetition_penalty": 1.15}


def applied(preset: ReplyOptions, current: ReplyOptions) -> ReplyOptions:
    """Reasoning, the schema and tools have controls of their own, which a preset leaves alone."""
    return msgspec.structs.replace(
        preset, think=current.think, schema=current.schema, tools=current.tools
    )


def name_of(options: ReplyOptions, own: Mapping[str, ReplyOptions]) -> str | None:
    presets = {**own, **BUILT_IN}
    return next((name for name, each in presets.items() if applied(each, options) == options), None)


def settings_of(details: ReplyDetails, current: ReplyOptions) -> ReplyOptions:
    used = ReplyOptions(details.sampling, details.temperature_last, details.seed)
    return msgspec.structs.replace(applied(used, current), think=details.think)


def against_loops(options: ReplyOptions, used: ReplyDetails | None) -> ReplyOptions:
    before = (used.sampling if used else {}) | options.sampling
    raised = {name: max(least, before.get(name, 0)) for name, least in _LEAST_AGAINST_LOOPS.items()}
    return msgspec.structs.replace(options, sampling=options.sampling | raised, seed=None)
