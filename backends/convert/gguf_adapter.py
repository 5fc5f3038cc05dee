"""Writes a PEFT adapter as a GGUF one, laid out as llama.cpp's converter lays out the model."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from gguf import MODEL_ARCH_NAMES, GGUFWriter, TensorNameMap
from numpy.typing import NDArray

from backends.convert.peft import EMBEDDING, HEAD, Lora, PeftAdapter
from backends.formats.gguf_header import read_header, shard_names

# transformers rotates the two halves of a head; for these, llama.cpp rotates neighbours.
_INTERLEAVED = ("llama", "mistral3", "smollm3", "granite")
_DELTA_NET = ("qwen35", "qwen35moe")
_UNCHANGED = (
    "qwen2", "qwen2vl", "qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe", "gemma2", "gemma3", "gemma4",
    "phi3", "gpt-oss",
)  # fmt: skip
# Newer files hold two weights with the same input as one, the first above the second.
_FUSED = {"attn_qkv_gate": ("attn_qkv", "attn_gate"), "ssm_beta_alpha": ("ssm_beta", "ssm_alpha")}


def write_adapter(adapter: PeftAdapter, model: Path, target: Path) -> None:
    base = _BaseModel(model, adapter)
    placed: dict[str, list[Lora]] = {}
    for module, lora in adapter.loras.items():
        name, lora = base.placed(module, lora)
        placed.setdefault(name, []).append(lora)
    writer = GGUFWriter(target, base.architecture)
    try:
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", 0)  # which llama.cpp takes as a scale of 1
        for name, loras in placed.items():
            # A sum of two adapters is one of their summed rank.
            a, b = np.vstack([each.a for each in loras]), np.hstack([each.b for each in loras])
            a = a.T if name == "token_embd.weight" else a  # it is looked up by rows
            writer.add_tensor(f"{name}.lora_a", np.ascontiguousarray(a))
            writer.add_tensor(f"{name}.lora_b", np.ascontiguousarray(b))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


class _BaseModel:
    def __init__(self, path: Path, adapter: PeftAdapter) -> None:
        headers = [read_header(path.with_name(name)) for name in shard_names(path.name)]
        self._adapter, self._values = adapter, headers[0].values
        self._sizes = {name: t.values for header in headers for name, t in header.tensors.items()}
        self.architecture = name = str(self._values["general.architecture"])
        if name not in (*_INTERLEAVED, *_DELTA_NET, *_UNCHANGED):
            raise adapter.refusal(
                f"Homespun does not convert adapters for the {name} architecture",
                "Convert it with llama.cpp's convert_lora_to_gguf.py, and choose the GGUF file.",
            )
        known = next(key for key, value in MODEL_ARCH_NAMES.items() if value == name)
        self._names = TensorNameMap(known, self._own("block_count"))

    def _own(self, key: str) -> Any:
        return self._values.get(f"{self.architecture}.{key}")

    def placed(self, module: str, lora: Lora) -> tuple[str, Lora]:
        """The tensor that it adapts, and the adapter in that tensor's layout."""
        if module == EMBEDDING and "output.weight" not in self._sizes:
            raise self._adapter.tied(module)
        found = self._names.get_name(module if module == HEAD else f"model.{module}") or ""
        layer, _, part = found.rpartition(".")
        if self.architecture in _DELTA_NET and ".linear_attn." in module and found:
            lora = self._with_tiled_heads(module, part, lora)
            for fused, parts in _FUSED.items():
                if part in parts and f"{layer}.{fused}.weight" in self._sizes:
                    found, lora = f"{layer}.{fused}", self._padded(lora, part, parts)
        size = self._sizes.get(name := f"{found}.weight")
        if size != math.prod(lora.shape):
            raise self._adapter.mismatch(module, exists=size is not None)
        if self.architecture in _INTERLEAVED and part in ("attn_q", "attn_k"):
            lora = self._interleaved(module, lora)
        return name, lora

    def _interleaved(self, module: str, lora: Lora) -> Lora:
        width = self._own("embedding_length")
        if lora.shape[1] != width:
            raise self._adapter.mismatch(module, exists=True)
        head = self._own("attention.key_length") or width // self._own("attention.head_count")
        order = np.arange(len(lora.b)).reshape(-1, 2, head // 2).swapaxes(1, 2).ravel()
        return Lora(lora.a, lora.b[order])

    def _value_channels(self, part: str) -> tuple[int, int]:
        """In a weight of Qwen3.5's recurrent layer: where the value heads begin, and end."""
        if part in ("ssm_beta", "ssm_alpha"):
            return 0, self._own("ssm.time_step_rank")
        start = 2 * self._own("ssm.group_count") * self._own("ssm.state_size")
        start *= part == "attn_qkv"
        return start, start + self._own("ssm.inner_size")

    def _with_tiled_heads(self, module: str, part: str, lora: Lora) -> Lora:
        """transformers groups the value heads by their key head; llama.cpp takes them in turn."""
        start, end = self._value_channels(part)
        if lora.shape[part == "ssm_out"] != end:
            raise self._adapter.mismatch(module, exists=True)
        keys, values = self._own("ssm.group_count"), self._own("ssm.time_step_rank")
        order: NDArray[Any] = np.arange(end)
        order[start:] = order[start:].reshape(keys, values // keys, -1).swapaxes(0, 1).flatten()
        return Lora(lora.a[:, order], lora.b) if part == "ssm_out" else Lora(lora.a, lora.b[order])

    def _padded(self, lora: Lora, part: str, parts: tuple[str, str]) -> Lora:
        """With zeros for the rows of the other weight."""
        above, below = (self._value_channels(other)[1] * (other != part) for other in parts)
        return Lora(lora.a, np.pad(lora.b, ((above, below), (0, 0))))
