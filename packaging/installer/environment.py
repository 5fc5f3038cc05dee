"""The Python environment that is frozen: the pinned packages, and nothing that only tests need."""

import hashlib
import re
import sys
from pathlib import Path

from bootstrap import system
from bootstrap.environment import NO_PACKAGES, PYTHON_IN_VENV, pins
from bootstrap.shell import ROOT, run_step, say
from installer import engine
from installer.target import OLDEST_MACOS, Target


def prepare(target: Target) -> Path:
    """Returns its Python."""
    folder = ROOT / "build/venv"
    python = folder / PYTHON_IN_VENV
    stamp = folder / hashlib.sha256(pins() + sys.version.encode()).hexdigest()
    if stamp.exists():
        return python

    say("Installing the packages to be frozen...")
    system.require(system.VENV)
    system.require_compiler()
    run_step([sys.executable, "-m", "venv", "--clear", folder], f"Could not make {folder}.")
    pip: list[str | Path] = [python, "-m", "pip", "--disable-pip-version-check"]
    install = [*pip, "install", "-c", ROOT / "constraints.txt"]
    # The bindings alone: the libraries are built apart, with other settings.
    bindings = [*install, "--no-deps", engine.source_folder(python)]
    run_step(bindings, NO_PACKAGES, {"CMAKE_ARGS": "-DLLAMA_BUILD=OFF"})
    run_step([*install, "-e", f"{ROOT}[installer]"], NO_PACKAGES)
    if target.is_apple_silicon:
        _take_mlx_for_oldest_macos(pip, folder / "wheels")
    stamp.touch()
    return python


def _take_mlx_for_oldest_macos(pip: list[str | Path], wheels: Path) -> None:
    """MLX has a wheel for each macOS, and pip takes the one for the computer that builds."""
    version = re.findall(r'"mlx==([\d.]+)', (ROOT / "pyproject.toml").read_text("utf-8"))[0]
    wanted = [f"mlx=={version}", f"mlx-metal=={version}"]
    tag = f"macosx_{OLDEST_MACOS.replace('.', '_')}_arm64"
    run_step([*pip, "download", "--no-deps", "--platform", tag, "-d", wheels, *wanted], NO_PACKAGES)
    reinstall = [*pip, "install", "--no-deps", "--force-reinstall", *wheels.glob("*.whl")]
    run_step(reinstall, NO_PACKAGES)
