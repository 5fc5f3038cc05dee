"""Imports mlx-lm without transformers, which takes most of the time and only tokenizes."""

import importlib
import sys
from types import ModuleType

# The parts that bring it in, with the names that the rest of mlx-lm takes from them.
_UNUSED = {
    "mlx_lm.tokenizer_utils": ("TokenizerWrapper", "load"),
    "mlx_lm.generate": ("batch_generate", "generate", "stream_generate"),
}


def import_models_only() -> None:
    if "mlx_lm" in sys.modules:
        return
    for module, names in _UNUSED.items():
        sys.modules[module] = ModuleType(module)
        vars(sys.modules[module]).update(dict.fromkeys(names))
    try:
        importlib.import_module("mlx_lm")
    finally:
        for module in _UNUSED:
            del sys.modules[module]
