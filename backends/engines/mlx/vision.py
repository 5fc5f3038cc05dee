"""Vision on MLX: mlx-vlm encodes an image, and the loaded language model takes the embeddings."""

import contextlib
import io
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx_vlm.utils import load_model, load_processor
from PIL import Image

from backends.engines.base import ImageChunk, Vocabulary, unusable_picture


class MlxVision:
    def __init__(self, path: Path, model: Any, vocabulary: Vocabulary) -> None:
        with contextlib.chdir(path):  # the path is globbed
            # Lazily, so its own copy of the language model is never read from the disk.
            self._vlm = load_model(Path(), lazy=True, trust_remote_code=False)
            self._processor = load_processor(Path(), add_detokenizer=False, trust_remote_code=False)
        self._embed = next(
            module for name, module in model.named_modules() if name.endswith(".embed_tokens")
        )
        self._vlm.language_model.model.embed_tokens = self._embed
        self.config = config = self._vlm.config
        self._cell = getattr(config, "image_token_id", None) or config.image_token_index
        around = [getattr(config, f"vision_{end}_token_id", None) for end in ("start", "end")]
        before, after = map(vocabulary.token_text, around)
        self._marker = before + self._processor.image_token + after
        if config.model_type == "gemma3":  # its processor expands the opening token instead
            self._marker = self._processor.boi_token

    def tokenize_image(self, image: bytes) -> list[int | ImageChunk]:
        rgb = Image.open(io.BytesIO(image)).convert("RGB")
        try:
            given = self._processor(text=[self._marker], images=[rgb], add_special_tokens=False)
        except ValueError as error:  # such as for a very thin one
            raise unusable_picture(str(error)) from None
        inputs = {key: mx.array(value) for key, value in given.items() if key != "attention_mask"}
        tokens: list[int] = inputs["input_ids"][0].tolist()
        first, cells = tokens.index(self._cell), tokens.count(self._cell)
        features = self._vlm.get_input_embeddings(**inputs)  # lazy: evaluated at prefill
        embeddings = features.inputs_embeds[0]
        # Some families scale embeddings here, and mlx-lm will do that again.
        pair = mx.stack([embeddings[0], self._embed(mx.array(tokens[0]))])
        scaled, plain = mx.abs(pair).astype(mx.float32).sum(axis=1)
        encoded = (embeddings[first : first + cells] * (plain / scaled)).astype(embeddings.dtype)
        grid, positions = None, cells
        if features.position_ids is not None and features.position_ids.ndim == 3:
            grid = features.position_ids[:, 0, first : first + cells].astype(mx.int32) - first
            positions = int(grid.max().item()) + 1
        chunk = ImageChunk(cells, positions, grid, encoded)
        return [*tokens[:first], chunk, *tokens[first + cells :]]
