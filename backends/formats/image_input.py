"""What a GGUF projector needs of a picture and of the batch, where llama.cpp leaves that to us."""

import math
from dataclasses import dataclass
from pathlib import Path

from backends.formats.gguf_header import read_header

_GEMMA_4_TOKENS = 280  # its own processor's budget; llama.cpp's would be from 70 to 1,120
_OTHER_TWO_WAY_TOKENS = {"deepseek4v": 384, "sensenova_u1": 1024}


@dataclass(frozen=True)
class ImageInput:
    # With two-way attention, a picture's tokens must share one micro-batch. 0 if it may be cut.
    batch: int = 0
    square: int = 0  # the side that every picture is stretched to, in pixels
    token_side: int = 0  # or the pixels along one token, if a picture is scaled to fill `batch`
    margin: str = ""  # the text on both sides of a picture

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        """The size that the model's own processor gives a picture."""
        if self.square:
            return self.square, self.square
        if not (side := self.token_side):
            return width, height
        scale = math.sqrt(self.batch * side**2 / (width * height))
        across, down = (min(self.batch, max(1, int(scale * n / side))) for n in (width, height))
        return across * side, down * side


def image_input(projector: Path) -> ImageInput:
    values = read_header(projector).values
    kind = values.get("clip.vision.projector_type") or values.get("clip.projector_type", "")
    patch = values.get("clip.vision.patch_size") or 1
    pooling = values.get("clip.vision.projector.scale_factor")
    if kind == "gemma3":
        side = values.get("clip.vision.image_size", 0)
        return ImageInput((side // patch // (pooling or 4)) ** 2, square=side, margin="\n\n")
    if kind in ("gemma4v", "gemma4uv"):
        return ImageInput(_GEMMA_4_TOKENS, token_side=patch * (pooling or 3))
    return ImageInput(_OTHER_TWO_WAY_TOKENS.get(kind, 0))
