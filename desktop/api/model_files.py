"""What a model's files say of it, kept until they change, since clients list models often."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from backends.formats import projectors
from backends.formats.gguf_header import read_header
from backends.formats.metadata import read_config
from backends.formats.model_config import ModelConfig
from desktop.models.model import Model

_LONGEST_SEARCH_TEXT = 2048  # tokens; the engine's limit for an encoder
_VOCABULARY_BYTES = 8 << 20  # from the start of its file


def modified_at(model: Model) -> float:
    try:
        return Path(model.path).stat().st_mtime
    except OSError:
        return 0


def config_of(model: Model) -> ModelConfig:
    """Of a chat model."""
    return _config(model.path, model.projector, modified_at(model))


def header_values(model: Model) -> dict[str, Any]:
    """A GGUF file's, up to its vocabulary. Any other model has none."""
    is_gguf = model.engine == "llama.cpp" and Path(model.path).is_file()
    return read_header(Path(model.path), peek=True).values if is_gguf else {}


def search_context(model: Model) -> int | None:
    """The most tokens of one text that an embedding or reranking model reads."""
    values = header_values(model)
    trained = values.get(f"{values.get('general.architecture')}.context_length")
    return min(trained, _LONGEST_SEARCH_TEXT) if isinstance(trained, int) else None


def supports_vision(model: Model) -> bool:
    config = config_of(model)
    is_folder = Path(model.path).is_dir()
    return (
        projectors.supports_vision(Path(model.path), config)
        if is_folder
        else bool(config.projector_bytes)
    )


def fills_in_the_middle(model: Model) -> bool:
    return _has_fim_tokens(Path(model.path), modified_at(model))


@lru_cache(256)
def _has_fim_tokens(path: Path, _modified_at: float) -> bool:
    with (path / "tokenizer.json" if path.is_dir() else path).open("rb") as file:
        start = file.read(_VOCABULARY_BYTES)
    return b"fim_prefix" in start or "fim▁begin".encode() in start


@lru_cache(256)
def _config(path: str, projector: str | None, _modified_at: float) -> ModelConfig:
    return read_config(Path(path), projector)
