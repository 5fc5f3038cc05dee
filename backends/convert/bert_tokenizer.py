"""The three tokenizers of BERT's family as GGUF keys: WordPiece, Unigram and byte-level BPE."""

import base64
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, TokenType
from tokenizers import Tokenizer

from backends.convert.tokenizer import add_merges, tokenizes_differently, vocabulary_in
from backends.formats.model_folder import ModelFolder

_PROBES = ("Hello, world! It's 9:41, they'll pay $1,234.", "Grüße, café. unbelievably_long 東京")
_UNIGRAM_PROBES = ("Привет,  мир.\nمرحبا بالعالم ﬁ ½ Ａ",)
_Source = dict[str, Any]


def add_tokenizer(writer: GGUFWriter, folder: ModelFolder, rows: int) -> None:
    source = folder.json("tokenizer.json", required=True)
    describe = {"WordPiece": _word_piece, "Unigram": _unigram}.get(source["model"]["type"], _bpe)
    entries = {n: (text, TokenType.NORMAL) for n, text in describe(writer, source, rows).items()}
    special = {each["content"]: each["id"] for each in source["added_tokens"] if each["special"]}
    entries |= {token: (text, TokenType.CONTROL) for text, token in special.items()}
    listed = [entries.get(token) or (f"[PAD{token}]", TokenType.UNUSED) for token in range(rows)]
    writer.add_token_list([text for text, _ in listed])
    writer.add_token_types([int(kind) for _, kind in listed])
    is_bert = "[CLS]" in special
    names = ("[CLS]", "[SEP]", "[UNK]", "[PAD]") if is_bert else ("<s>", "</s>", "<unk>", "<pad>")
    start, end, unknown, padding = (special[name] for name in names)
    writer.add_bos_token_id(start)
    writer.add_sep_token_id(end)
    writer.add_unk_token_id(unknown)
    writer.add_pad_token_id(padding)
    if describe is not _word_piece:
        writer.add_eos_token_id(end)
        writer.add_add_bos_token(True)
        writer.add_add_eos_token(True)
        writer.add_add_sep_token(True)


def _word_piece(writer: GGUFWriter, source: _Source, rows: int) -> dict[int, str]:
    writer.add_tokenizer_model("bert")
    normaliser = source.get("normalizer") or {}
    lowers, strips = bool(normaliser.get("lowercase")), normaliser.get("strip_accents")
    writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowers)
    writer.add_bool("tokenizer.ggml.normalizer.strip_accents", lowers if strips is None else strips)
    # WordPiece marks a word's continuation (##), and llama.cpp its start (▁).
    return {
        token: text[2:] if text.startswith("##") else f"▁{text}"
        for text, token in source["model"]["vocab"].items()
    }


def _unigram(writer: GGUFWriter, source: _Source, rows: int) -> dict[int, str]:
    vocabulary, normaliser = source["model"]["vocab"], source.get("normalizer") or {}
    writer.add_tokenizer_model("t5")
    writer.add_token_scores([score for _, score in vocabulary] + [0.0] * (rows - len(vocabulary)))
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    for step in normaliser.get("normalizers", [normaliser]):
        if table := step.get("precompiled_charsmap"):
            writer.add_precompiled_charsmap(base64.b64decode(table))
    return {token: text for token, (text, _) in enumerate(vocabulary)}


def _bpe(writer: GGUFWriter, source: _Source, rows: int) -> dict[int, str]:
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("roberta-bpe")
    add_merges(writer, source)
    return {token: text for text, token in source["model"]["vocab"].items()}


def check_tokenizer(file: Path, folder: ModelFolder) -> None:
    original = Tokenizer.from_str(folder.require("tokenizer.json").read_text("utf-8-sig"))
    original.no_padding()
    is_unigram = type(original.model).__name__ == "Unigram"
    with vocabulary_in(file) as converted:
        for text in _PROBES + _UNIGRAM_PROBES * is_unigram:
            if converted.tokenize(text, True, False) != original.encode(text).ids:
                raise tokenizes_differently(folder, text)
