"""Each layer's cache, from a model folder's config, as mlx-lm would make it.

A load asks mlx-lm itself. This is for estimates, which may have neither the files nor MLX.
"""

from typing import Any

from backends.formats.model_config import CACHE_VALUE_BYTES, STATE_VALUE_BYTES, Layer

# What transformers leaves out of a config, because it is the default for that model.
_GEMMA_3 = {
    "head_dim": 256,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "sliding_window": 512,
    "sliding_window_pattern": 6,
    "max_position_embeddings": 131072,
}
_GEMMA_4 = _GEMMA_3 | {
    "global_head_dim": 512,
    "num_key_value_heads": 1,
    "num_kv_shared_layers": 20,
    "sliding_window_pattern": 5,
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "gemma3": _GEMMA_3,
    "gemma4": _GEMMA_4,
    "gpt_oss": {"sliding_window": 128, "sliding_window_pattern": 2},
    "qwen3_5": {"full_attention_interval": 4},
}


def with_defaults(model_type: str, hf_config: dict[str, Any]) -> dict[str, Any]:
    defaults = next((v for name, v in _DEFAULTS.items() if model_type.startswith(name)), {})
    return defaults | {key: value for key, value in hf_config.items() if value is not None}


def width_of(hf_config: dict[str, Any]) -> int:
    return int(hf_config.get("hidden_size") or hf_config["n_embd"])


def layer_count(hf_config: dict[str, Any]) -> int:
    return int(hf_config.get("num_hidden_layers") or hf_config["n_layer"])


def _kind(hf_config: dict[str, Any], index: int) -> str:
    if kinds := hf_config.get("layer_types"):
        return str(kinds[index])
    for key, other in (
        ("sliding_window_pattern", "sliding"),
        ("full_attention_interval", "linear"),
    ):
        if isinstance(period := hf_config.get(key), int) and (index + 1) % period:
            return f"{other}_attention"
    return "full_attention"


def folder_layer(hf_config: dict[str, Any], index: int, weights: int, experts: int) -> Layer:
    kind = _kind(hf_config, index)
    if kind == "linear_attention" and "linear_num_value_heads" in hf_config:
        values = hf_config["linear_num_value_heads"] * hf_config["linear_value_head_dim"]
        keys = hf_config["linear_num_key_heads"] * hf_config["linear_key_head_dim"]
        convolution = (hf_config["linear_conv_kernel_dim"] - 1) * (values + 2 * keys)
        state = convolution + values * hf_config["linear_key_head_dim"]
        return Layer(weights, 0, 0, int(state) * STATE_VALUE_BYTES, experts)
    heads = int(hf_config.get("num_attention_heads") or hf_config.get("n_head") or 1)
    head_dim = hf_config.get("head_dim") or width_of(hf_config) // heads
    kv_heads = hf_config.get("num_key_value_heads") or heads
    if kind == "full_attention":
        head_dim = hf_config.get("global_head_dim") or head_dim
        if hf_config.get("attention_k_eq_v"):
            kv_heads = hf_config.get("num_global_key_value_heads") or kv_heads
    if index >= layer_count(hf_config) - hf_config.get("num_kv_shared_layers", 0):
        kv_heads = 0
    window = int(hf_config.get("sliding_window", 0)) if kind == "sliding_attention" else 0
    token_bytes = int(kv_heads * 2 * head_dim) * CACHE_VALUE_BYTES
    return Layer(weights, token_bytes, window, 0, experts, int(heads * 2 * head_dim))
