"""Idefics3, which SmolVLM is: a Llama that is given a picture as tiles, by a SigLIP encoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ARCHITECTURES = ("idefics3", "smolvlm")
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")

# A nested config leaves out what equals transformers' defaults.
_TEXT_DEFAULTS = {
    "model_type": "llama",
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
}
_VISION_DEFAULTS = {
    "hidden_size": 1152,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 16,
    "image_size": 224,
    "patch_size": 32,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
_LONGEST_EDGE = 4096  # transformers' own limit


def is_idefics3(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") in ARCHITECTURES


def text_config(config: dict[str, Any]) -> dict[str, Any]:
    return config | _TEXT_DEFAULTS | (config.get("text_config") or {})


def vision_config(config: Mapping[str, Any]) -> dict[str, Any]:
    merge = {"scale_factor": config.get("scale_factor", 2)}
    return _VISION_DEFAULTS | (config.get("vision_config") or {}) | merge


def is_vision_tensor(name: str) -> bool:
    return name.removeprefix("model.").startswith(("vision_model.", "connector."))


@dataclass(frozen=True)
class Preprocessing:
    """Raises `ValueError` for settings that no picture could be read with."""

    tile: int  # pixels along a side
    longest_edge: int
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def __post_init__(self) -> None:
        if not 0 < self.tile <= self.longest_edge <= _LONGEST_EDGE:
            raise ValueError(f"tiles of {self.tile} pixels in an edge of {self.longest_edge}")
        if not len(self.mean) == len(self.deviation) == 3 or not all(self.deviation):
            raise ValueError("a mean and a deviation are needed for each of three colours")


def preprocessing(settings: Mapping[str, Any], config: Mapping[str, Any]) -> Preprocessing:
    """`settings` are the image processor's."""
    tile = int(settings["max_image_size"]["longest_edge"])
    if tile != (encoded := vision_config(config)["image_size"]):
        raise ValueError(f"tiles of {tile} pixels for an encoder of {encoded}")
    splits = settings.get("do_image_splitting", True)
    mean, deviation = (
        tuple(map(float, settings.get(key, (0.5,) * 3))) for key in ("image_mean", "image_std")
    )
    longest_edge = max(tile, int(settings["size"]["longest_edge"])) if splits else tile
    return Preprocessing(tile, longest_edge, mean, deviation)


def preprocessing_in_projector(values: Mapping[str, Any]) -> Preprocessing | None:
    """None for another family's projector, or one that does not say how it tiles."""
    if values.get("clip.projector_type") != "idefics3":
        return None
    try:
        return Preprocessing(
            int(values["clip.vision.image_size"]),
            int(values["clip.vision.preproc_image_size"]),
            tuple(values["clip.vision.image_mean"]),
            tuple(values["clip.vision.image_std"]),
        )
    except (KeyError, TypeError, ValueError):
        return None
