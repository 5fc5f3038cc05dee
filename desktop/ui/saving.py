"""Saves a result where the person chooses."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from backends.common.files import replacing
from backends.protocol.failure import failure_from
from desktop.ui.dialogs import ask_where_to_save, documents_folder, file_name_for
from desktop.ui.notices import Notices
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import Button


def ask_to_save(
    owner: QWidget, name: str, suffix: str, contents: Callable[[], bytes], detail: str = ""
) -> None:
    # A reply goes on behind the dialog, and may scroll `owner` out of existence.
    window = owner.window()
    notices = window.findChild(Notices)
    assert notices is not None

    def write(path: Path) -> None:
        try:
            with replacing(path) as draft:
                draft.write_bytes(contents())
        except OSError as error:
            error.filename = path  # and not its draft
            notices.tell("result", failure_from(error))
        else:
            show = Button("Show", partial(show_in_folder, path))
            notices.tell("result", f"Saved {path.name}. {detail}".strip(), [show])

    ask_where_to_save(window, "Save", documents_folder() / f"{file_name_for(name)}{suffix}", write)
