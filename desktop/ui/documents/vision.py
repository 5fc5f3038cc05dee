"""What to do when a picture is attached and the model cannot see."""

import contextlib
from functools import partial
from pathlib import Path

from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.documents.library import unseen
from desktop.inference.chat_runner import ChatRunner
from desktop.models import catalogue
from desktop.models.model import Model, ModelChoice
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import Button

_STARTERS_THAT_SEE = ("qwen3.5-4b", "qwen3.5-2b")


def offer_a_vision_model(manager: ModelManager, part: AttachmentPart, runner: ChatRunner) -> None:
    text = unseen(part, runner).failure.message

    def post(installed: Model | None) -> None:
        if manager.notices.cards.get("unseen") is not card:
            return
        if installed:
            label, choice = f"Use {catalogue.friendly_title(installed.name)}", installed.choice
        else:
            from backends.hardware import system

            entries = [*filter(None, map(catalogue.named, _STARTERS_THAT_SEE))]
            entry = next((e for e in entries if e.fits(system.memory().total)), entries[-1])
            label, choice = f"Get {entry.title}, {entry.gb:.1f} GB", ModelChoice(entry.name)
        use = Button(label, partial(manager.chat_with, choice), name="Use a model that sees")
        manager.notices.post("unseen", text, [use])

    manager.notices.post("unseen", text)
    card, models = manager.notices.cards["unseen"], manager.installed.models
    manager.worker.start(lambda *_: next(filter(_supports_vision, models), None), post)


def _supports_vision(model: Model) -> bool:
    from backends.formats.metadata import read_config
    from backends.formats.projectors import supports_vision

    with contextlib.suppress(HomespunError, OSError):
        return supports_vision(Path(model.path), read_config(Path(model.path)), model.projector)
    return False
