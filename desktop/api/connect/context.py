"""Whether a model can be given the context that an agent needs."""

from pathlib import Path

from backends.common.units import tokens_text
from backends.formats.metadata import read_config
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
    wanted = LoadOptions(context=context).over(options)
    if account.plan(config, model.engine, wanted, cancel).fit == "fits":
        return ""
    return "That does not fit in the free memory: close other programs, or choose a smaller model."
