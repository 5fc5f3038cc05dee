"""gpt-oss: attention sinks, a sliding window in every other layer, YaRN, and biased experts."""

from tests.support.architectures import weights
from tests.support.architectures.weights import COMMON, RandomModel, layer_types
from tests.support.data import HYBRID

_CONFIG = COMMON | {
    "model_type": "gpt_oss",
    "vocab_size": 512,
    "num_hidden_layers": 4,
    "intermediate_size": 64,
    "num_local_experts": weights.EXPERT_COUNT,
    "num_experts_per_tok": weights.EXPERTS_USED,
    "sliding_window": weights.WINDOW,
    "tie_word_embeddings": False,
    "rope_theta": 150000.0,
    "rope_scaling": {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 4096},
}


def model(**changes):
    config = _CONFIG | changes
    config["layer_types"] = layer_types(config["num_hidden_layers"], 2)
    made, yarn = RandomModel("gpt-oss", config, HYBRID), config["rope_scaling"]
    experts, inner = config["num_local_experts"], config["intermediate_size"]
    made.keys |= {
        "attention.sliding_window": config["sliding_window"],
        "expert_count": experts,
        "expert_used_count": config["num_experts_per_tok"],
        "expert_feed_forward_length": inner,
        "rope.freq_base": config["rope_theta"],
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": yarn["factor"],
        "rope.scaling.original_context_length": yarn["original_max_position_embeddings"],
    }
    for index in range(config["num_hidden_layers"]):
        layer = made.layer(index)
        layer.norm("attn_norm", "input_layernorm")
        layer.attention(gain=weights.SHARPNESS, bias=True)
        # High enough to take a fair share from a window's worth of tokens.
        sinks = layer.normal(config["num_attention_heads"], 1, 3)
        layer.add("attn_sinks.weight", "self_attn.sinks", sinks)
        layer.norm("post_attention_norm", "post_attention_layernorm")
        layer.linear(
            "ffn_gate_inp", "mlp.router", experts, made.width, gain=weights.ROUTER_GAIN, bias=True
        )
        layer.feed_forward(inner, "_exps", "mlp.experts", experts, bias=True)
    return made
