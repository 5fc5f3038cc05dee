"""Runs one of our modules as a program of its own. Standard library only, for the launcher."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

HELPER_FLAG = "--helper"  # how an installed app, which has no `python -m`, is asked for one
PASSPHRASE, NEW_PASSPHRASE = "HOMESPUN_PASSPHRASE", "HOMESPUN_NEW_PASSPHRASE"
_ROOT = Path(__file__).resolve().parents[1]
_RUN_MODULE = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def is_frozen() -> bool:
    """Whether this is the installed app, as opposed to a source folder or a wheel."""
    return getattr(sys, "frozen", False)


def spawn(
    module: str,
    *arguments: str,
    environment: Mapping[str, str] | None = None,
    stderr: int = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    """A helper ends when its input closes."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    # numpy's own threads have no work in a helper, and spin on the engine's cores when they start.
    own = {"HF_HUB_OFFLINE": "1", "GGML_NO_BACKTRACE": "1", "OPENBLAS_NUM_THREADS": "1"}
    own |= {"TOKENIZERS_PARALLELISM": "false"}  # likewise
    own |= {PASSPHRASE: "", NEW_PASSPHRASE: ""}  # helpers parse strangers' files
    return subprocess.Popen(
        [*command_for(module), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        # Loaders and drivers search the current folder, and the person's may hold any download.
        cwd=_ROOT,
        env={**os.environ, **own, **(environment or {})},
        start_new_session=True,  # Ctrl-C in a terminal is for the app, which passes it on
        creationflags=flags,
    )


def command_for(module: str) -> list[str]:
    if not is_frozen():
        return [sys.executable, "-P", "-c", _RUN_MODULE, str(_ROOT), module]
    program = Path(sys.executable)
    # The window's program on Windows has no standard streams.
    return [str(program.with_stem("homespun")), HELPER_FLAG, module]
