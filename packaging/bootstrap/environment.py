"""Makes .venv, and brings it up to date when the pins or the hardware change."""

import hashlib
import subprocess
import sys
from pathlib import Path

from backends.hardware.gpus import find_gpus
from bootstrap import llama_build, system
from bootstrap.shell import ROOT, run_step, say

VENV = ROOT / ".venv"
PYTHON_IN_VENV = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
PYTHON = VENV / PYTHON_IN_VENV
NO_PACKAGES = "Could not install the Python packages. Check your connection, then try again."


def prepare(with_tests: bool) -> None:
    backends = llama_build.candidates(find_gpus())
    packages = hashlib.sha256(pins()).hexdigest()
    engine_ready = _is_stamped("engine", _engine_stamp(backends))
    packages_ready = _is_stamped("tests" if with_tests else "packages", packages)
    if engine_ready and packages_ready and PYTHON.exists():
        return

    if not _works():
        system.require(system.VENV)
        say("Making .venv...")
        remedy = f"Could not make {VENV}. Check that you may write there."
        run_step([sys.executable, "-m", "venv", "--clear", VENV], remedy)
        engine_ready = packages_ready = False
    install: list[str | Path] = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check"]
    if not engine_ready:
        wheel = llama_build.wheel_for(backends, PYTHON)
        run_step([*install, "--force-reinstall", "--no-deps", wheel], NO_PACKAGES)
        _stamp("engine", _engine_stamp(backends))
    if not packages_ready:
        say("Installing Python packages...")
        project = f"{ROOT}[test]" if with_tests else ROOT
        command = [*install, "-c", ROOT / "constraints.txt", "-e", project]
        run_step(command, NO_PACKAGES, on_line=_show_download)
        escape_source_paths(VENV)
        for name in ("packages", "tests") if with_tests else ("packages",):
            _stamp(name, packages)


def escape_source_paths(venv: Path) -> None:
    """An editable install writes its folder in UTF-8, which Python 3.11 reads as the code page."""
    for file in venv.glob("Lib/site-packages/*homespun.pth"):  # the layout on Windows
        if not (text := file.read_text("utf-8")).isascii():
            folders = list(dict.fromkeys(text.splitlines()))
            file.write_text(f"import sys; sys.path += {folders!a}\n", "ascii")


def pins() -> bytes:
    """What decides an environment's packages."""
    files = (ROOT / name for name in ("pyproject.toml", "constraints.txt"))
    return b"".join(file.read_bytes() for file in files) + bytes(ROOT)


def _engine_stamp(backends: list[str]) -> str:
    return " ".join(map(llama_build.build_key, backends))


def _show_download(line: str) -> None:
    if line.lstrip().startswith("Downloading") and " MB)" in line:
        say("  " + line.strip().rpartition("/")[2].removeprefix("Downloading "))


def _works() -> bool:
    check = [str(PYTHON), "-m", "pip", "--version"]
    return PYTHON.exists() and subprocess.run(check, capture_output=True).returncode == 0


def _stamp(name: str, value: str) -> None:
    (VENV / f"homespun-{name}.stamp").write_text(value)


def _is_stamped(name: str, value: str) -> bool:
    stamp = VENV / f"homespun-{name}.stamp"
    return stamp.exists() and stamp.read_text() == value
