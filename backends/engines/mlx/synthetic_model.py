"""A model folder with no real weights, to time MLX."""

import json
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_map
from mlx_lm.models import llama
from tokenizers import Tokenizer
from tokenizers.models import BPE

from backends.engines.calibration import CONTEXT, SyntheticShape

_VOCABULARY_SIZE = 256
_GROUP = 64


def bits_of(number_format: str) -> float:
    return float(number_format.removeprefix("mlx-"))


def write_synthetic(folder: Path, shape: SyntheticShape) -> None:
    config: dict[str, object] = {
        "model_type": "llama",
        "hidden_size": shape.width,
        "intermediate_size": shape.width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": 1e-5,
        "vocab_size": _VOCABULARY_SIZE,
    }
    model, bits = llama.Model(llama.ModelArgs.from_dict(config)), int(bits_of(shape.number_format))
    model.set_dtype(mx.float32 if bits == 32 else mx.bfloat16)
    if bits < 16:
        nn.quantize(model, _GROUP, bits)
        config["quantization"] = {"group_size": _GROUP, "bits": bits}
    zeros = tree_map(lambda weight: mx.zeros(weight.shape, weight.dtype), model.parameters())
    folder.mkdir()
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(zeros)))
    (folder / "config.json").write_text(json.dumps(config))
    Tokenizer(BPE({"a": 0}, [])).save(str(folder / "tokenizer.json"))
