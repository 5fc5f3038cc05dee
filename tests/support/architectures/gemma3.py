"""Gemma 3 as its 4B is published: five sliding layers to each full one, and no `layer_types`."""

from tests.support.architectures import weights
from tests.support.architectures.weights import COMMON, SHARPNESS, RandomModel
from tests.support.data import WINDOW

_CONFIG = COMMON | {
    "model_type": "gemma3_text",
    "vocab_size": 388,
    "num_hidden_layers": 6,
    "sliding_window": weights.WINDOW,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
NORMS = {
    "attn_norm": "input_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}


def model(**changes):
    config = _CONFIG | changes
    head = config["query_pre_attn_scalar"] = config["head_dim"]
    made = RandomModel("gemma3", config, WINDOW, "language_model.")
    made.wrapper = {"model_type": "gemma3", "vocab_size": config["vocab_size"]}
    made.keys |= {
        "attention.sliding_window": config["sliding_window"],
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
        "rope.scaling.type": "linear",
        "rope.scaling.factor": config["rope_scaling"]["factor"],
    }
    # Its norms multiply by one more than their weights. A GGUF has that added already.
    made.top.norm("output_norm", "norm", stored_less=1)
    for index in range(config["num_hidden_layers"]):
        layer = made.layer(index)
        for names in NORMS.items():
            layer.norm(*names, stored_less=1)
        layer.attention()
        layer.norm("attn_q_norm", "self_attn.q_norm", head, SHARPNESS, stored_less=1)
        layer.norm("attn_k_norm", "self_attn.k_norm", head, stored_less=1)
        layer.feed_forward(config["intermediate_size"])
    return made
