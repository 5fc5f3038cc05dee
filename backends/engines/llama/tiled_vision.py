"""Idefics3's vision on llama.cpp: we cut the tiles, and mtmd only encodes them.

mtmd would enlarge every picture to the largest grid, and takes each marker to be one token.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from backends.engines.base import ImageChunk, Vocabulary
from backends.engines.llama.vision import LlamaVision
from backends.engines.tiling import tokenize_tiled
from backends.formats.gguf_header import read_header
from backends.formats.idefics3 import Preprocessing, preprocessing_in_projector


def open_vision(path: Path, vocabulary: Vocabulary, *arguments: Any) -> LlamaVision:
    """`arguments` are those that `LlamaVision` takes after the path."""
    if settings := preprocessing_in_projector(read_header(path).values):
        return TiledVision(settings, vocabulary, path, *arguments)
    return LlamaVision(path, *arguments)


class TiledVision(LlamaVision):
    most_image_tokens = 1  # mtmd rounds this up to one tile, and so leaves a tile as it is

    def __init__(self, settings: Preprocessing, vocabulary: Vocabulary, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._settings, self._vocabulary = settings, vocabulary

    def tokenize_image(self, image: bytes) -> Iterator[int | ImageChunk]:
        return tokenize_tiled(image, self._settings, self._vocabulary, self._chunk_of)

    def _chunk_of(self, tile: Image.Image) -> ImageChunk:
        tile.save(file := io.BytesIO(), "BMP")
        pieces = list(super().tokenize_image(file.getvalue()))
        return next(piece for piece in pieces if isinstance(piece, ImageChunk))
