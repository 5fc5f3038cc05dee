"""Each safetensors tensor's name, row order and number format in GGUF."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType, quant_shape_to_byte_shape, quantize
from numpy.typing import NDArray

from backends.convert import bert
from backends.convert.hyperparameters import head_dim
from backends.formats import idefics3
from backends.formats.convertible import unconvertible
from backends.formats.model_folder import ModelFolder, Tensor

_BLOCK_VALUES = 1 << 22  # converted at once; bounds the float32 copies
_Q8_GROUP = 32
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_TOP_NAMES = {"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output"}
_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
_NAME = re.compile(
    r"(?:model\.)?(?:text_model\.|language_model\.)?(?:layers\.(?P<layer>\d+)\.)?"
    r"(?P<part>.+)\.(?P<kind>weight|bias)"
)


@dataclass(frozen=True)
class TensorConversion:
    name: str
    source: Tensor
    format: Any
    interleaved_width: int = 0  # the head dimension, if rows must be permuted; else 0

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return tuple(quant_shape_to_byte_shape(self.source.shape, self.format))

    def data(self) -> NDArray[np.uint8]:
        source = self.source
        stored: NDArray[Any] = np.fromfile(
            source.file, _STORED_AS[source.dtype], math.prod(source.shape), offset=source.start
        ).reshape(source.shape)
        if self.interleaved_width:
            # transformers rotates the two halves of a head; llama.cpp's Llama rotates neighbours.
            halves = stored.reshape(-1, 2, self.interleaved_width // 2, *source.shape[1:])
            stored = halves.swapaxes(1, 2).reshape(source.shape)
        rows = stored.reshape(-1, source.shape[-1])
        result = np.empty((len(rows), self.byte_shape[-1]), np.uint8)
        step = max(1, _BLOCK_VALUES // rows.shape[1])
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            if source.dtype == "BF16":
                block = (block.astype(np.uint32) << 16).view(np.float32)
            converted = quantize(block.astype(np.float32, copy=False), self.format)
            result[start : start + step] = converted.view(np.uint8)
        return result.reshape(self.byte_shape)


def stored_format(folder: ModelFolder, name: str, wanted: str) -> Any:
    """The number format that is wanted for a tensor, or F16 if its rows do not suit that."""
    tensor = folder.tensors[name]
    if tensor.dtype not in _STORED_AS:
        reason = f"it has an unexpected tensor, {name} ({tensor.dtype})"
        raise unconvertible(str(folder.path), reason)
    is_ragged = wanted == "Q8_0" and tensor.shape[-1] % _Q8_GROUP
    return GGMLQuantizationType["F16" if is_ragged else wanted]


def _without_first_rows(tensor: Tensor, count: int) -> Tensor:
    rows, width = tensor.shape
    skipped = tensor.size // rows * count
    return replace(
        tensor,
        shape=(rows - count, width),
        start=tensor.start + skipped,
        size=tensor.size - skipped,
    )


def plan_tensors(
    folder: ModelFolder, architecture: str, matrix_format: str
) -> list[TensorConversion]:
    conversions, is_bert = [], architecture == "bert"
    config, has_projector = folder.text_config, idefics3.is_idefics3(folder.config)
    for name, tensor in folder.tensors.items():
        if has_projector and idefics3.is_vision_tensor(name):
            continue
        if name.endswith("rotary_emb.inv_freq") or (is_bert and bert.is_unused(name, config)):
            continue
        match = (bert.NAME if is_bert else _NAME).fullmatch(name)
        own_names = _LAYER_NAMES if match and match["layer"] else _TOP_NAMES
        part = match and (bert.PARTS if is_bert else own_names).get(match["part"])
        if not match or not part:
            raise unconvertible(str(folder.path), f"it has an unexpected tensor, {name}")
        if part == "output" and config.get("tie_word_embeddings"):
            continue
        if part == "position_embd":
            tensor = _without_first_rows(tensor, bert.first_position(config))
        is_multiplied = len(tensor.shape) > 1 and part not in bert.UNQUANTISED
        rotated = architecture == "llama" and part in ("attn_q", "attn_k")
        conversions.append(
            TensorConversion(
                (f"blk.{match['layer']}." if match["layer"] else "") + f"{part}.{match['kind']}",
                tensor,
                stored_format(folder, name, matrix_format if is_multiplied else "F32"),
                head_dim(config) if rotated else 0,
            )
        )
    return conversions
