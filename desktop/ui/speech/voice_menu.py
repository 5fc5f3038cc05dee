"""The system's voices, by language."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QLocale
from PySide6.QtWidgets import QMenu

from desktop.speech.settings import VOICE
from desktop.store.settings import Settings
from desktop.ui.speech.speaker import open_engine, voices_for
from desktop.ui.widgets import add_action


def fill_with_voices(menu: QMenu, stored: Settings, choose: Callable[[str, str], None]) -> None:
    """A language's voices are listed when it is opened, since eSpeak has thousands."""
    engine, chosen = open_engine(menu), stored.get(VOICE)
    menu.aboutToHide.connect(engine.deleteLater)

    def fill(submenu: QMenu, locale: QLocale) -> None:
        for voice in voices_for(engine, locale) if submenu.isEmpty() else ():
            name, code = voice.name(), locale.name()
            is_chosen = (name, code) == (chosen.name, chosen.locale)
            add_action(submenu, name, partial(choose, name, code), is_chosen)

    own, titled = engine.locale().language(), {_title(e): e for e in engine.availableLocales()}
    for title in sorted(titled, key=lambda each: (titled[each].language() != own, each)):
        submenu = menu.addMenu(title.replace("&", "&&"))
        submenu.aboutToShow.connect(partial(fill, submenu, titled[title]))


def _title(locale: QLocale) -> str:
    language = QLocale.languageToString(locale.language())
    return f"{language} ({QLocale.territoryToString(locale.territory())})"
