"""The launcher's two jobs: run the app, or run the checks."""

import os
import shutil
import subprocess
import sys

from bootstrap import assets, environment, system
from bootstrap.environment import PYTHON
from bootstrap.shell import ROOT, SetupError, say

_IN_PARALLEL = ["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
_LARGE_TESTS = "tests/large"
_LINTERS = (
    ["-m", "ruff", "check"],
    ["-m", "ruff", "format", "--check"],
    *(
        ["-m", "mypy", f"--platform={name}", f"--cache-dir=.mypy_cache/{name}"]
        for name in ("linux", "win32", "darwin")
    ),
    ["-c", "from importlinter.cli import lint_imports_command; lint_imports_command()"],
)


def main(arguments: list[str]) -> int:
    try:
        return _test(arguments[1:]) if arguments[:1] == ["--test"] else _launch(arguments)
    except SetupError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


def _launch(arguments: list[str]) -> int:
    if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        try:
            system.require(system.WINDOW + system.SOUND)
        except SetupError as error:  # the terminal commands work without them
            say(str(error))
    environment.prepare(with_tests=False)
    command = [str(PYTHON), "-P", "-m", "desktop", *arguments]
    if sys.platform != "win32":
        os.execv(PYTHON, command)
    with subprocess.Popen(command) as app:
        while True:
            try:
                return app.wait()
            except KeyboardInterrupt:  # the app gets Ctrl-C too, and decides what it means
                continue


def _test(pytest_arguments: list[str]) -> int:
    checks = system.INSTALLER_CHECKS + system.NETWORK_CHECKS + system.SPEECH_CHECKS
    system.require(system.WINDOW + system.SOUND + (checks if shutil.which("dpkg") else []))
    environment.prepare(with_tests=True)
    if "--large" in pytest_arguments:
        assets.fetch_large(PYTHON)
        pytest_arguments = [_LARGE_TESTS, *(each for each in pytest_arguments if each != "--large")]
    else:
        assets.fetch(PYTHON)
    steps = [
        *(() if pytest_arguments else _LINTERS),
        ["-m", "pytest", *(pytest_arguments or _IN_PARALLEL)],
    ]
    statuses = [subprocess.run([PYTHON, *step], cwd=ROOT).returncode for step in steps]
    return 1 if any(statuses) else 0
