"""The per-user NSIS installer."""

import os
import shutil
from pathlib import Path

from bootstrap.shell import SetupError, run_step
from installer.target import PACKAGING, VERSION, Recipe, Target

# `homespun.exe` is the command, and Windows would take `Homespun.exe` for the same file.
WINDOW_PROGRAM = "homespun-window"
MANIFEST = PACKAGING / "windows/app.manifest"
_VERSION_RESOURCE = """VSVersionInfo(
    ffi=FixedFileInfo(filevers={numbers}, prodvers={numbers}),
    kids=[
        StringFileInfo([StringTable("040904B0", [
            StringStruct("FileDescription", "Homespun"),
            StringStruct("ProductName", "Homespun"),
            StringStruct("FileVersion", "{version}"),
            StringStruct("ProductVersion", "{version}"),
        ])]),
        VarFileInfo([VarStruct("Translation", [1033, 1200])]),
    ],
)"""


def require_tools() -> str:
    usual = Path(os.environ.get("PROGRAMFILES(X86)", "/"), "NSIS")
    if compiler := shutil.which("makensis") or shutil.which("makensis", path=usual):
        return compiler
    raise SetupError("NSIS is needed. Run `winget install NSIS.NSIS`, then try again.")


def version_file(target: Target) -> str:
    """So that Task Manager and "Open with" say Homespun."""
    file, numbers = target.work / "version.txt", (*map(int, VERSION.split(".")), 0)
    file.write_text(_VERSION_RESOURCE.format(numbers=numbers, version=VERSION))
    return str(file)


def finish_app(recipe: Recipe) -> None:
    shutil.copy(recipe.target.work / "LICENCES.txt", recipe.target.app)


def pack(recipe: Recipe, _: Path) -> list[Path]:
    target = recipe.target
    setup = target.download("-setup.exe")
    values = {
        "APP": target.app,
        "ICON": target.icons / "homespun.ico",
        "OUTPUT": setup,
        "VERSION": VERSION,
        "HOMEPAGE": recipe.homepage,
        "WINDOW": f"{WINDOW_PROGRAM}.exe",
    }
    definitions = [f"-D{name}={value}" for name, value in values.items()]
    run_step(
        [require_tools(), "-WX", *definitions, PACKAGING / "windows/installer.nsi"],
        "NSIS failed. Its message is above.",
    )
    return [setup]
