"""GGUF files with no real weights: one to time llama.cpp, and one to ask what it supports."""

import math
import os
import tempfile
from pathlib import Path

import llama_cpp
import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFWriter, quant_shape_to_byte_shape

from backends.engines.calibration import CONTEXT, HEAD_DIM, SyntheticShape
from backends.engines.llama import library
from backends.protocol.failure import HomespunError

_VOCABULARY_SIZE = 256
_MATRICES = ("attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def _ggml_type(number_format: str) -> GGMLQuantizationType:
    """A type newer than the gguf package is timed as the most common one."""
    number = int(number_format.removeprefix("ggml-"))
    return GGMLQuantizationType(number) if number in GGML_QUANT_SIZES else GGMLQuantizationType.Q4_K


def bits_of(number_format: str) -> float:
    values, size = GGML_QUANT_SIZES[_ggml_type(number_format)]
    return float(8 * size / values)


def write_synthetic(path: Path, shape: SyntheticShape) -> None:
    """Zeros are valid in every format, and take as long to multiply as anything else."""
    writer = GGUFWriter(path, "llama")
    writer.add_block_count(shape.layers)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"<0x{byte:02X}>" for byte in range(_VOCABULARY_SIZE)])

    kind, plain = _ggml_type(shape.number_format), GGMLQuantizationType.F32
    tensors = {
        "token_embd": ((_VOCABULARY_SIZE, shape.width), kind),
        "output_norm": ((shape.width,), plain),
    }
    cached = (shape.kv_heads * HEAD_DIM, shape.width)
    for layer in range(shape.layers):
        tensors |= {f"blk.{layer}.{n}": ((shape.width, shape.width), kind) for n in _MATRICES}
        tensors |= {f"blk.{layer}.attn_{n}": (cached, kind) for n in "kv"}
        tensors |= {f"blk.{layer}.{n}_norm": ((shape.width,), plain) for n in ("attn", "ffn")}
    size = 0
    for name, (dimensions, tensor_type) in tensors.items():
        stored = quant_shape_to_byte_shape(dimensions, tensor_type)
        writer.add_tensor_info(f"{name}.weight", stored, np.uint8, math.prod(stored), tensor_type)
        size += math.prod(stored)
    _write_header(writer)
    os.truncate(path, path.stat().st_size + size + 32)


def knows_architecture(name: str) -> bool:
    """llama.cpp has no list to ask for, but refuses an unknown name before anything else."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.gguf")
        _write_header(GGUFWriter(path, name))
        params = llama_cpp.llama_model_default_params()
        params.vocab_only = True
        try:
            llama_cpp.llama_model_free(library.open_model(path, params))
        except HomespunError as error:
            return error.failure.kind != "unsupported"
    return True


def _write_header(writer: GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
