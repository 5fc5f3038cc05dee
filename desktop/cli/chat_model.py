"""Which model a command uses: the one that is named, or else the chat's or the project's own."""

import re

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.cli.output import Reporter
from desktop.models.model import Model, ModelChoice
from desktop.models.reference import parse_local, tidied
from desktop.models.registry import ModelRegistry
from desktop.models.repository import NotHere
from desktop.models.resolve import find_installed, resolve

OWN = "-"  # in place of MODEL
_LIKE_A_PATH = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]|file://|.*\.gguf$")


def is_prompt(argument: str, registry: ModelRegistry) -> bool:
    """Whether an argument that stands alone is several words, which name no model."""
    text = tidied(argument)
    if len(text.split()) < 2 or _LIKE_A_PATH.match(text):
        return False
    return not (parse_local(text) or find_installed(text, registry))


def fetched(choice: ModelChoice, registry: ModelRegistry) -> Model:
    with Reporter() as reporter:
        return resolve(choice, registry, reporter, CancelToken())


def remembered(choice: ModelChoice, owner: str, registry: ModelRegistry) -> Model:
    """Nobody has just asked for it, so it is never downloaded."""
    try:
        with Reporter() as reporter:
            return resolve(choice, registry, reporter, CancelToken(), offline=True)
    except NotHere:
        remedy = f"`homespun pull {choice.text}` gets it again. Or name another MODEL."
    except HomespunError as error:
        if error.failure.kind not in ("not_found", "usage"):
            raise
        remedy = "Put it back, or name another MODEL from `homespun models`."
    message = f"The model of {owner}, {choice.text}, is not on this computer."
    raise HomespunError("not_found", message, remedy)
