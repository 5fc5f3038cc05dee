"""The speech model, language, microphone and voice."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMenu, QWidget

from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from desktop.models.model import ModelChoice, Starter
from desktop.speech import languages, models
from desktop.speech.settings import LANGUAGE, MICROPHONE, READS_REPLIES, SPEECH_MODEL, VOICE, Voice
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.models.actions import AuxiliaryModelButton
from desktop.ui.models.manager import ModelManager
from desktop.ui.speech.actions import no_sound, recommended
from desktop.ui.widgets import Label, add_action, column

_USUAL = "The system's"
_RATES = {-0.4: "Slower", -0.2: "Slow", 0.0: "Usual", 0.2: "Fast", 0.4: "Faster", 0.7: "Fastest"}


class SpeechOptions(QWidget):
    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager, self._stored = manager, manager.registry.settings
        stored, spoken = self._stored, {"": "Detect it", **languages.NAMES}
        self._best: Starter | None = None
        usual = {"": _USUAL}
        self._model = AuxiliaryModelButton("Speech model", manager, self._choose_model)
        self._language = ChoiceButton("Spoken language", spoken, partial(stored.set, LANGUAGE))
        self._microphone = ChoiceButton(
            "Microphone", usual, str, partial(self._fill, self._list_microphones)
        )
        self._voice = ChoiceButton("Voice", usual, str, partial(self._fill, self._list_voices))
        self._rate = ChoiceButton("Speed of the voice", _RATES, partial(self._change_voice, "rate"))
        self._reads = ChoiceButton(
            "Read every reply aloud", {True: "On", False: "Off"}, partial(stored.set, READS_REPLIES)
        )
        rows = (
            (self._model, "Writes down dictation and recordings, on this computer."),
            (self._language, "Choose one if short phrases are taken for another language."),
            (self._microphone, "It is open only while the composer shows its level."),
            (self._voice, "One of the voices that this computer has."),
            (self._rate, "For reading aloud and for conversations."),
            (self._reads, "Sentence by sentence, while it is written."),
        )
        lines = (setting_row(each.accessibleName(), meaning, each) for each, meaning in rows)
        self.setLayout(column(Label("Speech", "heading"), *lines, spacing=16))
        manager.downloads.finished.connect(lambda *_: self._show_models())
        manager.installed.changed.connect(self._show_models)

    def showEvent(self, event: QShowEvent) -> None:
        self._show()
        manager = self._manager
        manager.worker.start(lambda _, cancel: recommended(manager, cancel), self._recommend)

    def _show(self) -> None:
        stored = self._stored
        self._language.show_value(stored.get(LANGUAGE))
        self._microphone.show_value(stored.get(MICROPHONE)[:40])
        self._voice.show_value(stored.get(VOICE).name[:40])
        self._rate.show_value(stored.get(VOICE).rate)
        self._reads.show_value(stored.get(READS_REPLIES))
        self._show_models()

    def _recommend(self, best: Starter) -> None:
        self._best = best
        self._show_models()

    def _show_models(self) -> None:
        offers = {
            each.name: f"Get {each.title} ({size_text(each.size)})"
            + ", recommended" * (each == self._best)
            for each in models.STARTERS
        }
        self._model.show_models(models.installed(self._manager.registry), offers)

    def _choose_model(self, name: str) -> None:
        self._stored.set(SPEECH_MODEL, name)
        if name and not self._model.has(name):
            self._manager.downloads.add(ModelChoice(name, "llama.cpp"))

    def _change_voice(self, field: str, value: object) -> None:
        self._stored.update(VOICE, lambda voice: replace(voice, **{field: value}))

    def _fill(self, fill: Callable[[QMenu], None], menu: QMenu) -> None:
        """Devices and voices are asked for only now, since that wakes the system's sound."""
        try:
            fill(menu)
        except (HomespunError, ImportError) as error:
            failure = no_sound(error) if isinstance(error, ImportError) else error.failure
            self._manager.notices.post("speech", failure)

    def _list_microphones(self, menu: QMenu) -> None:
        from desktop.ui.speech.microphone import names

        def choose(name: str) -> None:
            self._stored.set(MICROPHONE, name)
            self._show()

        for name in ("", *names()):
            add_action(
                menu, name or _USUAL, partial(choose, name), name == self._stored.get(MICROPHONE)
            )

    def _list_voices(self, menu: QMenu) -> None:
        from desktop.ui.speech.voice_menu import fill_with_voices

        def choose(name: str, locale: str) -> None:
            self._stored.update(VOICE, lambda voice: Voice(name, locale, voice.rate))
            self._show()

        add_action(menu, _USUAL, partial(choose, "", ""), not self._stored.get(VOICE).name)
        fill_with_voices(menu, self._stored, choose)
