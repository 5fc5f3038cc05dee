"""System packages: installs those that are missing, or names the exact command."""

import ctypes
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bootstrap.shell import SetupError, run_step, say

SPEECH_CLIPS = Path("/usr/share/pocketsphinx/test/data/librivox")  # only Debian packs them


class Need(NamedTuple):
    is_met: Callable[[], object]
    apt: str
    dnf: str
    pacman: str


def _library(name: str, apt: str, dnf: str, pacman: str) -> Need:
    def loads() -> bool:
        try:
            return bool(ctypes.CDLL(name))
        except OSError:
            return False

    return Need(loads, apt, dnf, pacman)


def program(name: str, package: str) -> Need:
    return Need(lambda: shutil.which(name), package, package, package)


def _has_fonts() -> bool:
    return any(Path("/usr/share/fonts").rglob("*.[ot]t[fc]"))


VENV = [
    Need(
        lambda: importlib.util.find_spec("ensurepip"),
        f"python3.{sys.version_info.minor}-venv",
        "python3-pip",
        "python-pip",
    )
]
COMPILER = [Need(lambda: shutil.which("c++"), "build-essential", "gcc-c++", "base-devel")]
VULKAN_TOOLS = [
    Need(
        lambda: (
            shutil.which("glslc")
            and (os.environ.get("VULKAN_SDK") or Path("/usr/include/vulkan/vulkan.h").exists())
        ),
        "glslc libvulkan-dev spirv-headers",
        "glslc vulkan-loader-devel spirv-headers-devel",
        "shaderc vulkan-headers spirv-headers",
    )
]
INSTALLER_CHECKS = [
    program("makensis", "nsis"),
    program("appstreamcli", "appstream"),
    program("desktop-file-validate", "desktop-file-utils"),
]
NETWORK_CHECKS = [program("ss", "iproute2"), program("dbus-daemon", "dbus")]
WINDOW = [
    Need(_has_fonts, "fonts-dejavu-core", "dejavu-sans-fonts", "ttf-dejavu"),
    _library("libEGL.so.1", "libegl1", "libglvnd-egl", "libglvnd"),
    _library("libGL.so.1", "libgl1", "libglvnd-glx", "libglvnd"),
    _library("libglib-2.0.so.0", "libglib2.0-0", "glib2", "glib2"),
    _library("libdbus-1.so.3", "libdbus-1-3", "dbus-libs", "dbus"),
    _library("libfontconfig.so.1", "libfontconfig1", "fontconfig", "fontconfig"),
    _library("libgssapi_krb5.so.2", "libgssapi-krb5-2", "krb5-libs", "krb5"),
    _library("libxkbcommon-x11.so.0", "libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    _library("libxcb-cursor.so.0", "libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    _library("libxcb-icccm.so.4", "libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    _library("libxcb-keysyms.so.1", "libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    _library("libxcb-shape.so.0", "libxcb-shape0", "libxcb", "libxcb"),
]
SOUND = [
    _library("libpulse.so.0", "libpulse0", "pulseaudio-libs", "libpulse"),
    _library("libva-drm.so.2", "libva-drm2", "libva", "libva"),
]
SPEECH_CHECKS = [
    program("pulseaudio", "pulseaudio"),
    program("pactl", "pulseaudio-utils"),
    Need(
        SPEECH_CLIPS.exists,
        "pocketsphinx-testdata",
        "",
        "",
    ),
]

_INSTALLERS = {
    "apt": [["apt-get", "update"], ["apt-get", "install", "-y", "--no-install-recommends"]],
    "dnf": [["dnf", "install", "-y"]],
    "pacman": [["pacman", "-S", "--needed", "--noconfirm"]],
}


def require(needs: Sequence[Need]) -> None:
    """Linux only: elsewhere Qt brings its own libraries, and `require_compiler` does the rest."""
    missing = [need for need in needs if sys.platform == "linux" and not need.is_met()]
    if not missing:
        return
    manager = next((name for name, steps in _INSTALLERS.items() if shutil.which(steps[0][0])), None)
    packages = sorted(
        {name for need in missing for name in getattr(need, manager or "apt").split()}
    )
    if manager is None:
        raise SetupError(f"Install your system's versions of {', '.join(packages)}, then retry.")

    is_root = sys.platform != "win32" and os.geteuid() == 0
    *before, install = _INSTALLERS[manager]
    steps = [([] if is_root else ["sudo"]) + step for step in (*before, install + packages)]
    by_hand = " && ".join(map(shlex.join, steps))
    remedy = f"Some system packages are missing. Run this, then try again:\n\n    {by_hand}"
    if not is_root and not (shutil.which("sudo") and sys.stdin.isatty() and _agrees(by_hand)):
        raise SetupError(remedy)
    say(f"Installing {', '.join(packages)}...")
    for step in steps:
        run_step(step, remedy, {"DEBIAN_FRONTEND": "noninteractive"})


def _agrees(command: str) -> bool:
    say(f"Homespun needs some system packages:\n\n    {command}\n\nRun this now? [Y/n]")
    return sys.stdin.readline().lower().strip(" ") in ("\n", "y\n", "yes\n")


def require_compiler() -> None:
    require(COMPILER)
    if sys.platform == "darwin":
        if subprocess.run(["xcode-select", "-p"], capture_output=True).returncode:
            raise SetupError("A compiler is needed. Run `xcode-select --install`, then try again.")
    elif sys.platform == "win32":
        finder = Path(
            os.environ["PROGRAMFILES(X86)"], "Microsoft Visual Studio/Installer/vswhere.exe"
        )
        if not (finder.exists() or shutil.which("cl") or shutil.which("g++")):
            raise SetupError(
                "A compiler is needed. Run this, then try again:\n\n"
                "    winget install Microsoft.VisualStudio.2022.BuildTools --override "
                '"--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended"'
            )
