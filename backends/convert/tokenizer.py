"""A byte-level BPE tokenizer as GGUF keys, and the check that llama.cpp reads it the same way."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp
from gguf import GGUFWriter, TokenType

from backends.engines.folder_vocabulary import FolderVocabulary
from backends.engines.llama.library import open_model
from backends.engines.llama.vocabulary import LlamaVocabulary
from backends.formats.convertible import splitting_rule, unconvertible
from backends.formats.metadata import END_TOKENS_KEY
from backends.formats.model_folder import ModelFolder
from backends.protocol.failure import HomespunError

_PROBES = (
    "Hello, world! It's 9:41 and they'll pay $1,234.5678 (or 20000000).",
    "def f(x):\n\tif x <= 10:\r\n        return {'a': [x ** 2]}  # ok\n\n\n",
    "  two spaces, then three   and a trailing one ",
    "Grüße aus Köln. Ça va? Привет, мир. 東京は晴れ。 안녕하세요 مرحبا नमस्ते",
    "🦦🙂 a→b ½ https://example.com/a_b?c=d&e=f CamelCaseName snake_case",
)


def add_tokenizer(
    writer: GGUFWriter, folder: ModelFolder, original: FolderVocabulary, rows: int
) -> None:
    """`rows` is the embedding's height, which is often padded beyond the last token."""
    source = folder.json("tokenizer.json", required=True)
    rule = splitting_rule(source, str(folder.path))
    entries = {token: (text, TokenType.NORMAL) for text, token in source["model"]["vocab"].items()}
    for added in source.get("added_tokens", ()):
        kind = TokenType.CONTROL if added.get("special") else TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    if max(entries) >= rows:
        raise unconvertible(str(folder.path), "its tokenizer has more tokens than its weights")
    listed = [entries.get(token) or (f"[PAD{token}]", TokenType.UNUSED) for token in range(rows)]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(rule)
    writer.add_vocab_size(rows)
    writer.add_token_list([text for text, _ in listed])
    writer.add_token_types([int(kind) for _, kind in listed])
    add_merges(writer, source)
    # Left unset, llama.cpp takes token 11 for both.
    if (bos := original.eos if original.bos is None else original.bos) is not None:
        writer.add_bos_token_id(bos)
    if original.eos is not None:
        writer.add_eos_token_id(original.eos)
    writer.add_add_bos_token(original.wants_bos)
    writer.add_array(END_TOKENS_KEY, sorted(original.end_tokens))
    if template := folder.template():
        writer.add_chat_template(template)


def add_merges(writer: GGUFWriter, source: dict[str, Any]) -> None:
    merges = source["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])


def check_tokenizer(file: Path, folder: ModelFolder, original: FolderVocabulary) -> None:
    markers = " a".join(map(original.token_text, sorted(original.added_tokens)[:300]))
    with vocabulary_in(file) as converted:
        for text in (*_PROBES, markers):
            if converted.encode(text) != original.encode(text):
                raise tokenizes_differently(folder, text)


@contextlib.contextmanager
def vocabulary_in(file: Path) -> Iterator[LlamaVocabulary]:
    params = llama_cpp.llama_model_default_params()
    params.vocab_only = True
    model = open_model(file, params)
    try:
        yield LlamaVocabulary(model)
    finally:
        llama_cpp.llama_model_free(model)


def tokenizes_differently(folder: ModelFolder, text: str) -> HomespunError:
    reason = f"llama.cpp would tokenize {text[:40]!r} differently from the original"
    return unconvertible(str(folder.path), reason)
