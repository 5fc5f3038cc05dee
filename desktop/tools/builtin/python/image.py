"""The interpreter: built as WebAssembly, then compiled for this processor, once for each version.

The installer carries the WebAssembly. Its machine code would take 4 MB more of the download.
"""

import contextlib
import hashlib
import importlib.metadata
import importlib.resources
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import platformdirs
from filelock import FileLock
from wasmtime import Engine, WasmtimeError
from wasmtime.component import Component

from backends.common.files import paths_in, replacing
from backends.protocol.failure import HomespunError
from backends.spawn import is_frozen

CARRIED = Path(__file__).with_name("python.wasm")  # only in the installed app
_GUEST = Path(__file__).with_name("guest")
_COMPONENTIZE = "import componentize_py; componentize_py.script()"
_OUTDATED_S = 30 * 86_400  # until then, another version of the app may still be in use


def build(target: Path) -> None:
    """componentize-py brings CPython, imports `guest/` in it, and snapshots its memory."""
    with tempfile.TemporaryDirectory(prefix="homespun-") as folder:
        guest = Path(folder, "guest")
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(_GUEST, guest, ignore=ignored)
        zones = importlib.resources.files("tzdata") / "zoneinfo"
        shutil.copytree(str(zones), guest / "zoneinfo", ignore=ignored)
        Path(folder, "site-packages").mkdir()  # or it would search ours
        arguments = ["-d", str(guest / "world.wit"), "componentize", "guest.main", "-p", folder]
        builder = subprocess.run(
            [sys.executable, "-P", "-c", _COMPONENTIZE, *arguments, "-o", target],
            env={**os.environ, "VIRTUAL_ENV": folder},
            capture_output=True,
        )
    if builder.returncode:
        said = builder.stderr.decode(errors="replace")
        message = f"The Python sandbox could not be built: {said.strip()[-1500:]}"
        raise HomespunError("bug", message, "Install Homespun again.")


def load(engine: Engine) -> tuple[Component, bool]:
    """Also says whether it had to be compiled, which takes some seconds."""
    kept = _folder() / f"{_version()}.cwasm"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(kept.with_name("lock")))
        # wasmtime refuses what another version, or another processor, has compiled.
        with contextlib.suppress(OSError, WasmtimeError):
            if sys.platform == "darwin":  # a signed app may not run a mapped, unsigned file
                return Component.deserialize(engine, kept.read_bytes()), False
            return Component.deserialize_file(engine, str(kept)), False
        wasm = CARRIED
        if not is_frozen():
            build(wasm := Path(stack.enter_context(tempfile.TemporaryDirectory()), CARRIED.name))
        component = Component.from_file(engine, wasm)
        with contextlib.suppress(OSError):  # on a full disk it still runs
            _keep(component, kept)
        return component, True


def _keep(component: Component, kept: Path) -> None:
    for old in paths_in(kept.parent, "*.cwasm"):
        if time.time() - old.stat().st_mtime > _OUTDATED_S:
            old.unlink()
    with replacing(kept, durable=True) as draft:
        draft.write_bytes(component.serialize())


def _folder() -> Path:
    if not is_frozen() and sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK):
        return Path(sys.prefix, "var/cache/homespun")  # it goes with the environment
    return platformdirs.user_cache_path("Homespun", appauthor=False) / "python"


def _version() -> str:
    if is_frozen():
        parts = [CARRIED.read_bytes()]
    else:
        parts = [file.read_bytes() for file in sorted(_GUEST.glob("*.*"))]
        parts += [importlib.metadata.version(n).encode() for n in ("componentize-py", "tzdata")]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]
