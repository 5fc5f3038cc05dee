"""A message box that needs no Qt, for when Qt is what failed."""

import contextlib
import ctypes
import html
import subprocess
import sys
import textwrap

_TITLE = "Homespun could not start"
_ERROR_ICON = 0x10
_APPLE_SCRIPT = "on run argv\ndisplay alert (item 1 of argv) message (item 2 of argv)\nend run"


def show(text: str) -> None:
    if sys.platform == "win32":
        ctypes.windll.user32.MessageBoxW(None, text, _TITLE, _ERROR_ICON)
        return
    for command in _commands(text):
        with contextlib.suppress(OSError):
            # Closing a box can give a status too, but only a box that failed says anything.
            shown = subprocess.run(command, capture_output=True)
            if not (shown.returncode and shown.stderr):
                return


def _commands(text: str) -> list[list[str]]:
    if sys.platform == "darwin":
        return [["/usr/bin/osascript", "-e", _APPLE_SCRIPT, _TITLE, text]]
    return [
        ["zenity", "--error", "--no-markup", f"--title={_TITLE}", f"--text={text}"],
        ["kdialog", "--title", _TITLE, "--error", f"<p>{html.escape(text)}</p>"],
        ["xmessage", "-center", "-title", _TITLE, textwrap.fill(text, 80)],
        ["notify-send", "--urgency=critical", "--", _TITLE, html.escape(text, quote=False)],
    ]
