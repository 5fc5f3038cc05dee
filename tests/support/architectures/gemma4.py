"""Gemma 4, whose full-attention layers have wider heads, and EmbeddingGemma 2, its encoder."""

import numpy as np

from tests.support.architectures import weights
from tests.support.architectures.gemma3 import NORMS
from tests.support.architectures.weights import COMMON, SHARPNESS, RandomModel, layer_types
from tests.support.data import WINDOW

_ROTATED = 0.25  # of a full-attention head
_CONFIG = COMMON | {
    "model_type": "gemma4_unified_text",
    "vocab_size": 388,
    "num_hidden_layers": 4,
    "sliding_window": weights.WINDOW,
    "sliding_window_pattern": 2,
    "global_head_dim": 128,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,  # full-attention layers project keys and values with one matrix
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
    "use_double_wide_mlp": False,
    "enable_moe_block": False,
    "final_logit_softcapping": 30.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention": {
            "rope_type": "proportional",
            "rope_theta": 1e6,
            "partial_rotary_factor": _ROTATED,
        },
    },
}
SHARED_KV = {
    "model_type": "gemma4_text",
    "num_hidden_layers": 6,
    "num_key_value_heads": 1,
    "num_global_key_value_heads": None,
    "attention_k_eq_v": False,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": 388,
}
EXPERTS = {
    "model_type": "gemma4_text",
    "enable_moe_block": True,
    "num_experts": weights.EXPERT_COUNT,
    "top_k_experts": weights.EXPERTS_USED,
    "moe_intermediate_size": 64,
}
_ENCODER = {"attention_k_eq_v": False, "hidden_size_per_layer_input": 32, "embedding_dim": 192}
_MEAN_POOLING = 1


def model(**changes):
    made = _layers("gemma4", _CONFIG | changes)
    config = made.config
    family = config["model_type"].removesuffix("_text")
    made.wrapper = {"model_type": family, "vocab_size": config["vocab_size"]}
    made.keys["final_logit_softcapping"] = config["final_logit_softcapping"]
    # llama.cpp leaves a pair unrotated by dividing its frequency by a huge number.
    pairs = config["global_head_dim"] // 2
    made.top.add("rope_freqs.weight", None, np.where(np.arange(pairs) < pairs * _ROTATED, 1, 1e30))
    if each := config["hidden_size_per_layer_input"]:
        shape = config["vocab_size"], each * config["num_hidden_layers"]
        made.top.linear("per_layer_token_embd", "embed_tokens_per_layer", *shape)
    return made


def embedder(**changes):
    config = _CONFIG | _ENCODER | changes
    made = _layers("gemma-embedding2", config)
    made.keys |= {
        "attention.causal": False,
        "attention.sliding_window": 2 * config["sliding_window"],  # it reaches both ways
        "embedding_length_out": config["embedding_dim"],
        "pooling_type": _MEAN_POOLING,
    }
    made.top.linear("output", "embedding_projection", config["embedding_dim"], made.width)
    return made


def _layers(architecture, config):
    count, each = config["num_hidden_layers"], config["hidden_size_per_layer_input"]
    config["layer_types"] = layer_types(count, config.pop("sliding_window_pattern"))
    made = RandomModel(architecture, config, WINDOW, "language_model.")
    slides = [kind == "sliding_attention" for kind in config["layer_types"]]
    shares = [index >= count - config["num_kv_shared_layers"] for index in range(count)]
    usual = config["num_key_value_heads"]
    kv_heads = [usual if n else config["num_global_key_value_heads"] or usual for n in slides]
    inner = [config["intermediate_size"] << (n and config["use_double_wide_mlp"]) for n in shares]
    made.keys |= {
        "feed_forward_length": inner,
        "embedding_length_per_layer_input": each,
        "attention.head_count_kv": kv_heads,
        "attention.shared_kv_layers": config["num_kv_shared_layers"],
        "attention.sliding_window": config["sliding_window"],
        "attention.sliding_window_pattern": slides,
    }
    for kind, suffix, head in (
        ("full_attention", "", config["global_head_dim"]),
        ("sliding_attention", "_swa", config["head_dim"]),
    ):
        made.keys[f"rope.freq_base{suffix}"] = config["rope_parameters"][kind]["rope_theta"]
        for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
            made.keys[key + suffix] = head
    if each:
        top = made.top
        top.linear("per_layer_model_proj", "per_layer_model_projection", each * count, made.width)
        top.norm("per_layer_proj_norm", "per_layer_projection_norm", each)
    for index in range(count):
        layer = made.layer(index)
        for names in NORMS.items():
            layer.norm(*names)
        _attention(layer, config, slides[index], shares[index], kv_heads[index])
        layer.feed_forward(inner[index])
        layer.add("layer_output_scale.weight", "layer_scalar", layer.normal(1, 0.05, 0.9))
        if config["enable_moe_block"]:
            _experts(layer, config)
        if each:
            layer.linear("inp_gate", "per_layer_input_gate", each, made.width)
            layer.linear("proj", "per_layer_projection", made.width, each)
            layer.norm("post_norm", "post_per_layer_input_norm", gain=0.5)
    return made


def _attention(layer, config, slides, shares_kv, kv_heads):
    head = config["head_dim" if slides else "global_head_dim"]
    own = "qk" if config["attention_k_eq_v"] and not slides else "qkv"
    layer.attention("q" if shares_kv else own, head, kv_heads)
    # Its scores are not divided by the head's size, so the norm's weight does that.
    layer.norm("attn_q_norm", "self_attn.q_norm", head, SHARPNESS / head**0.5)
    if not shares_kv:
        layer.norm("attn_k_norm", "self_attn.k_norm", head)


def _experts(layer, config):
    made, count, inner = layer.model, config["num_experts"], config["moe_intermediate_size"]
    made.keys |= {
        "expert_count": count,
        "expert_used_count": config["top_k_experts"],
        "expert_feed_forward_length": inner,
    }
    layer.linear("ffn_gate_inp", "router.proj", count, made.width, gain=weights.ROUTER_GAIN)
    layer.add("ffn_gate_inp.scale", "router.scale", layer.normal(made.width, 1, made.width**0.5))
    layer.add("ffn_down_exps.scale", "router.per_expert_scale", layer.normal(count, 0.1, 1))
    layer.feed_forward(inner, "_exps", "experts.switch_glu", count)
    halves = [made.gguf.pop(f"{layer.gguf_prefix}ffn_{n}_exps.weight") for n in ("gate", "up")]
    layer.add("ffn_gate_up_exps.weight", None, np.concatenate(halves, axis=1))
    layer.norm("pre_ffw_norm_2", "pre_feedforward_layernorm_2")
    layer.norm("post_ffw_norm_1", "post_feedforward_layernorm_1")
    layer.norm("post_ffw_norm_2", "post_feedforward_layernorm_2")
