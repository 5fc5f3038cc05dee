"""Which loaded models stay when another one is to load."""

import math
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
    new: ModelRunner,
    room: RoomTest,
    residents: Sequence[Resident],
    recent_since: float = math.inf,
    has_returned: bool = False,
) -> list[ModelRunner]:
    """A busy model stays if the new one can run beside it, an idle one if that costs nothing.

    Programs alternate between models, which would evict each other at every request. So one that
    was used recently stays at the cost of some context, if the new one is far smaller than it or
    has just been evicted itself.
    """
    staying: list[ModelRunner] = []
    in_order = sorted(residents, key=lambda each: (each.priority, -each.last_used))
    for runner, priority, last_used in in_order:
        chat_models = sum(not each.is_auxiliary for each in (new, runner, *staying))
        if priority < Priority.IDLE:
            stays = new.is_auxiliary or runner.is_auxiliary or room([*staying, runner]) > Room.NONE
        elif runner.model.path == new.model.path:  # with settings that are no longer wanted
            stays = False
        elif new.is_auxiliary and not runner.is_auxiliary and chat_models == 1:
            stays = True  # the chat model that it serves
        else:
            gives_way = has_returned or 2 * new.model.size < runner.model.size
            least = Room.REDUCED if gives_way and last_used > recent_since else Room.FULL
            stays = chat_models <= MOST_CHAT_MODELS and room([*staying, runner]) >= least
        if stays:
            staying.append(runner)
    return staying
