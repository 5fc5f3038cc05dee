"""Engines from outside the package, such as the tests' double.

`HOMESPUN_ENGINE_PLUGINS` holds `name=module` pairs, so that engine processes inherit them. Such an
engine takes the files whose extension is its name.
"""

import importlib
import os
from pathlib import Path
from types import ModuleType


def modules() -> dict[str, str]:
    pairs = os.environ.get("HOMESPUN_ENGINE_PLUGINS", "").split()
    return dict(pair.partition("=")[::2] for pair in pairs)


def engine_for(path: Path) -> str | None:
    return path.suffix[1:] if path.suffix[1:] in modules() else None


def module_of(engine: str) -> ModuleType:
    return importlib.import_module(modules()[engine])
