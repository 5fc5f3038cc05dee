"""Named sampling settings. What a preset does not set follows the model's recommendation."""

from collections.abc import Mapping

import msgspec

from desktop.store.records import ReplyOptions

RECOMMENDED = "Model's recommended"
BUILT_IN = {
    RECOMMENDED: ReplyOptions(),
    "Precise": ReplyOptions({"temperature": 0.2, "top_p": 0.9, "min_p": 0.1, "top_k": 0}),
    "Balanced": ReplyOptions({"temperature": 0.7, "top_p": 0.95, "min_p": 0.05, "top_k": 0}),
    "Creative": ReplyOptions({"temperature": 1.2, "top_p": 1, "min_p": 0.05, "top_k": 0}),
}


def applied(preset: ReplyOptions, current: ReplyOptions) -> ReplyOptions:
    """Reasoning, the schema and tools have controls of their own, which a preset leaves alone."""
    return msgspec.structs.replace(
        preset, think=current.think, schema=current.schema, tools=current.tools
    )


def name_of(options: ReplyOptions, own: Mapping[str, ReplyOptions]) -> str | None:
    presets = {**own, **BUILT_IN}
    return next((name for name, each in presets.items() if applied(each, options) == options), None)
