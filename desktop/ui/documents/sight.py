"""What to do when a picture is attached and the model cannot see."""

import contextlib
from functools import partial
from pathlib import Path

from backends.failure import HomespunError
from backends.messages import AttachmentPart
from desktop.documents.library import unseen
from desktop.host import LoadedModel
from desktop.models import catalogue
from desktop.models.model import Model, ModelChoice
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import Button

_STARTERS_THAT_SEE = ("qwen3.5-4b", "qwen3.5-2b")


def offer_a_model_that_sees(
    manager: ModelManager, part: AttachmentPart, loaded: LoadedModel
) -> None:
    text = unseen(part, loaded).failure.message

    def post(installed: Model | None) -> None:
        if manager.notices.cards.get("unseen") is not card:
            return
        if installed:
            label, choice = f"Use {catalogue.friendly_title(installed.name)}", installed.choice
        else:
            from backends import hardware

            entries = [*filter(None, map(catalogue.named, _STARTERS_THAT_SEE))]
            entry = next((e for e in entries if e.fits(hardware.memory().total)), entries[-1])
            label, choice = f"Get {entry.title}, {entry.gb:.1f} GB", ModelChoice(entry.name)
        use = Button(label, partial(manager.chat_with, choice), name="Use a model that sees")
        manager.notices.post("unseen", text, [use])

    manager.notices.post("unseen", text)
    card, models = manager.notices.cards["unseen"], manager.installed.models
    manager.worker.start(lambda *_: next(filter(_sees, models), None), post)


def _sees(model: Model) -> bool:
    from backends.metadata import read_facts
    from backends.projectors import sees

    with contextlib.suppress(HomespunError, OSError):
        return sees(Path(model.path), read_facts(Path(model.path)))
    return False
