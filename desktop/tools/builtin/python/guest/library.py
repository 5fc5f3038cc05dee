"""The standard library and the time zones, which are files only while the snapshot is made."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import io
import sys
import types
from pathlib import Path

# These are ready at once. The rest is compiled when it is imported.
_COMMON = """
    _strptime abc base64 bisect calendar cmath collections copy csv dataclasses datetime decimal
    enum fractions functools hashlib heapq itertools json math operator pathlib pprint random re
    statistics string textwrap typing unicodedata
"""
_USELESS = {"test", "idlelib", "tkinter", "turtle", "turtledemo", "pydoc_data", "ensurepip"}
_USELESS |= {"_pyrepl", "curses", "venv", "site-packages", "_pydecimal", "_pyio"}


def _files_in(root: Path, pattern: str) -> dict[str, bytes]:
    found = {path.relative_to(root).as_posix(): path for path in sorted(root.rglob(pattern))}
    return {
        name: path.read_bytes()
        for name, path in found.items()
        if path.is_file() and name.partition("/")[0].removesuffix(".py") not in _USELESS
    }


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self._sources = {
            name.removesuffix(".py").replace("/", "."): source
            for name, source in _files_in(Path(importlib.__file__).parents[1], "*.py").items()
        }
        for name in sys.modules:
            self._sources.pop(name, None)

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        is_package = f"{name}.__init__" in self._sources
        if is_package or name in self._sources:
            return importlib.util.spec_from_loader(name, self, is_package=is_package)
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        source = self._sources.get(f"{name}.__init__") or self._sources.get(name, b"")
        module.__file__ = f"{name}.py"
        exec(compile(source, module.__file__, "exec"), vars(module))


def install() -> None:
    import zoneinfo  # not before the clock is set up

    for name in _COMMON.split():
        importlib.import_module(name)
    sys.meta_path.append(_Importer())
    zones = _files_in(Path(__file__).with_name("zoneinfo"), "*")

    def load(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath([])
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = load
    vars(zoneinfo)["available_timezones"] = lambda: {key for key in zones if "." not in key}
