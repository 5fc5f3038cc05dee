"""Opens the window, or says why it cannot."""

import gc
import os
import sys

from backends.failure import HomespunError
from backends.requests import LoadOptions
from desktop.models.model import ModelChoice

USE_THE_TERMINAL = "Run it on a desktop, or chat in this terminal with `homespun run MODEL`."


def start_window(choice: ModelChoice | None, options: LoadOptions) -> int:
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform not in ("darwin", "win32") and not any(map(os.environ.get, displays)):
        raise HomespunError("unsupported", "There is no display for the window.", USE_THE_TERMINAL)
    gc.disable()  # start-up makes no garbage, and looking for it takes a tenth of the time
    try:
        from desktop.ui.application import open_window
        from desktop.ui.single_instance import Launch
    except ImportError as error:
        raise HomespunError(
            "unsupported",
            f"The window cannot open, because a system library is missing ({error}).",
            "`python3 launch.py` in Homespun's folder installs what it needs. On Debian and "
            "Ubuntu: `sudo apt-get install libegl1 libgl1 libxkbcommon-x11-0 libxcb-cursor0`. "
            "`homespun run MODEL` works without it.",
        ) from error

    return open_window(Launch(choice, options), USE_THE_TERMINAL)
