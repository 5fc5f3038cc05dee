"""BERT, RoBERTa and XLM-R, as embedding or reranking models: their settings and tensor names."""

import re
from typing import Any

from gguf import GGUFWriter, PoolingType

from backends.formats.convertible import POOLING_FILE, kind_after, unconvertible
from backends.formats.model_folder import ModelFolder

NAME = re.compile(
    r"(?:bert\.|roberta\.)?(?:encoder\.layer\.(?P<layer>\d+)\.|embeddings\.)?"
    r"(?P<part>.+)\.(?P<kind>weight|bias)"
)
PARTS = {
    "word_embeddings": "token_embd",
    "position_embeddings": "position_embd",
    "token_type_embeddings": "token_types",
    "LayerNorm": "token_embd_norm",
    "attention.self.query": "attn_q",
    "attention.self.key": "attn_k",
    "attention.self.value": "attn_v",
    "attention.output.dense": "attn_output",
    "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up",
    "output.dense": "ffn_down",
    "output.LayerNorm": "layer_output_norm",
    # A reranker's head, as BERT names it and then as RoBERTa does.
    "pooler.dense": "cls",
    "classifier": "cls.output",
    "classifier.dense": "cls",
    "classifier.out_proj": "cls.output",
}
UNQUANTISED = ("position_embd", "token_types", "cls", "cls.output")
_POOLING = {"pooling_mode_mean_tokens": PoolingType.MEAN, "pooling_mode_cls_token": PoolingType.CLS}


def is_unused(name: str, config: dict[str, Any]) -> bool:
    if "pooler." in name:
        return (kind_after(config), config["model_type"]) != ("reranking", "bert")
    return name.endswith("position_ids") or name.startswith(("cls.", "lm_head."))


def first_position(config: dict[str, Any]) -> int:
    """RoBERTa counts positions from just after its padding token's id."""
    return 0 if config["model_type"] == "bert" else int(config.get("pad_token_id", 1)) + 1


def describe(writer: GGUFWriter, folder: ModelFolder) -> None:
    config = folder.config
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"] - first_position(config))
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config.get("layer_norm_eps", 1e-12))
    writer.add_causal_attention(False)
    writer.add_token_type_count(config.get("type_vocab_size", 2))
    is_reranker = kind_after(config) == "reranking"
    writer.add_pooling_type(PoolingType.RANK if is_reranker else _pooling(folder))


def _pooling(folder: ModelFolder) -> PoolingType:
    # sentence-transformers takes the mean when a model does not say.
    pooling = folder.json(POOLING_FILE) or {"pooling_mode_mean_tokens": True}
    modes = [key for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    steps = folder.path / "modules.json"
    if len(modes) != 1 or modes[0] not in _POOLING:
        raise unconvertible(str(folder.path), "it pools by neither the mean nor the first token")
    if steps.is_file() and b".Dense" in steps.read_bytes():
        raise unconvertible(str(folder.path), "it has a further layer after pooling")
    return _POOLING[modes[0]]
