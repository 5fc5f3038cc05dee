"""A picture as Idefics3 reads it: a grid of marked tiles, and then the whole of it as one more."""

import io
import math
from collections.abc import Callable, Iterator

from PIL import Image

from backends.engines.base import ImageChunk, Vocabulary
from backends.formats.idefics3 import Preprocessing

_AROUND, _WHOLE = "<fake_token_around_image>", "<global-img>"
_MOST_ENLARGED = 2  # at its own size, small print is misread
_LANCZOS = Image.Resampling.LANCZOS


def tokenize_tiled(
    image: bytes,
    settings: Preprocessing,
    vocabulary: Vocabulary,
    chunk_of: Callable[[Image.Image], ImageChunk],
) -> Iterator[int | ImageChunk]:
    tile, text = settings.tile, ""
    grid = _stretched(Image.open(io.BytesIO(image)).convert("RGB"), settings)
    if max(grid.size) > tile:
        for row, top in enumerate(range(0, grid.height, tile), 1):
            for column, left in enumerate(range(0, grid.width, tile), 1):
                yield from vocabulary.encode(f"{text}{_AROUND}<row_{row}_col_{column}>")
                yield chunk_of(grid.crop((left, top, left + tile, top + tile)))
                text = ""
            text = "\n"
        text = "\n\n"
    yield from vocabulary.encode(text + _AROUND + _WHOLE)
    yield chunk_of(grid.resize((tile, tile), _LANCZOS))
    yield from vocabulary.encode(_AROUND)


def _stretched(image: Image.Image, settings: Preprocessing) -> Image.Image:
    """Scaled in proportion, and then to whole tiles: two steps, as in training."""

    def whole_tiles(pixels: int) -> int:
        return math.ceil(pixels / settings.tile) * settings.tile

    # transformers enlarges even an icon to the longest edge, and every tile costs a CPU seconds.
    long = min(settings.longest_edge, whole_tiles(_MOST_ENLARGED * max(image.size)))
    ratio, is_wide = image.width / image.height, image.width >= image.height
    short = int(long / ratio if is_wide else long * ratio)
    short = max(1, short + short % 2)
    scaled = image.resize((long, short) if is_wide else (short, long), _LANCZOS)
    size = whole_tiles(long), whole_tiles(short * whole_tiles(long) // long)
    return scaled.resize(size if is_wide else (size[1], size[0]), _LANCZOS)
