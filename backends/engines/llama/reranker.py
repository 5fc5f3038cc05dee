"""A cross-encoder on llama.cpp. It reads a query and a text together, and scores the pair."""

import re
from collections.abc import Callable
from pathlib import Path

import llama_cpp
import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize
from numpy.typing import NDArray

from backends.engines.llama.encoder import Encoded, LlamaEncoder
from backends.formats.gguf_header import GgufTensor, read_header
from backends.formats.metadata import gguf_kind
from backends.protocol.failure import HomespunError
from backends.protocol.requests import LoadEncoder, Rerank
from backends.protocol.results import Scores

_QUERY, _DOCUMENT = "{query}", "{document}"


class LlamaReranker:
    def __init__(self, request: LoadEncoder) -> None:
        path = Path(request.path)
        header = read_header(path)
        if gguf_kind(header) != "reranking":
            message = f"{path} gives no score for a question and a passage."
            raise HomespunError("bad_model", message, "Choose another reranking model.")
        self.encoder = LlamaEncoder(request, llama_cpp.LLAMA_POOLING_TYPE_RANK)
        self._template = self._pair_template()
        # Qwen's gives the probability of "yes". The others give a logit.
        self._gives_logits = not str(header.values["general.architecture"]).startswith("qwen")
        self._segments = None
        if header.values.get("tokenizer.ggml.model") == "bert":
            width = llama_cpp.llama_model_n_embd(self.encoder.model)
            self._segments = _Segments.of(path, header.tensors, width)

    def _pair_template(self) -> list[list[int] | str]:
        """Fixed tokens, with the two places for text between them."""
        vocabulary = self.encoder.vocabulary
        if own := llama_cpp.llama_model_chat_template(self.encoder.model, b"rerank"):
            pieces = re.split(r"(\{query\}|\{document\})", own.decode())
            return [p if p in (_QUERY, _DOCUMENT) else vocabulary.encode(p) for p in pieces]
        marks = vocabulary.tokenize("", add_special=True, parse_special=False)
        start, end = marks[:-1], marks[-1:]
        is_roberta = [*map(vocabulary.token_bytes, end)] == [b"</s>"]
        return [start, _QUERY, end * (2 if is_roberta else 1), _DOCUMENT, end]

    def rerank(self, request: Rerank, stopped: Callable[[], bool]) -> Scores:
        room = self.encoder.longest - sum(len(p) for p in self._template if isinstance(p, list))
        query = self._tokens(request.query)[-(room // 2) :]
        pairs = [self._pair(query, self._tokens(t)[: room - len(query)]) for t in request.texts]
        scores = self.encoder.pooled(pairs, 1, stopped)[:, 0].astype(np.float64)
        if not self._gives_logits:
            scores = np.clip(scores, 1e-9, 1 - 1e-9)
            scores = np.log(scores / (1 - scores))
        return Scores(scores.tolist(), sum(len(each.tokens) for each in pairs))

    def _tokens(self, text: str) -> list[int]:
        text = text[: self.encoder.most_characters]
        return self.encoder.vocabulary.tokenize(text, add_special=False, parse_special=False)

    def _pair(self, query: list[int], document: list[int]) -> Encoded:
        tokens: list[int] = []
        second = 0
        for piece in self._template:
            second = len(tokens) if piece == _DOCUMENT else second
            tokens += piece if isinstance(piece, list) else query if piece == _QUERY else document
        return Encoded(
            tokens, self._segments.embeddings(tokens, second) if self._segments else None
        )


class _Segments:
    """BERT tells the query from the text by a segment embedding. llama.cpp adds the first segment's
    to every token, so it is given input embeddings that hold the difference."""

    def __init__(self, path: Path, tokens: GgufTensor, types: GgufTensor, width: int) -> None:
        self._path, self._tokens, self._width = path, tokens, width
        first, second = self._rows(types, [0, 1])
        self._difference = second - first

    @classmethod
    def of(cls, path: Path, tensors: dict[str, GgufTensor], width: int) -> "_Segments | None":
        types = tensors.get("token_types.weight")
        has_two = types and types.values >= 2 * width
        return cls(path, tensors["token_embd.weight"], types, width) if types and has_two else None

    def embeddings(self, tokens: list[int], second: int) -> NDArray[np.float32]:
        rows = self._rows(self._tokens, tokens)
        rows[second:] += self._difference
        return rows

    def _rows(self, tensor: GgufTensor, numbers: list[int]) -> NDArray[np.float32]:
        kind = GGMLQuantizationType(tensor.ggml_type)
        block_values, block_bytes = GGML_QUANT_SIZES[kind]
        shape = tensor.values // self._width, self._width // block_values * block_bytes
        stored = np.memmap(self._path, np.uint8, "r", tensor.start, shape)
        return np.array(dequantize(np.array(stored[numbers]), kind), np.float32)
