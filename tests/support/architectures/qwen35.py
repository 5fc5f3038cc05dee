"""Qwen3.5 and 3.8: three recurrent layers to each attention layer, an MTP block, and vision."""

import numpy as np

from tests.support.architectures import weights
from tests.support.architectures.weights import COMMON, SHARPNESS, RandomModel, Scope, layer_types
from tests.support.data import HYBRID

_CONFIG = COMMON | {
    "vocab_size": 512,
    "num_hidden_layers": 4,
    "mtp_num_hidden_layers": 1,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "tie_word_embeddings": False,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [3, 3, 2],
    },
}
EXPERTS = {
    "num_experts": weights.EXPERT_COUNT,
    "num_experts_per_tok": weights.EXPERTS_USED,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
}


def model(**changes):
    config = _CONFIG | changes
    count, has_experts = config["num_hidden_layers"], "num_experts" in config
    family = "qwen3_5_moe" if has_experts else "qwen3_5"
    kinds = layer_types(count, config["full_attention_interval"], "linear_attention")
    config |= {"model_type": f"{family}_text", "layer_types": kinds}
    made = RandomModel("qwen35moe" if has_experts else "qwen35", config, HYBRID, "language_model.")
    made.wrapper = {"model_type": family}
    made.has_vision = made.width == COMMON["hidden_size"]  # the width of tiny-hybrid's tower
    made.keys |= _keys(config)
    for index, kind in enumerate(kinds):
        _block(made.layer(index), config, kind)
    if config["mtp_num_hidden_layers"]:
        _block(Scope(made, f"blk.{count}.", "mtp.layers.0."), config, "full_attention")
        head = Scope(made, f"blk.{count}.nextn.", "mtp.")
        head.linear("eh_proj", "fc", made.width, 2 * made.width)
        head.norm("enorm", "pre_fc_norm_embedding")
        head.norm("hnorm", "pre_fc_norm_hidden")
        head.norm("shared_head_norm", "norm")
    return made


def _keys(config):
    rope, drafting = config["rope_parameters"], config["mtp_num_hidden_layers"]
    keys = {
        "block_count": config["num_hidden_layers"] + drafting,
        "nextn_predict_layers": drafting,
        "full_attention_interval": config["full_attention_interval"],
        "rope.freq_base": rope["rope_theta"],
        "rope.dimension_count": int(config["head_dim"] * rope["partial_rotary_factor"]),
        "rope.dimension_sections": [*rope["mrope_section"], 0],
        "ssm.conv_kernel": config["linear_conv_kernel_dim"],
        "ssm.state_size": config["linear_key_head_dim"],
        "ssm.group_count": config["linear_num_key_heads"],
        "ssm.time_step_rank": config["linear_num_value_heads"],
        "ssm.inner_size": config["linear_num_value_heads"] * config["linear_value_head_dim"],
    }
    if "num_experts" in config:
        keys |= {
            "expert_count": config["num_experts"],
            "expert_used_count": config["num_experts_per_tok"],
            "expert_feed_forward_length": config["moe_intermediate_size"],
            "expert_shared_feed_forward_length": config["shared_expert_intermediate_size"],
        }
    return keys


def _block(layer, config, kind):
    layer.norm("attn_norm", "input_layernorm")
    layer.norm("post_attention_norm", "post_attention_layernorm")
    if kind == "linear_attention":
        _delta_net(Scope(layer.model, layer.gguf_prefix, f"{layer.mlx_prefix}linear_attn."), config)
    else:
        layer.attention(gated=True)
        layer.norm("attn_q_norm", "self_attn.q_norm", config["head_dim"], SHARPNESS)
        layer.norm("attn_k_norm", "self_attn.k_norm", config["head_dim"])
    if not (experts := config.get("num_experts")):
        layer.feed_forward(config["intermediate_size"])
        return
    width = config["hidden_size"]
    layer.linear("ffn_gate_inp", "mlp.gate", experts, width, gain=weights.ROUTER_GAIN)
    layer.feed_forward(config["moe_intermediate_size"], "_exps", "mlp.switch_mlp", experts)
    layer.linear("ffn_gate_inp_shexp", "mlp.shared_expert_gate", 1, width, to_gguf=np.ravel)
    layer.feed_forward(config["shared_expert_intermediate_size"], "_shexp", "mlp.shared_expert")


def _delta_net(layer, config):
    groups, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    keys, values = groups * config["linear_key_head_dim"], heads * config["linear_value_head_dim"]
    width, channels = config["hidden_size"], 2 * keys + values

    def tiled(rows):
        """MLX keeps a key head's value heads together, and llama.cpp deals them out in turn."""
        grouped = rows.reshape(groups, heads // groups, -1)
        return grouped.swapaxes(0, 1).reshape(rows.shape)

    def tiled_values(rows):
        return np.concatenate([rows[: 2 * keys], tiled(rows[2 * keys :])])

    layer.linear("attn_qkv", "in_proj_qkv", channels, width, to_gguf=tiled_values)
    layer.linear("attn_gate", "in_proj_z", values, width, to_gguf=tiled)
    layer.linear("ssm_alpha", "in_proj_a", heads, width, to_gguf=tiled)
    layer.linear("ssm_beta", "in_proj_b", heads, width, to_gguf=tiled)
    layer.linear("ssm_out", "out_proj", width, values, to_gguf=lambda rows: tiled(rows.T).T)
    layer.norm("ssm_norm", "norm", config["linear_value_head_dim"])
    kernel = layer.normal((channels, config["linear_conv_kernel_dim"], 1), 0.5)
    layer.add("ssm_conv1d.weight", "conv1d.weight", kernel, lambda rows: tiled_values(rows[..., 0]))
    layer.add("ssm_dt.bias", "dt_bias", layer.normal(heads, 0.1), tiled)
    # A slow decay, so that the state remembers the start of a test's chat.
    layer.add("ssm_a", "A_log", layer.normal(heads, 0.5, -5), lambda logs: -np.exp(tiled(logs)))
