"""The start of a model's vocabulary, read with no engine, which tells families apart."""

import contextlib
from pathlib import Path

from backends.formats.gguf_header import read_first_tokens
from backends.formats.model_folder import ModelFolder
from backends.protocol.failure import HomespunError

_COUNT = 4096


def first_tokens(path: Path) -> list[str]:
    """In the order of their ids. Empty if they cannot be read."""
    with contextlib.suppress(HomespunError, OSError, LookupError, TypeError, ValueError, EOFError):
        if not path.is_dir():
            return read_first_tokens(path, _COUNT)
        vocabulary = ModelFolder(path).json("tokenizer.json")["model"]["vocab"]
        if isinstance(vocabulary, dict):
            return sorted(vocabulary, key=vocabulary.__getitem__)[:_COUNT]
        return [token for token, *_ in vocabulary[:_COUNT]]  # Unigram's, with scores
    return []
