"""Offers a model above the composer, while the chat needs one and none is on its way."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from desktop.chat.generation import GenerationController
from desktop.models import catalogue
from desktop.models.model import Model, ModelChoice
from desktop.ui.chat.page import ChatPage
from desktop.ui.flow import Flow
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.picker import ask_for_file
from desktop.ui.models.welcome import recommendation, trial_button
from desktop.ui.notices import NoticeCard, announce
from desktop.ui.widgets import Button, Frame, Label, clear, column, row


class ModelOffer(Frame):
    def __init__(
        self,
        manager: ModelManager,
        replies: GenerationController,
        chat: ChatPage,
        browse: Callable[[], object],
    ) -> None:
        self._content = column(spacing=4, margins=(0, 6, 0, 2))
        super().__init__("", self._content)
        self._manager, self._replies, self._chat, self._browse = manager, replies, chat, browse
        self._shown: object = None
        chat.notice_place.insertWidget(0, self)
        self.hide()
        for part in (manager.session, manager.machine, manager.installed, manager.notices):
            part.changed.connect(self.refresh)
        chat.refreshed.connect(self.refresh)

    def refresh(self) -> None:
        manager, session, machine = self._manager, self._manager.session, self._manager.machine
        is_missing = session.is_missing and not self._chat.is_binned
        is_stuck = not (session.busy or session.ready) and any(
            reply.chat_id == self._chat.chat_id for reply in self._replies.waiting
        )
        # A failure's card has its own buttons, and says why.
        if not (is_stuck or is_missing) or "model" in manager.notices.cards:
            self._shown = None
            self.hide()
            return
        here = manager.usable_models()[:1]
        wanted = session.choice, is_missing, here or (machine.recommended, machine.failure)
        if wanted == self._shown:  # or a button would be replaced between press and release
            return
        if self._shown is None:
            announce(self._chat, "This chat needs a model. One is offered above the composer.")
        self._shown = wanted
        clear(self._content)
        if is_missing and session.choice:
            self._offer_back(session.choice, here)
        else:
            self._offer_any(here)
        self.show()

    def _offer_back(self, missing: ModelChoice, here: list[Model]) -> None:
        manager, title = self._manager, catalogue.friendly_title(missing.text)
        actions = [Button("Choose another model", self._browse)]
        for model in here:
            use = partial(manager.chat_with, model.choice)
            actions.insert(0, Button(f"Use {catalogue.friendly_title(model.name)}", use))
        if manager.installed.can_download(missing):
            get = partial(manager.chat_with, missing)
            actions.insert(0, Button("Download it", get, "primary", name=f"Download {title}"))
        elif Path(missing.text).is_absolute():
            actions.insert(0, Button("Find its file…", partial(ask_for_file, self, manager)))
        text = f"This chat's model, {title}, is not on this computer."
        self._content.addWidget(NoticeCard(text, actions))

    def _offer_any(self, here: list[Model]) -> None:
        manager, session, machine = self._manager, self._manager.session, self._manager.machine
        links = [Button("More models…", self._browse, "quiet")]
        if choice := session.choice or next((model.choice for model in here), None):
            title = catalogue.friendly_title(choice.text)
            use = Button(
                "Use it", partial(manager.chat_with, choice), "primary", name=f"Use {title}"
            )
            about = column(
                Label("On this computer", "section"), Label(title, "heading", wraps=True), spacing=4
            )
            layout = row(about, use, spacing=12, margins=(18, 16, 18, 16))
            layout.setStretch(0, 1)
            self._content.addWidget(Frame("card", layout))
        else:
            self._content.addWidget(recommendation(manager))
            if machine.recommended != catalogue.entries()[0]:
                links.insert(0, trial_button(manager))
        self._content.addWidget(Frame("", Flow(*links)))
