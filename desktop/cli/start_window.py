"""Opens the window, or says why it cannot."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Iterator

from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.protocol.options import LoadOptions
from backends.spawn import is_frozen
from desktop import __version__
from desktop.common import edition, log
from desktop.models.model import ModelChoice

_logger = logging.getLogger(__name__)
_USE_THE_TERMINAL = "Run it on a desktop, or chat in this terminal with `homespun run MODEL`."
_LIBRARIES = (
    "On Debian and Ubuntu, `sudo apt-get install libegl1 libgl1 libxkbcommon-x11-0 libxcb-cursor0` "
    "adds the usual ones. `homespun run MODEL` works without the window."
)


def start_window(choice: ModelChoice | None, options: LoadOptions) -> int:
    require_display()
    gc.disable()  # start-up makes no garbage, and looking for it takes a tenth of the time
    _logger.info(f"Homespun {__version__} ({edition.current().name}) is starting.")
    log.watch_for_crashes()
    try:
        with qt_libraries():
            from desktop.ui.application import open_window
            from desktop.ui.single_instance import Launch

        return open_window(Launch(choice, options), give_up)
    except Exception as error:
        _explain(failure_from(error))
        raise


def require_display() -> None:
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform not in ("darwin", "win32") and not any(map(os.environ.get, displays)):
        raise HomespunError("unsupported", "There is no display for the window.", _USE_THE_TERMINAL)


@contextlib.contextmanager
def qt_libraries() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        remedy = (
            "Install Homespun again; your chats and models are kept."
            if is_frozen()
            else "`python3 launch.py` in Homespun's folder installs what it needs."
        )
        raise HomespunError(
            "unsupported",
            f"The window cannot open, because a library is missing ({error}).",
            f"{remedy} {_LIBRARIES}" if sys.platform == "linux" else remedy,
        ) from error


def give_up(qt_warnings: list[str]) -> None:
    """Qt cannot reach the display. It would abort, with advice to reinstall."""
    reason = qt_warnings[0].partition("\n")[0].strip(" .")
    message = f"The window has no display ({reason})."
    failure = Failure("unsupported", message, _USE_THE_TERMINAL, "\n".join(qt_warnings))
    print(f"Error: {failure}", file=sys.stderr, flush=True)
    _explain(failure, qt_works=False)
    os._exit(1)


def _explain(failure: Failure, qt_works: bool = True) -> None:
    """After a double-click there is no terminal to read the error in."""
    _logger.info(f"Could not start. {failure.message}")
    log.failure(failure)
    if sys.stderr.isatty() or os.environ.get("QT_QPA_PLATFORM") == "offscreen":
        return
    application = sys.modules.get("desktop.ui.application")
    if qt_works and application and application.QApplication.instance():
        application.show_failed_start(failure)
    elif is_frozen():
        from desktop.diagnostics import alert

        alert.show(f"{failure} The log is in {log.folder()}.")
