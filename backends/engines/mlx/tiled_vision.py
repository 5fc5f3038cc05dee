"""Idefics3's vision on MLX: we cut the tiles, and mlx-vlm only encodes them."""

import contextlib
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_vlm.utils import load_model
from PIL import Image

from backends.engines.base import ImageChunk, Vocabulary
from backends.engines.tiling import tokenize_tiled
from backends.formats.model_folder import ModelFolder


class TiledVision:
    def __init__(self, path: Path, model: Any, vocabulary: Vocabulary) -> None:
        self._settings, self._vocabulary = ModelFolder(path).preprocessing(), vocabulary
        with contextlib.chdir(path):  # the path is globbed
            # Lazily, so its own copy of the language model is never read from the disk.
            vlm = load_model(Path(), lazy=True, trust_remote_code=False)
        self.config, self._encoder, self._connector = vlm.config, vlm.vision_model, vlm.connector
        self._dtype = model.model.norm.weight.dtype  # float32, if it was widened for the CPU
        self._encoder.set_dtype(self._dtype)
        self._connector.set_dtype(self._dtype)
        # mlx-vlm leaves this one norm at MLX's default.
        self._encoder.post_layernorm.eps = self.config.vision_config.layer_norm_eps

    def tokenize_image(self, image: bytes) -> list[int | ImageChunk]:
        return list(tokenize_tiled(image, self._settings, self._vocabulary, self._chunk_of))

    def _chunk_of(self, tile: Image.Image) -> ImageChunk:
        pixels = (np.asarray(tile) / 255 - self._settings.mean) / self._settings.deviation
        patches = self._encoder(mx.array(pixels[None].astype(np.float32), self._dtype))[0]
        embeddings = self._connector(patches)[0]  # lazy: evaluated at prefill
        return ImageChunk(len(embeddings), len(embeddings), None, embeddings)
