"""Models loaded through a pool, for tests that need no lease."""

from backends.protocol.cancel import CancelToken
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from desktop.inference.chat_runner import ChatRunner
from desktop.models.model import Model


def model_at(path, **details):
    return Model(
        path.stem, str(path), "dummy" if path.suffix == ".dummy" else "llama.cpp", **details
    )


def lease(pool, model, options=None, priority=Priority.WINDOW):
    return pool.request(ChatRunner, model, options or LoadOptions(), priority)


def load(pool, model, options=None, listener=lambda _: None, cancel=None):
    with lease(pool, model, options) as held:
        return held.wait(listener, cancel or CancelToken())
