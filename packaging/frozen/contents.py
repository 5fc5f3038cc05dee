"""What goes into the app beyond what PyInstaller finds, and what is left out of that."""

import importlib.metadata
import importlib.util
import pkgutil
import re
import sys
from pathlib import Path, PurePath

from backends.formats.projectors import MLX_VISION_ARCHITECTURES
from installer import linux
from installer.target import Recipe

Item = tuple[str, str, str]  # PyInstaller's: where it goes, where it is, and its kind

_ENGINE_FOLDER = "llama_cpp/lib"
DATA_OF = ("chardet", "desktop", "latex2mathml", "ziafont", "ziamath")
# MLX's tokenizer library needs these. Otherwise they come in through paths that are never taken.
_FOR_MLX_ONLY = ["fsspec", "hf_xet", "requests", "urllib3", "huggingface_hub.inference._mcp"]
_NEVER_USED = [
    *("setuptools", "pkg_resources", "distutils", "tkinter", "pydoc_data", "lib2to3"),
    *("curses", "numpy.f2py", "numpy.distutils", "PySide6.QtOpenGL", "PySide6.QtDBus"),
    # mlx-vlm names these for video, sound and training, and they are most of its 950 MB.
    *("cv2", "scipy", "datasets", "pandas", "pyarrow", "mlx_audio", "miniaudio"),
    "lxml.objectify",
]
_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(xcb|wayland|windows|cocoa|offscreen)\.|platformthemes/|styles/"
    r"|platforminputcontexts/lib(compose|ibus)|imageformats/(lib)?q(svg|jpeg)\.|iconengines/"
    r"|wayland-decoration-client/|wayland-shell-integration/libxdg"
    r"|texttospeech/(?!.*mock)"
)
# Qt's multimedia plugin brings FFmpeg, which stays, and Quick and Qml, which go with the plugin.
_QT_UNUSED = re.compile(
    r"translations/|opengl32sw|swscale"
    r"|Qt6?(Qml|Quick|VirtualKeyboard|Pdf|Egl|OpenGL|WlShell|MultimediaWidgets)"
)
_PART_OF_WINDOWS = re.compile(r"(nvcuda|vulkan-1|ucrtbase)\.dll|api-ms-win-", re.IGNORECASE)


def has_mlx() -> bool:
    return importlib.util.find_spec("mlx_lm") is not None


def modules_named_at_run_time() -> list[str]:
    always = _modules_in("backends") + _modules_in("desktop") + _chardet_modules()
    always += _modules_in("keyring.backends")  # PyInstaller's hook adds its metadata
    always += [*_modules_in("turbohtml"), "Stemmer"]  # its compiled part imports some by name
    if not has_mlx():
        return [name for name in always if ".mlx" not in name] + ["frozen.user_path"]
    seeing = [
        name
        for family in MLX_VISION_ARCHITECTURES
        for name in (f"mlx_vlm.models.{family}", *_modules_in(f"mlx_vlm.models.{family}"))
    ]
    return [*always, *_modules_in("mlx"), *_modules_in("mlx_lm.models"), *seeing]


def _chardet_modules() -> list[str]:
    """They are compiled, so PyInstaller cannot see what they import. mypyc adds one of its own."""
    files = [file.name for file in importlib.metadata.files("chardet") or ()]
    return _modules_in("chardet") + [name.split(".")[0] for name in files if "__mypyc." in name]


def _modules_in(package: str) -> list[str]:
    """Without importing them, as some need a GPU or libraries that are not there yet."""
    top, *inner = package.split(".")
    spec = importlib.util.find_spec(top)
    folders = [Path(folder, *inner) for folder in (spec and spec.submodule_search_locations) or ()]
    names = []
    for module in pkgutil.iter_modules(map(str, folders), f"{package}."):
        names += [module.name, *(_modules_in(module.name) if module.ispkg else ())]
    return names


def modules_left_out() -> list[str]:
    return _NEVER_USED + ([] if has_mlx() else _FOR_MLX_ONLY)


def engine_libraries(recipe: Recipe) -> list[tuple[str, str]]:
    return [(str(file), _ENGINE_FOLDER) for file in sorted(Path(recipe.libraries).iterdir())]


def without_second_copies(binaries: list[Item], recipe: Recipe) -> list[Item]:
    """PyInstaller puts whatever an engine library needs at the top as well."""
    kept = []
    for place, source, kind in binaries:
        if not (Path(recipe.libraries) / place).is_file():
            kept.append((place, source, kind))
        elif recipe.target.system != "windows":
            kept.append((place, f"{_ENGINE_FOLDER}/{place}", "SYMLINK"))
    return kept


def is_wanted(item: Item, recipe: Recipe) -> bool:
    place, source, _ = item
    place = PurePath(place).as_posix()
    if "PySide6" in f"{place} {source}":
        _, is_plugin, plugin = place.partition("/plugins/")
        return bool(_QT_PLUGINS.match(plugin) if is_plugin else not _QT_UNUSED.search(place))
    if recipe.target.system == "linux" and is_from_the_system(item, recipe):
        return linux.is_carried(place)
    return not _PART_OF_WINDOWS.match(place)


def is_from_the_system(item: Item, recipe: Recipe) -> bool:
    _, source, kind = item
    ours = any(Path(source).is_relative_to(folder) for folder in (sys.prefix, recipe.libraries))
    return kind == "BINARY" and not ours
