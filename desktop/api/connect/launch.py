"""Runs an agent in this terminal, with a recipe. None of its own files is written."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from backends.protocol.failure import HomespunError
from backends.spawn import NEW_PASSPHRASE, PASSPHRASE, is_frozen
from desktop.api.connect import shells
from desktop.api.connect.recipe import ClientApp, Endpoint

_USUAL_FOLDERS = ("~/.local/bin", "~/.claude/local", "~/.opencode/bin")  # of their own installers
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def launch_line(app: ClientApp, model: str) -> str:
    """For a terminal, which may not have the command on its PATH, nor this app's home."""
    own = Path(sys.executable).with_name("homespun.exe" if sys.platform == "win32" else "homespun")
    if not (is_frozen() or own.exists()):
        program = [sys.executable, "-P", "-m", "desktop"]
    elif (found := shutil.which("homespun")) and own.samefile(found):
        program = ["homespun"]
    else:
        program = [str(own)]
    home = {name: value for name, value in os.environ.items() if name == "HOMESPUN_HOME"}
    command = [*program, "connect", app.name, "--launch", "--model", model]
    return shells.script(shells.native(), home, command)


def find_program(app: ClientApp) -> str:
    name = app.recipe(Endpoint("", "", "", 0)).command[0]
    folders = [*os.get_exec_path(), *map(os.path.expanduser, _USUAL_FOLDERS)]
    # By its whole path, or Windows would first try the project's folder, which may be a stranger's.
    endings = (".exe", ".cmd") if sys.platform == "win32" else ("",)
    for folder in filter(os.path.isabs, folders):
        for ending in endings:
            if found := shutil.which(str(Path(folder, name + ending))):
                return found
    message = f"{app.title} is not installed: `{name}` is not on the PATH."
    raise HomespunError("not_found", message, f"`npm install -g {app.package}` installs it.")


def run_agent(app: ClientApp, endpoint: Endpoint, arguments: Sequence[str]) -> int:
    """Returns its exit status. Call it on the main thread."""
    recipe, program = app.recipe(endpoint), find_program(app)
    command = [program, *recipe.command[1:]]
    environment = _inherited(endpoint.address) | dict(recipe.environment)
    agent: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _: object) -> None:
        agent.send_signal(number) if agent else sys.exit(128 + number)

    with contextlib.ExitStack() as stack:
        if recipe.launch_file:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="homespun-"))
            (path := Path(folder, "config.yaml")).write_text(recipe.launch_file, encoding="utf-8")
            command.append(str(path))
        command += arguments
        # Ctrl-C reaches the agent too, and there it means only "stop this reply".
        handlers = dict.fromkeys(_ENDINGS, pass_on) | {signal.SIGINT: lambda *_: None}
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        line = batch_line(command) if program.endswith(".cmd") else command
        try:
            agent = subprocess.Popen(line, env=environment)
        except OSError as error:
            message = f"{program} could not be started: {error.strerror}."
            raise HomespunError("access", message, f"Install {app.title} again.") from None
        status = agent.wait()
    return status if status >= 0 else 128 - status


def _inherited(address: str) -> dict[str, str]:
    """A model chooses the agent's commands, so it is not given the history's passphrase."""
    kept = {k: v for k, v in os.environ.items() if k not in (PASSPHRASE, NEW_PASSPHRASE)}
    direct = kept.get("no_proxy") or kept.get("NO_PROXY")
    if direct != "*":  # or the prompts would go to a proxy
        direct = ",".join(filter(None, [direct, urlsplit(address).hostname]))
    names = ("NO_PROXY",) if sys.platform == "win32" else ("NO_PROXY", "no_proxy")
    return kept | dict.fromkeys(names, direct or "")


def batch_line(command: Sequence[str]) -> str:
    """npm's programs on Windows are batch files, whose arguments cmd.exe reads as commands."""
    if any(re.search(r"[%\r\n]", word) for word in command):
        message = "Windows cannot pass a % or a line break to a program that npm installed."
        raise HomespunError("usage", message, "Type it in the agent itself.")
    doubled = (re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') for word in command)
    return " ".join(f'"{word}"' for word in doubled)
