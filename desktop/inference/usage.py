"""Records how a model really ran, which corrects the estimates."""

import contextlib
import time

import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.results import Completion
from desktop.inference.chat_runner import ChatRunner
from desktop.models import settings
from desktop.models.registry import ModelRegistry
from desktop.models.settings import LastUse

_FEWEST_TIMED_TOKENS = 4
_HALF_WEIGHT_TOKENS = 16  # a reply this long counts as much as all those before it


def timed(use: LastUse, reply: Completion) -> LastUse:
    """Every reply counts, so that one timing from a busy moment cannot stay."""
    count, depth = len(reply.tokens), len(reply.prompt_tokens) + len(reply.tokens) // 2
    # Without its drafts, it would have been no faster, and no slower than its steps were.
    least = reply.tokens_per_s * (max(1, count - reply.accepted_tokens) / count)
    if not use.tokens_per_s:
        return msgspec.structs.replace(use, tokens_per_s=least or None, depth=depth)
    speed = min(max(use.tokens_per_s, least), reply.tokens_per_s)
    weight = count / (count + _HALF_WEIGHT_TOKENS)
    return msgspec.structs.replace(
        use,
        tokens_per_s=use.tokens_per_s + weight * (speed - use.tokens_per_s),
        depth=round(use.depth + weight * (depth - use.depth)),
    )


def note_use(registry: ModelRegistry, runner: ChatRunner, reply: Completion | None = None) -> None:
    info, uses = runner.info, registry.uses()
    options = msgspec.structs.replace(
        runner.options, context=info.context, gpu_layers=info.gpu_layers
    )
    if info.shares:
        options = LoadOptions(peers=tuple(each.name for each in info.shares[1:])).over(options)
    if info.device == "cpu":
        options = LoadOptions(device="cpu").over(options)
    use = LastUse(time.time(), runner.model.path, info.engine, options)
    if (earlier := uses.get(runner.model.name)) and earlier.options == options:
        use = msgspec.structs.replace(use, tokens_per_s=earlier.tokens_per_s, depth=earlier.depth)
    if reply and len(reply.tokens) >= _FEWEST_TIMED_TOKENS:
        use = timed(use, reply)
    with contextlib.suppress(HomespunError, OSError):  # a full disk must not fail a good reply
        registry.settings.put(settings.USES, runner.model.name, use)
