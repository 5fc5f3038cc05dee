"""Whether a model can be given the context that an agent needs."""

from pathlib import Path

from backends.common.units import tokens_text
from backends.formats.metadata import read_config
from backends.planning.memory_plan import choose_gpus
from backends.planning.planner import best_plan
from backends.protocol.cancel import CancelToken
from backends.protocol.options import LoadOptions
from desktop.inference.account import MemoryAccount
from desktop.models.model import Model


def obstacle(
    model: Model, options: LoadOptions, context: int, account: MemoryAccount, cancel: CancelToken
) -> str:
    """Why it cannot, with a remedy. Empty if it can. It may block."""
    config = read_config(Path(model.path), model.projector)
    if config.trained_context < context:
        trained = tokens_text(config.trained_context)
        return f"This model was trained on {trained}, so choose one with a longer context."
    found = [] if options.device == "cpu" else account.gpus(model.engine, cancel)
    wanted = LoadOptions(context=context).over(options)
    plan = best_plan(config, account.memory(), choose_gpus(found, options.device), wanted)
    if plan.fit == "fits":
        return ""
    return "That does not fit in the free memory: close other programs, or choose a smaller model."
