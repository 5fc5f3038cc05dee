"""Which loaded models stay when another one is to load."""

from collections.abc import Sequence
from typing import NamedTuple

from backends.protocol.requests import Priority
from desktop.inference.room import Room, RoomTest
from desktop.inference.runner import ModelRunner

MOST_CHAT_MODELS = 3  # that stay loaded unused; other programs want memory too


class Resident(NamedTuple):
    runner: ModelRunner
    priority: Priority  # of its most urgent lease; IDLE if it has none
    last_used: float


def choose_staying(
    new: ModelRunner, room: RoomTest, residents: Sequence[Resident]
) -> list[ModelRunner]:
    """A busy model stays if the new one can run beside it, an idle one if that costs nothing."""
    staying: list[ModelRunner] = []
    for runner, priority, _ in sorted(residents, key=lambda each: (each.priority, -each.last_used)):
        chat_models = sum(not each.is_auxiliary for each in (new, runner, *staying))
        if priority < Priority.IDLE:
            stays = new.is_auxiliary or runner.is_auxiliary or room([*staying, runner]) > Room.NONE
        elif runner.model.path == new.model.path:  # with settings that are no longer wanted
            stays = False
        elif new.is_auxiliary and not runner.is_auxiliary and chat_models == 1:
            stays = True  # the chat model that it serves
        else:
            stays = chat_models <= MOST_CHAT_MODELS and room([*staying, runner]) is Room.FULL
        if stays:
            staying.append(runner)
    return staying
