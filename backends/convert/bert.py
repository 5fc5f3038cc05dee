"""BERT-style embedding models: their settings, tensor names and WordPiece tokenizer."""

import re
from pathlib import Path

from gguf import GGUFWriter, PoolingType, TokenType
from tokenizers import Tokenizer

from backends.convert.tokenizer import tokenizes_differently, vocabulary_in
from backends.formats.convertible import POOLING_FILE, unconvertible
from backends.formats.model_folder import ModelFolder

UNUSED = re.compile(r"pooler\.|position_ids|^cls\.")
NAME = re.compile(
    r"(?:bert\.)?(?:encoder\.layer\.(?P<layer>\d+)|embeddings)\.(?P<part>.+)\.(?P<kind>weight|bias)"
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
}
_POOLING = {"pooling_mode_mean_tokens": PoolingType.MEAN, "pooling_mode_cls_token": PoolingType.CLS}
_PROBES = ("Hello, world! It's 9:41, they'll pay $1,234.", "Grüße, café. unbelievably_long 東京")


def describe(writer: GGUFWriter, folder: ModelFolder, rows: int) -> None:
    config = folder.config
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config.get("layer_norm_eps", 1e-12))
    writer.add_causal_attention(False)
    writer.add_token_type_count(config.get("type_vocab_size", 2))
    # sentence-transformers takes the mean when a model does not say.
    pooling = folder.json(POOLING_FILE) or {"pooling_mode_mean_tokens": True}
    modes = [key for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    steps = folder.path / "modules.json"
    if len(modes) != 1 or modes[0] not in _POOLING:
        raise unconvertible(str(folder.path), "it pools by neither the mean nor the first token")
    if steps.is_file() and b".Dense" in steps.read_bytes():
        raise unconvertible(str(folder.path), "it has a further layer after pooling")
    writer.add_pooling_type(_POOLING[modes[0]])
    _add_tokenizer(writer, folder, rows)


def _add_tokenizer(writer: GGUFWriter, folder: ModelFolder, rows: int) -> None:
    source = folder.json("tokenizer.json", required=True)
    ids = source["model"]["vocab"]
    special = {added["content"] for added in source["added_tokens"] if added["special"]}
    # WordPiece marks a word's continuation (##), and llama.cpp its start (▁).
    entries = {
        token: (text, TokenType.CONTROL)
        if text in special
        else (text[2:] if text.startswith("##") else f"▁{text}", TokenType.NORMAL)
        for text, token in ids.items()
    }
    listed = [entries.get(token) or (f"[PAD{token}]", TokenType.UNUSED) for token in range(rows)]
    writer.add_tokenizer_model("bert")
    writer.add_token_list([text for text, _ in listed])
    writer.add_token_types([int(kind) for _, kind in listed])
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_unk_token_id(ids["[UNK]"])
    writer.add_pad_token_id(ids["[PAD]"])
    normaliser = source.get("normalizer") or {}
    lowers, strips = bool(normaliser.get("lowercase")), normaliser.get("strip_accents")
    writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowers)
    writer.add_bool("tokenizer.ggml.normalizer.strip_accents", lowers if strips is None else strips)


def check_tokenizer(file: Path, folder: ModelFolder) -> None:
    original = Tokenizer.from_str(folder.require("tokenizer.json").read_text("utf-8-sig"))
    original.no_padding()
    with vocabulary_in(file) as converted:
        for text in _PROBES:
            if converted.tokenize(text, True, False) != original.encode(text).ids:
                raise tokenizes_differently(folder, text)
