"""Turns what goes wrong with a model into cards, each with the button that mends it."""

from collections.abc import Callable
from functools import partial

import msgspec

from backends.events import Notice
from backends.failure import Failure
from desktop.models.model import ModelChoice
from desktop.ui.models.picker import fill_template_menu
from desktop.ui.models.session import ModelSession
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button, MenuButton


def report_model_problems(
    session: ModelSession, notices: Notices, browse: Callable[[], None]
) -> None:
    def show_failure(failure: Failure, choice: ModelChoice) -> None:
        retry = Button("Try again", partial(session.select, choice))
        notices.post("model", failure, [retry, Button("Choose another model", browse)])

    def retry_gpu() -> None:
        session.reload(msgspec.structs.replace(session.options, device="auto"))

    def show_notice(notice: Notice) -> None:
        actions: list[Button] = []
        if notice.topic == "gpu_failed":
            actions = [Button("Retry the GPU", retry_gpu)]
        elif notice.topic == "template":
            actions = [MenuButton("Choose a template", partial(fill_template_menu, session))]
        notices.post(f"model {notice.topic}", notice.text, actions)

    def clear_old() -> None:
        notices.withdraw(*(topic for topic in list(notices.cards) if topic.startswith("model")))

    def ask_for_model() -> None:
        if "model" not in notices.cards:  # else that card already asks, and says why
            browse()

    session.needs_choice.connect(ask_for_model)
    session.failed.connect(show_failure)
    session.noticed.connect(show_notice)
    session.preparing.connect(clear_old)
