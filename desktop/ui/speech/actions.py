"""The window's way into speech. Qt's sound libraries are loaded only when it is first used."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.models.model import Model, ModelChoice
from desktop.speech.settings import READS_REPLIES
from desktop.store.records import SavedMessage
from desktop.ui.chat.page import ChatPage
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import Button

if TYPE_CHECKING:
    from desktop.models.model import Starter
    from desktop.ui.speech.controller import SpeechController

_OFFER = "speech model"


def recommended(manager: ModelManager, cancel: CancelToken) -> "Starter":
    from desktop.speech import models

    gpus = manager.pool.account.gpus("llama.cpp", cancel)
    return models.recommended(any(gpu.kind == "metal" or not gpu.shared for gpu in gpus))


def no_sound(error: ImportError) -> Failure:
    remedy = "Install that library, or Homespun again."
    return Failure("engine", f"Sound does not work on this computer: {error}.", remedy)


class SpeechActions:
    def __init__(
        self, page: ChatPage, replies: GenerationController, manager: ModelManager
    ) -> None:
        self._page, self._replies, self._manager = page, replies, manager
        self.controller: SpeechController | None = None
        self._latest = ""  # reply
        self._waiting: list[Callable[[], None]] = []  # for a speech model
        page.composer.dictate.clicked.connect(lambda: self.dictate())
        page.composer.converse.clicked.connect(lambda: self.converse())
        page.read_requested.connect(self._read)
        page.tray.needs_speech_model.connect(self._offer_model)
        replies.changed.connect(self._follow)
        replies.ended.connect(partial(self._follow, has_ended=True))
        manager.downloads.finished.connect(lambda _, model: self._downloaded(model))

    def dictate(self) -> None:
        self._with_controller(lambda controller: controller.dictate())

    def converse(self) -> None:
        self._with_controller(lambda controller: controller.converse())

    def read_last(self) -> None:
        last = self._page.chats.messages(self._page.transcript.branch[-2:])
        for saved in [each for each in last if each.message.role == "assistant"][-1:]:
            self._read(saved)

    def _read(self, saved: SavedMessage) -> None:
        self._with_controller(lambda controller: controller.read(saved.id, saved.message.text))

    def _follow(self, reply: LiveReply, has_ended: bool = False) -> None:
        is_new, self._latest = reply.id != self._latest, reply.id
        if self.controller or (is_new and self._manager.registry.settings.get(READS_REPLIES)):
            self._with_controller(lambda controller: controller.follow(reply, has_ended))

    def _with_controller(self, act: Callable[["SpeechController"], None]) -> None:
        if not self.controller:
            try:
                from desktop.ui.speech.controller import SpeechController
            except ImportError as error:
                self._page.composer.dictate.setChecked(False)
                self._page.composer.converse.setChecked(False)
                self._page.notices.post("speech", no_sound(error))
                return
            self.controller = SpeechController(
                self._page, self._replies, self._manager, self._offer_model
            )
        act(self.controller)

    def _offer_model(self, then: Callable[[], None] | None = None) -> None:
        manager = self._manager
        self._waiting += [then] if then else []

        def show(starter: "Starter") -> None:
            fetch = partial(manager.downloads.add, ModelChoice(starter.name, "llama.cpp"))
            get = Button(f"Get it, {size_text(starter.size)}", fetch, name="Get the speech model")
            name = starter.title.partition(",")[0]
            text = f"Speech needs a model of its own, which runs on this computer. {name} suits it."
            manager.notices.post(_OFFER, text, [get])

        manager.worker.start(lambda _, cancel: recommended(manager, cancel), show)

    def _downloaded(self, model: Model) -> None:
        if model.kind == "speech":
            waiting, self._waiting = self._waiting, []
            self._manager.notices.withdraw(_OFFER)
            for each in waiting:
                each()
