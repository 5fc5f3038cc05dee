"""Turns what goes wrong with the chat's model into cards, each with the button that mends it."""

from collections.abc import Callable
from functools import partial

import msgspec

from backends.common.units import size_text
from backends.protocol.events import Notice
from backends.protocol.failure import Failure
from backends.protocol.options import LoadOptions
from desktop.models import catalogue
from desktop.models.model import ModelChoice
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.picker import fill_template_menu
from desktop.ui.widgets import Button, MenuButton

_NEXT_CHOICES = 2


def report_model_problems(
    manager: ModelManager, browse: Callable[[], None], show_settings: Callable[[ModelChoice], None]
) -> None:
    session, notices = manager.session, manager.notices

    def instead(entry: catalogue.CatalogueEntry) -> Button:
        text = f"Get {entry.title} ({size_text(entry.gb * 1e9)})"
        return Button(
            text, partial(session.select, ModelChoice(entry.name)), name=f"Get {entry.title}"
        )

    def show_failure(failure: Failure, choice: ModelChoice) -> None:
        starter = catalogue.named(choice.text)
        is_offline = failure.kind == "network"  # so no other would download either
        others = manager.machine.next_choices(starter) if starter and not is_offline else []
        retry = Button("Try again", partial(session.select, choice))
        actions = [*map(instead, others[:_NEXT_CHOICES]), retry]
        if manager.registry.settings_for(choice.text).load != LoadOptions():
            actions.append(Button("Change its load settings", partial(show_settings, choice)))
        if is_offline and (here := manager.usable_models()):
            title = catalogue.friendly_title(here[0].name)
            actions.append(Button(f"Use {title}", partial(manager.chat_with, here[0].choice)))
        actions.append(Button("Choose another model", browse))
        if failure.kind == "peer":
            actions = [retry, Button("Run on this computer", partial(session.run_here, choice))]
        notices.post("model", failure, actions)

    def retry_gpu() -> None:
        session.reload(msgspec.structs.replace(session.flags, device="auto"))

    def show_notice(notice: Notice) -> None:
        actions: list[Button] = []
        if notice.topic == "split":
            return  # the header says so
        if notice.topic == "gpu_failed":
            actions = [Button("Retry the GPU", retry_gpu)]
        elif notice.topic == "template":
            if session.choice and manager.registry.settings_for(session.choice.text).template:
                return  # the person has chosen one
            actions = [MenuButton("Choose a template", partial(fill_template_menu, session))]
        notices.post(f"model {notice.topic}", notice.text, actions)

    def clear_old() -> None:
        notices.withdraw(*(topic for topic in list(notices.cards) if topic.startswith("model")))

    session.failed.connect(show_failure)
    session.noticed.connect(show_notice)
    session.preparing.connect(clear_old)
