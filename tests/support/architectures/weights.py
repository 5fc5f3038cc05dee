"""A model in memory: its settings and its random tensors, under each engine's names."""

from dataclasses import dataclass

import numpy as np

COMMON = {
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
}
WINDOW = 32
# Many are used, and the router is decisive. So when rounding swaps the last expert that is chosen
# for the next one, little changes.
EXPERT_COUNT, EXPERTS_USED, ROUTER_GAIN = 8, 4, 4
# The spread of attention scores. With less, no one token matters; with more, rounding does.
SHARPNESS = 1.5


def layer_types(count, period, other="sliding_attention"):
    return [other if (n + 1) % period else "full_attention" for n in range(count)]


class RandomModel:
    def __init__(self, architecture, config, tokenizer, prefix=""):
        """`tokenizer` is the tiny model that lends its own, with its chat template."""
        self.architecture, self.config, self.tokenizer = architecture, config, tokenizer
        self.width = config["hidden_size"]
        self.gguf, self.mlx, self._prefix = {}, {}, prefix
        self.wrapper = None  # the rest of config.json, if `config` is nested as its text_config
        self.has_vision = False
        self.random = np.random.default_rng(0)
        self.keys = {
            "block_count": config["num_hidden_layers"],
            "context_length": config["max_position_embeddings"],
            "embedding_length": self.width,
            "feed_forward_length": config["intermediate_size"],
            "attention.head_count": config["num_attention_heads"],
            "attention.head_count_kv": config["num_key_value_heads"],
            "attention.key_length": config["head_dim"],
            "attention.value_length": config["head_dim"],
            "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        }
        self.top = Scope(self, "", f"{prefix}model.")
        self.top.linear("token_embd", "embed_tokens", config["vocab_size"], self.width, gain=2)
        self.top.norm("output_norm", "norm")
        if not config["tie_word_embeddings"]:
            head = Scope(self, "", prefix)
            head.linear("output", "lm_head", config["vocab_size"], self.width, gain=2)

    def layer(self, index):
        return Scope(self, f"blk.{index}.", f"{self._prefix}model.layers.{index}.")


@dataclass
class Scope:
    """Adds tensors under a prefix. Each method takes the GGUF name, then mlx-lm's."""

    model: RandomModel
    gguf_prefix: str
    mlx_prefix: str

    def normal(self, shape, spread, mean=0):
        """Values that F16 holds exactly."""
        values = self.model.random.standard_normal(shape, np.float32) * spread + mean
        return values.astype(np.float16).astype(np.float32)

    def add(self, gguf, mlx, values, to_gguf=lambda values: values):
        if gguf:
            self.model.gguf[self.gguf_prefix + gguf] = to_gguf(values)
        if mlx:
            self.model.mlx[self.mlx_prefix + mlx] = values

    def linear(self, gguf, mlx, *shape, gain=1, bias=False, to_gguf=lambda values: values):
        weight = self.normal(shape, gain / shape[-1] ** 0.5)
        self.add(f"{gguf}.weight", f"{mlx}.weight", weight, to_gguf)
        if bias:
            self.add(f"{gguf}.bias", f"{mlx}.bias", self.normal(shape[:-1], 0.1))

    def norm(self, gguf, mlx, size=None, gain=1, stored_less=0):
        weight = self.normal(size or self.model.width, gain / 10, gain - stored_less)
        self.add(f"{gguf}.weight", f"{mlx}.weight", weight, lambda values: values + stored_less)

    def feed_forward(self, inner, gguf="", mlx="mlp", experts=None, bias=False):
        stack, width = (experts,) if experts else (), self.model.width
        shapes = {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
        for part, shape in shapes.items():
            self.linear(f"ffn_{part}{gguf}", f"{mlx}.{part}_proj", *stack, *shape, bias=bias)

    def attention(self, parts="qkv", head=None, kv_heads=None, gain=1, gated=False, bias=False):
        config, width = self.model.config, self.model.width
        head = head or config["head_dim"]
        queries = config["num_attention_heads"] * head
        cached = (kv_heads or config["num_key_value_heads"]) * head
        for part in parts:
            rows, scale = (queries * (1 + gated), gain) if part == "q" else (cached, 1)
            self.linear(
                f"attn_{part}", f"self_attn.{part}_proj", rows, width, gain=scale, bias=bias
            )
        self.linear("attn_output", "self_attn.o_proj", width, queries, bias=bias)
