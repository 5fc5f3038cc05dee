"""Writes the licences of everything that was frozen into one file."""

import importlib.metadata
import json
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

import ziafont

from bootstrap.shell import ROOT
from installer.target import PACKAGING, VERSION, Recipe

Notice = tuple[str, str]  # a title and a text

_TEXTS = PACKAGING / "licences"
_LICENCE_FILE = re.compile(r"\.dist-info/(licenses/|LICEN[CS]E|COPYING|NOTICE)", re.IGNORECASE)
_IN_THE_SANDBOX = {"componentize_py", "tzdata"}
_QT = ("pyside6_essentials", "pyside6_addons", "shiboken6")


def compose(recipe: Recipe, modules: Iterable[str], system_libraries: Iterable[str]) -> str:
    notices = [
        (f"Homespun {VERSION}", _read(ROOT / "LICENSE")),
        _qt(),
        *_engine(recipe),
        _python(),
        ("Python for WebAssembly", _read(_TEXTS / "Sandbox.txt")),
        *_packages({name.partition(".")[0] for name in modules} | _IN_THE_SANDBOX),
        ("SQLite3 Multiple Ciphers", _mit("Ulrich Telle; its AEGIS library, Frank Denis")),
        *_fonts(),
        *_system_packages(system_libraries),
        *((f"Licence text: {file.stem}", _read(file)) for file in sorted(_TEXTS.glob("*-*.txt"))),
    ]
    contents = "\n".join(f"  {title}" for title, _ in notices)
    sections = (f"{'=' * 78}\n{title}\n{'=' * 78}\n\n{text.strip()}\n" for title, text in notices)
    return f"Homespun, and the software that comes with it\n\n{contents}\n\n" + "\n".join(sections)


def _read(file: Path) -> str:
    return file.read_text("utf-8", "replace")


def _qt() -> Notice:
    version = importlib.metadata.version(_QT[0])
    series = version.rpartition(".")[0]
    return f"Qt and PySide {version}", _read(_TEXTS / "Qt.txt").format(
        version=version, series=series
    )


def _engine(recipe: Recipe) -> Iterator[Notice]:
    source = Path(recipe.engine_source, "vendor/llama.cpp")
    yield "llama.cpp and ggml", _read(source / "LICENSE")
    yield "whisper.cpp", _read(source / "whisper/LICENSE")
    yield "Silero VAD", _mit("the Silero Team")
    for file in sorted(source.glob("licenses/*")):
        yield f"llama.cpp: {file.name.removeprefix('LICENSE-')}", _read(file)
    if "vulkan" in recipe.target.backends:
        yield "Vulkan headers", "Copyright The Khronos Group Inc. Under Apache-2.0, below."
    if recipe.target.nvidia:
        yield (
            "NVIDIA CUDA runtime and cuBLAS",
            "Copyright NVIDIA Corporation. They are not free software, and are passed on under "
            "the CUDA Toolkit's licence: https://docs.nvidia.com/cuda/eula/",
        )


def _python() -> Notice:
    # On Windows this file also covers the libraries that come with Python.
    folders = [Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))]
    licence = next(file for folder in folders for file in sorted(folder.glob("LICENSE*.txt")))
    openssl = "OpenSSL, copyright The OpenSSL Project Authors, is under Apache-2.0, below."
    return f"Python {sys.version.split()[0]}", f"{openssl}\n\n{_read(licence)}"


def _packages(top_level: set[str]) -> Iterator[Notice]:
    owners = importlib.metadata.packages_distributions()
    names = {owner for module in {*top_level, "PyInstaller"} for owner in owners.get(module, ())}
    for name in sorted(names, key=str.lower):
        if name.lower().replace("-", "_") not in ("homespun", *_QT):
            package = importlib.metadata.distribution(name)
            yield f"{name} {package.version}", _licence_of(package) + _parts_of(package)


def _licence_of(package: importlib.metadata.Distribution) -> str:
    found = [file for file in package.files or () if _LICENCE_FILE.search(file.as_posix())]
    if found:
        return "\n".join(_read(Path(file.locate())) for file in found)
    config = package.metadata.json
    authors = config.get("author") or config.get("author_email") or f"the {package.name} authors"
    declared = str([config.get(key) for key in ("license", "license_expression", "classifier")])
    if "Apache" in declared:
        return f"Copyright {authors}. Under Apache-2.0, below."
    if "MIT" in declared:
        return _mit(str(authors))
    raise SystemExit(f"{package.name} names no licence that is known here. Add it to {__file__}.")


def _mit(authors: str) -> str:
    terms = _read(ROOT / "LICENSE")
    return f"Copyright {authors}\n\n{terms[terms.index('Permission') :]}"


def _parts_of(package: importlib.metadata.Distribution) -> str:
    """What a compiled package has inside it, by its own bill of materials."""
    lines = set()
    for file in package.files or ():
        if file.name.endswith(".cyclonedx.json"):
            for part in json.loads(file.read_text("utf-8")).get("components", []):
                terms = [each.get("expression", "") for each in part.get("licenses", [])]
                lines.add(f"  {part['name']} {part.get('version', '')}: {' '.join(terms)}")
    return "\n\nIt contains:\n" + "\n".join(sorted(lines)) if lines else ""


def _fonts() -> Iterator[Notice]:
    for package in ("ziafont", "ziamath"):
        for file in Path(str(files(package)), "fonts").glob("*.ttf"):
            names = ziafont.Font(file).info.names
            yield f"Font: {file.stem}", f"{names.copyright}\n\n{names.license}"


def _system_packages(libraries: Iterable[str]) -> Iterator[Notice]:
    """Those that a Linux build carries, by Debian's own copyright files."""
    packages = set()
    for library in libraries if sys.platform == "linux" else ():
        owner = subprocess.run(["dpkg", "-S", f"*/{library}"], capture_output=True, text=True)
        packages.update(re.findall(r"^([\w.+-]+):", owner.stdout, re.MULTILINE)[:1])
    for name in sorted(packages):
        yield name, _read(Path("/usr/share/doc", name, "copyright"))
