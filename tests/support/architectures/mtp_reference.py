"""Qwen3.5's MTP head in numpy, over a whole sequence at once and with no cache."""

import numpy as np

from tests.support.architectures import qwen35


class ReferenceHead:
    def __init__(self):
        model = qwen35.model()
        self._config, self._output = model.config, model.gguf["output.weight"]
        self._embeddings = model.gguf["token_embd.weight"]
        prefix = f"blk.{model.config['num_hidden_layers']}."
        self._weights = {
            name.removeprefix(prefix).removeprefix("nextn.").removesuffix(".weight"): values
            for name, values in model.gguf.items()
            if name.startswith(prefix)
        }

    def __call__(self, tokens, states, positions):
        """The last token's logits and hidden state. Each token is paired with the state given."""
        weights, size = self._weights, self._config["head_dim"]
        pair = self._norm(self._embeddings[tokens], "enorm"), self._norm(np.array(states), "hnorm")
        stream = np.concatenate(pair, -1) @ weights["eh_proj"].T
        normed = self._norm(stream, "attn_norm")
        query, gate = (weights["attn_q"] @ normed[-1]).reshape(-1, 2, size).swapaxes(0, 1)
        keys, values = (
            (normed @ weights[name].T).reshape(len(tokens), -1, size)
            for name in ("attn_k", "attn_v")
        )
        query = self._rotated(self._norm(query, "attn_q_norm")[None], positions[-1:])[0]
        keys = self._rotated(self._norm(keys, "attn_k_norm"), positions)
        keys, values = (each.repeat(len(query) // each.shape[1], 1) for each in (keys, values))
        scores = np.exp(np.einsum("hd,thd->ht", query, keys) / size**0.5)
        mixed = np.einsum("ht,thd->hd", scores / scores.sum(1, keepdims=True), values)
        last = stream[-1] + weights["attn_output"] @ (mixed / (1 + np.exp(-gate))).ravel()
        normed = self._norm(last, "post_attention_norm")
        gated, up = weights["ffn_gate"] @ normed, weights["ffn_up"] @ normed
        last = last + weights["ffn_down"] @ (gated / (1 + np.exp(-gated)) * up)
        state = self._norm(last, "shared_head_norm")
        return self._output @ state, state

    def _norm(self, values, name):
        mean_square = (values**2).mean(-1, keepdims=True) + self._config["rms_norm_eps"]
        return values / np.sqrt(mean_square) * self._weights[name]

    def _rotated(self, values, positions):
        rope = self._config["rope_parameters"]
        half = int(values.shape[-1] * rope["partial_rotary_factor"]) // 2
        angles = np.outer(positions, rope["rope_theta"] ** (-np.arange(half) / half))[:, None]
        cos, sin = np.cos(angles), np.sin(angles)
        first, second, rest = np.split(values, [half, 2 * half], -1)
        return np.concatenate([first * cos - second * sin, first * sin + second * cos, rest], -1)
