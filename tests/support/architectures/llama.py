"""Llama: full attention in every layer."""

from tests.support.architectures.weights import COMMON, SHARPNESS, RandomModel
from tests.support.data import HYBRID

_CONFIG = COMMON | {
    "model_type": "llama",
    "vocab_size": 512,
    "num_hidden_layers": 3,
    "rope_theta": 100000.0,
}


def model(**changes):
    config = _CONFIG | changes
    made, head = RandomModel("llama", config, HYBRID), config["head_dim"]
    made.keys |= {"rope.freq_base": config["rope_theta"], "rope.dimension_count": head}
    for index in range(config["num_hidden_layers"]):
        layer = made.layer(index)
        layer.norm("attn_norm", "input_layernorm")
        layer.attention(gain=SHARPNESS)
        layer.norm("ffn_norm", "post_attention_layernorm")
        layer.feed_forward(config["intermediate_size"])
        # llama.cpp rotates neighbouring rows together, and MLX the two halves of a head.
        for name in (f"blk.{index}.attn_q.weight", f"blk.{index}.attn_k.weight"):
            halves = made.gguf[name].reshape(-1, 2, head // 2, made.width)
            made.gguf[name] = halves.swapaxes(1, 2).reshape(-1, made.width)
    return made
