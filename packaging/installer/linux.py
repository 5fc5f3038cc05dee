"""The .deb and the portable archive."""

import re
import shutil
import string
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from bootstrap import system
from bootstrap.shell import SetupError, run_step
from desktop import APP_ID
from installer.target import PACKAGING, VERSION, Recipe, Target

_TEMPLATES = PACKAGING / "linux"
_PLACE = "usr/lib/homespun"
# Carried are those that desktops often lack, or whose name differs between distributions. The
# rest must be the system's: a graphics driver fails beside an older libstdc++ than its own.
_CARRIED = re.compile(
    r"lib(python3|ssl|crypto|sqlite3|bz2|ffi|gomp|mpdec)[.\d]"
    r"|libxcb-(cursor|icccm|image|keysyms|render-util|util)\."
)
_PACKAGES = {
    r"ld-linux.*|lib(c|m|dl|rt|util|pthread|resolv)": "",  # libc6, whose version is worked out
    r"libstdc\+\+": "libstdc++6 (>= 12)",
    r"libgcc_s": "libgcc-s1",
    r"libz": "zlib1g",
    r"libzstd": "libzstd1",
    r"liblzma": "liblzma5",
    r"libexpat": "libexpat1",
    r"libuuid": "libuuid1",
    r"libbrotli(dec|common)": "libbrotli1",
    r"libg(lib|thread|object|io)-2\.0": "libglib2.0-0t64 | libglib2.0-0",
    r"libdbus-1": "libdbus-1-3",
    r"libgssapi_krb5": "libgssapi-krb5-2",
    r"libfontconfig": "libfontconfig1",
    r"libfreetype": "libfreetype6",
    r"libEGL": "libegl1",
    r"libGL": "libgl1",
    r"libX11": "libx11-6",
    r"libX11-xcb": "libx11-xcb1",
    r"libxcb": "libxcb1",
    r"libxcb-(randr|render|shape|shm|xfixes)": r"libxcb-\g<1>0",
    r"libxcb-(sync|xkb)": r"libxcb-\g<1>1",
    r"libxkbcommon": "libxkbcommon0",
    r"libxkbcommon-x11": "libxkbcommon-x11-0",
    r"libwayland-(client|cursor)": r"libwayland-\g<1>0",
    r"libpulse": "libpulse0",
    r"libva(-drm)?": "libva-drm2",
    r"libdrm": "libdrm2",
    r"libvulkan|libcuda": "",  # drivers; without them models run on the CPU
}
# The app works without these, so what they need is not required.
_OPTIONAL = re.compile(r"libqgtk3|readline|texttospeech_speechd")


def require_tools() -> None:
    if not shutil.which("dpkg-deb"):
        raise SetupError("The Linux downloads are built on Debian or Ubuntu. Use one of those.")
    needs = {
        "readelf": "binutils",
        "patchelf": "patchelf",
        "xvfb-run": "xvfb xauth",
        "xz": "xz-utils",
    }
    system.require(
        system.WINDOW
        + system.SOUND
        + [system.program(name, package) for name, package in needs.items()]
    )


def is_carried(library: str) -> bool:
    return bool(_CARRIED.match(library))


def finish_app(recipe: Recipe) -> None:
    inside = recipe.target.app / "_internal"
    # Not the wheels' libraries: some have been patched in a way that `strip` breaks.
    for file in [*inside.glob("libpython*"), *inside.glob("**/lib-dynload/*.so")]:
        run_step(["strip", "--strip-unneeded", file], f"Could not strip {file}.")
        run_step(["patchelf", "--remove-rpath", file], f"Could not take our folders out of {file}.")
    requirements(recipe.target.app)


def requirements(app: Path) -> list[str]:
    """The Debian packages that it needs. A library that nothing supplies fails the build."""
    inside = {file.name for file in app.rglob("*")}
    packages, glibc = {"ca-certificates"}, [(2, 17)]
    for file, listing in _programs_in(app):
        for folders in re.findall(r"\((?:RUNPATH|RPATH)\).*\[(.*)\]", listing):
            if not all(folder.startswith("$ORIGIN") for folder in folders.split(":")):
                raise SetupError(f"{file} would look for libraries outside the app: [{folders}].")
        glibc += [(2, int(minor)) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", listing)]
        if not _OPTIONAL.search(file.name):
            needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", listing)) - inside
            packages.update(_package_with(library, file) for library in needed)
    return [f"libc6 (>= 2.{max(glibc)[1]})", *sorted(packages - {""})]


def _programs_in(app: Path) -> Iterator[tuple[Path, str]]:
    for file in sorted(app.rglob("*")):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as content:
                if content.read(4) != b"\x7fELF":
                    continue
            listing = ["readelf", "--dynamic", "--version-info", "--wide", str(file)]
            yield file, subprocess.check_output(listing, text=True, env={"LC_ALL": "C"})


def _package_with(library: str, user: Path) -> str:
    for pattern, package in _PACKAGES.items():
        if match := re.fullmatch(pattern, library.partition(".so")[0]):
            return match.expand(package)
    raise SetupError(f"{user} needs {library}. Carry it, or name its package in {__file__}.")


def pack(recipe: Recipe, _: Path) -> list[Path]:
    return [make_deb(recipe), make_archive(recipe)]


def make_deb(recipe: Recipe) -> Path:
    target = recipe.target
    root = target.work / "deb"
    shutil.copytree(target.app, root / _PLACE, symlinks=True)
    _write_desktop_files(recipe, root / "usr/share")
    (root / "usr/bin").mkdir()
    (root / "usr/bin/homespun").symlink_to("../lib/homespun/homespun")
    _copy(target.work / "LICENCES.txt", root / f"usr/share/doc/{_name(target)}/copyright")
    size = sum(file.lstat().st_size for file in root.rglob("*")) // 1024
    _fill(
        "control",
        root / "DEBIAN/control",
        name=_name(target),
        rival="homespun" if target.nvidia else "homespun-nvidia",
        architecture={"x86_64": "amd64"}.get(target.processor, target.processor),
        size=str(size),
        depends=", ".join(requirements(target.app)),
        homepage=f"Homepage: {recipe.homepage}\n" if recipe.homepage else "",
    )
    _set_usual_modes(root)
    deb = target.download(".deb")
    run_step(["dpkg-deb", "--root-owner-group", "-Zxz", "-b", root, deb], f"Could not make {deb}.")
    return deb


def make_archive(recipe: Recipe) -> Path:
    target = recipe.target
    folder = target.work / "portable/Homespun"
    shutil.copytree(target.app, folder, symlinks=True)
    _write_desktop_files(recipe, folder / "share")
    shutil.copy(target.work / "LICENCES.txt", folder)
    _fill("add-to-menu.sh", folder / "add-to-menu.sh")
    _set_usual_modes(folder)
    archive = target.download(".tar.xz")
    run_step(
        ["tar", "--owner=0", "--group=0", "-C", folder.parent, "-cJf", archive, folder.name],
        f"Could not make {archive}.",
        {"XZ_OPT": "-T0"},
    )
    return archive


def _name(target: Target) -> str:
    return "homespun-nvidia" if target.nvidia else "homespun"


def _write_desktop_files(recipe: Recipe, share: Path) -> None:
    _fill("app.desktop", share / f"applications/{APP_ID}.desktop")
    _fill("gguf.xml", share / f"mime/packages/{APP_ID}.xml")
    link = f'<url type="homepage">{escape(recipe.homepage)}</url>' if recipe.homepage else ""
    metainfo = share / f"metainfo/{APP_ID}.metainfo.xml"
    _fill("metainfo.xml", metainfo, homepage=link, date=time.strftime("%Y-%m-%d"))
    icons, theme = recipe.target.icons, share / "icons/hicolor"
    _copy(icons / "homespun.svg", theme / f"scalable/apps/{APP_ID}.svg")
    for file in icons.glob("*.png"):
        _copy(file, theme / f"{file.stem}x{file.stem}/apps/{APP_ID}.png")


class _Template(string.Template):
    delimiter = "@"


def _fill(template: str, file: Path, **values: str) -> Path:
    text = _Template((_TEMPLATES / template).read_text("utf-8"))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text.safe_substitute(values, id=APP_ID, version=VERSION), "utf-8")
    return file


def _copy(source: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, file)


def _set_usual_modes(root: Path) -> None:
    """Whatever the builder's umask was."""
    for file in (root, *root.rglob("*")):
        if not file.is_symlink():
            runs = file.is_dir() or file.name in ("homespun", "add-to-menu.sh")
            file.chmod(0o755 if runs else 0o644)
