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

_FEWEST_TIMED_TOKENS = 16


def note_use(registry: ModelRegistry, runner: ChatRunner, reply: Completion | None = None) -> None:
    info, uses = runner.info, registry.uses()
    options = msgspec.structs.replace(
        runner.options, context=info.context, gpu_layers=info.gpu_layers
    )
    if info.shares:
        options = LoadOptions(peers=tuple(each.name for each in info.shares[1:])).over(options)
    if info.device == "cpu":
        options = LoadOptions(device="cpu").over(options)
    use = LastUse(time.time(), runner.model.path, info.engine, options, info.unplanned_bytes)
    earlier = uses.get(runner.model.name)
    # Drafts speed up one kind of reply, and say little about the next.
    if reply and len(reply.tokens) >= max(_FEWEST_TIMED_TOKENS, 10 * reply.accepted_tokens):
        depth = len(reply.prompt_tokens) + len(reply.tokens) // 2
        use = msgspec.structs.replace(use, tokens_per_s=reply.tokens_per_s, depth=depth)
    elif earlier and earlier.options == options:
        use = msgspec.structs.replace(use, tokens_per_s=earlier.tokens_per_s, depth=earlier.depth)
    with contextlib.suppress(HomespunError, OSError):  # a full disk must not fail a good reply
        registry.settings.put(settings.USES, runner.model.name, use)
