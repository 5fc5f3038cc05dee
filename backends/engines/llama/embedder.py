"""An embedding model on llama.cpp."""

from collections.abc import Callable

import llama_cpp
import numpy as np

from backends.engines.llama.encoder import Encoded, LlamaEncoder
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Embed, LoadEncoder
from backends.protocol.results import Vectors


class LlamaEmbedder:
    def __init__(self, request: LoadEncoder) -> None:
        self.encoder = LlamaEncoder(request)
        if self.encoder.pooling not in (1, 2, 3):  # mean, first or last
            message = f"{request.path} gives no single vector for a text."
            raise HomespunError("bad_model", message, "Choose another embedding model.")
        self._width = llama_cpp.llama_model_n_embd_out(self.encoder.model)

    def embed(self, request: Embed, stopped: Callable[[], bool]) -> Vectors:
        texts = [Encoded(self._tokens(text, request.truncates)) for text in request.texts]
        vectors = self.encoder.pooled(texts, self._width, stopped)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return Vectors(vectors.tobytes(), sum(len(each.tokens) for each in texts))

    def _tokens(self, text: str, truncates: bool) -> list[int]:
        longest, most = self.encoder.longest, self.encoder.most_characters
        tokens = self.encoder.vocabulary.tokenize(
            text[:most], add_special=True, parse_special=False
        )
        if (len(tokens) > longest or len(text) > most) and not truncates:
            message = f"A text is longer than the {longest:,} tokens that this model takes."
            raise HomespunError("too_long", message, "Send it in parts.")
        if not tokens:
            raise HomespunError("input", "A text is empty.", "Leave it out.")
        return tokens[:-1][: longest - 1] + tokens[-1:]
