"""A model's config.json, as GGUF keys."""

import math
from typing import Any

import numpy as np
from gguf import GGUFWriter, RopeScalingType
from numpy.typing import NDArray

from backends.formats.convertible import rope_settings
from backends.formats.metadata import GGUF_SAMPLING_KEYS
from backends.formats.model_folder import ModelFolder
from backends.protocol.sampling_params import SAMPLING_PARAMS, usable_values


def head_dim(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def add_hyperparameters(writer: GGUFWriter, folder: ModelFolder) -> None:
    config = folder.text_config
    heads = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_dim(config))
    writer.add_value_length(head_dim(config))
    writer.add_rope_dimension_count(head_dim(config))
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-6))

    rope = rope_settings(config)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "yarn":
        trained = rope.get("original_max_position_embeddings", config["max_position_embeddings"])
        writer.add_rope_scaling_orig_ctx_len(trained)

    for name, value in usable_values(folder.generation_config).items():
        if key := GGUF_SAMPLING_KEYS.get(name):
            (writer.add_int32 if SAMPLING_PARAMS[name].whole else writer.add_float32)(key, value)


def rope_divisors(config: dict[str, Any]) -> NDArray[np.float32] | None:
    """Llama 3's RoPE frequency factors, which llama.cpp takes as a tensor, not as settings."""
    rope = rope_settings(config)
    if rope["rope_type"] != "llama3":
        return None
    width = head_dim(config)
    wavelengths = 2 * math.pi * rope["rope_theta"] ** (np.arange(0, width, 2) / width)
    low, high = rope.get("low_freq_factor", 1.0), rope.get("high_freq_factor", 4.0)
    turns = rope.get("original_max_position_embeddings", 8192) / wavelengths
    unscaled = np.clip((turns - low) / (high - low), 0, 1) if high > low else turns >= high
    return np.asarray(1 / ((1 - unscaled) / rope["factor"] + unscaled), np.float32)
