"""Reads a LoRA adapter as Hugging Face's peft saves it, and refuses one that is more than that."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from backends.formats.gguf_header import FETCH_AGAIN
from backends.formats.model_folder import MAX_JSON_BYTES, Tensor, parse_json, parse_tensors
from backends.protocol.failure import HomespunError

Matrix = NDArray[np.float32]
MERGE = "Merge it into its model with peft's `merge_and_unload`, and use that model."
EMBEDDING, HEAD = "embed_tokens", "lm_head"

_CONFIG, _WEIGHTS, _PICKLE = "adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_FACTOR = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_(?:([AB])\.weight|embedding_([AB]))")
_TEXT_MODULE = re.compile(r"(?:(?:model|language_model|text_model)\.)*(.+)")
_OTHER_SENSES = re.compile(r"vision|visual|audio|multi_modal|connector")
# Settings under which an adapter is more than two matrices beside each weight.
_VARIANTS = {
    "use_dora": "it is a DoRA adapter",
    "modules_to_save": "it replaces whole modules",
    "trainable_token_indices": "it retrains some tokens",
    "lora_bias": "it has biases",
    "layer_replication": "it repeats layers",
    "target_parameters": "it adapts experts' weights directly",
    "alora_invocation_tokens": "it is an activated LoRA",
    "use_qalora": "it is a QA-LoRA adapter",
    "use_bdlora": "it is block-diagonal",
    "arrow_config": "it routes between adapters",
    "kasa_config": "it is a KaSA adapter",
}
_CHANGES_THE_BASE = ("pissa", "olora", "corda", "astra", "loftq", "lora_ga")


class _Config(msgspec.Struct):
    lora_alpha: float = 8
    alpha_pattern: dict[str, float] | None = None
    use_rslora: bool | None = False
    base_model_name_or_path: str | None = None


@dataclass(frozen=True)
class Lora:
    """Adds `b @ a` to a weight. The scale is in `b`, as the engines have one for all weights."""

    a: Matrix  # rank by inputs
    b: Matrix  # outputs by rank

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.b), self.a.shape[1]


def peft_folder(path: Path) -> Path | None:
    """The folder, if `path` is a PEFT adapter or one of its files."""
    folder = path.parent if path.name in (_CONFIG, _WEIGHTS, _PICKLE) else path
    if (folder / _WEIGHTS).exists() or (folder / _PICKLE).exists():
        return folder
    return folder if (folder / _CONFIG).is_file() and "peft_type" in _settings(folder) else None


def text_module(name: str) -> str:
    """Such as `layers.0.mlp.up_proj`, without the wrappers, which differ between libraries."""
    found = _TEXT_MODULE.fullmatch(name)
    return found[1] if found else name


class PeftAdapter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._config = self._checked_config()
        self.loras: dict[str, Lora] = {}  # by `text_module`
        self.adapts_other_senses = False
        factors, alphas = self._factors(), self._alphas()
        for module, pair in factors.items():
            if len(pair) < 2:
                raise self._damaged(f"{module} has only one of its two matrices")
            if _OTHER_SENSES.search(module):
                # Training on text alone leaves zeros in a vision tower that has the same names.
                self.adapts_other_senses |= bool(self._values(module, pair["B"]).any())
            else:
                matching = (alpha for pattern, alpha in alphas if pattern.match(module))
                alpha = next(matching, self._config.lora_alpha)
                self.loras[text_module(module)] = self._lora(module, pair, alpha)
        if not self.loras:
            raise self.refusal("it has no weights for a language model", "Choose another adapter.")

    def refusal(self, cause: str, remedy: str = MERGE) -> HomespunError:
        message = f"The adapter {self.folder} cannot be used: {cause}."
        return HomespunError("unsupported", message, remedy)

    def mismatch(self, module: str, exists: bool) -> HomespunError:
        if module == HEAD and not exists:
            return self.tied(module)
        problem = "has another shape in this one" if exists else "is not in this one"
        base = self._config.base_model_name_or_path or "the model that it was trained on"
        return self.refusal(
            f"it seems made for another model, as {module} {problem}",
            f"Use it with {base}. If this is that model, merge the two with peft.",
        )

    def tied(self, module: str) -> HomespunError:
        return self.refusal(f"it adapts {module}, and this model ties its embedding to its output")

    def _damaged(self, problem: str) -> HomespunError:
        message = f"The adapter {self.folder} is damaged: {problem}."
        return HomespunError("bad_model", message, FETCH_AGAIN)

    def _checked_config(self) -> _Config:
        if not (self.folder / _CONFIG).is_file():
            raise self._damaged(f"it has no {_CONFIG}")
        settings = _settings(self.folder)
        if (kind := settings.get("peft_type", "LORA")) != "LORA":
            raise self.refusal(f"its kind is {kind}, not LoRA")
        for key, cause in _VARIANTS.items():
            if settings.get(key):
                raise self.refusal(f"{cause} ({key})")
        if (start := str(settings.get("init_lora_weights")).lower()).startswith(_CHANGES_THE_BASE):
            raise self.refusal(f"it was trained on weights that {start} had changed")
        try:
            return msgspec.convert(settings, _Config)
        except msgspec.ValidationError as error:
            raise self._damaged(f"in {_CONFIG}, {error}") from None

    def _alphas(self) -> list[tuple[re.Pattern[str], float]]:
        """peft takes the first pattern that matches the end of a module's name."""
        patterns = self._config.alpha_pattern or {}
        try:
            return [(re.compile(rf"(.*\.)?({key})$"), alpha) for key, alpha in patterns.items()]
        except re.error as error:
            raise self._damaged(f"its alpha_pattern is malformed ({error.msg})") from None

    def _factors(self) -> dict[str, dict[str, Tensor]]:
        if not (path := self.folder / _WEIGHTS).is_file():
            if not (self.folder / _PICKLE).exists():
                raise self._damaged(f"it has no {_WEIGHTS}")
            raise self.refusal(
                f"its weights are pickled ({_PICKLE}), and reading them could run code",
                "If you trust it, load it with peft and save it again, which writes safetensors.",
            )
        try:
            with path.open("rb") as file:
                tensors = parse_tensors(file.read, path.stat().st_size, path)
        except (KeyError, TypeError, ValueError):
            raise self._damaged(f"{_WEIGHTS} has a malformed header") from None
        factors: dict[str, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            if found := _FACTOR.fullmatch(name):
                factors.setdefault(found[1], {})[found[2] or found[3]] = tensor
            # peft also saves a copy of an embedding or a head that it adapts.
            elif not name.endswith(".base_layer.weight"):
                raise self.refusal(f"it has weights besides LoRA's, such as {name}")
        return factors

    def _lora(self, module: str, pair: dict[str, Tensor], alpha: float) -> Lora:
        a, b = self._values(module, pair["A"]), self._values(module, pair["B"])
        if a.ndim != 2 or b.ndim != 2:
            raise self.refusal(f"it adapts {module}, which is no linear layer")
        if not len(a) == b.shape[1] > 0:
            raise self._damaged(f"the two matrices of {module} differ in rank")
        # The rank is the matrices' own, so `rank_pattern` has nothing to add.
        scale = alpha / (math.sqrt(len(a)) if self._config.use_rslora else len(a))
        lora = Lora(a, b * np.float32(scale))
        if not (np.isfinite(lora.a).all() and np.isfinite(lora.b).all()):
            raise self._damaged(f"{module} has values that are not numbers")
        return lora

    def _values(self, module: str, tensor: Tensor) -> Matrix:
        try:
            stored_as = np.dtype(_STORED_AS[tensor.dtype])
            count = tensor.size // stored_as.itemsize
            values = np.fromfile(tensor.file, stored_as, count, offset=tensor.start)
            values = values.reshape(tensor.shape)
        except (KeyError, TypeError, ValueError):
            raise self._damaged(f"{module} cannot be read as {tensor.dtype}") from None
        if tensor.dtype == "BF16":
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False)


def _settings(folder: Path) -> dict[str, Any]:
    with (folder / _CONFIG).open("rb") as file:
        return parse_json(file.read(MAX_JSON_BYTES), folder / _CONFIG)
