"""Whether a model supports vision, and finding a GGUF model's projector (mmproj) file."""

import contextlib
import re
from pathlib import Path

from backends.formats.gguf_header import read_header
from backends.formats.model_config import ModelConfig
from backends.protocol.failure import HomespunError

# Architectures whose language model takes an image as just embeddings and positions.
MLX_VISION_ARCHITECTURES = (
    "qwen3_5",
    "qwen3_5_moe",
    "gemma3",
    "gemma4",
    "gemma4_unified",
    "idefics3",
    "smolvlm",
)
_GENERIC = re.compile(r"mmproj|model|gguf|b?f16|f32|q\d|[0-9k]")


def supports_vision(model: Path, config: ModelConfig, named: str | None = None) -> bool:
    if model.is_dir():
        return config.has_vision and config.architecture in MLX_VISION_ARCHITECTURES
    return projector_for(model, config.width, named) is not None


def preference(name: str) -> tuple[int, str]:
    order = ("-f16", ".f16", "_f16", "bf16", "q8_0")
    return next((n for n, word in enumerate(order) if word in name.lower()), len(order)), name


def is_projector(name: str) -> bool:
    return "mmproj" in name.lower() and name.lower().endswith(".gguf")


def projector_for(model: Path, width: int, named: str | None = None) -> Path | None:
    """The `named` one, else one beside it that has its width and is not named for another model."""
    with contextlib.suppress(HomespunError, OSError):
        # Its width is not compared, because LLaVA's projectors state CLIP's own.
        if named and read_header(Path(named)).values.get("clip.has_vision_encoder"):
            return Path(named)
    try:
        names = [file.name for file in model.parent.iterdir() if is_projector(file.name)]
    except OSError:
        return None
    own = _words(f"{model.parent.name} {model.name}")
    for name in sorted(names, key=lambda name: (-len(_words(name)), preference(name))):
        with contextlib.suppress(HomespunError, OSError):
            values = read_header(model.with_name(name)).values
            fits = values.get("clip.vision.projection_dim", width) == width
            if fits and values.get("clip.has_vision_encoder") and _words(name) <= own:
                return model.with_name(name)
    return None


def _words(name: str) -> set[str]:
    return {word for word in re.findall(r"[^\W_]+", name.lower()) if not _GENERIC.fullmatch(word)}
