"""Embedding and reranking models: how they are run, and what each family expects."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from backends.formats.gguf_header import read_header
from backends.protocol.cancel import CancelToken
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Embed, LoadEncoder, Priority, Request, Rerank
from backends.protocol.results import Scores, Vectors
from desktop.inference.auxiliary import AuxiliaryRunner
from desktop.inference.pool import ModelPool
from desktop.models.model import Model

R = TypeVar("R")
_WORKING_BYTES = 400_000_000  # the process, its tokenizer and a batch, at EmbeddingGemma 2's shape
_MULTILINGUAL_VOCABULARY = 100_000  # English models have 30,000 to 50,000 tokens


class Prefixes(NamedTuple):
    query: str = ""
    passage: str = ""


_SEARCHING = "Represent this sentence for searching relevant passages: "
# What each family was trained to see first, by a part of its name.
_PREFIXES = {
    "embeddinggemma": Prefixes("task: search result | query: ", "title: none | text: "),
    "nomic-embed": Prefixes("search_query: ", "search_document: "),
    "qwen3-embedding": Prefixes(
        "Instruct: Given a question, retrieve passages that answer it\nQuery:"
    ),
    "e5-": Prefixes("query: ", "passage: "),
    **dict.fromkeys(("arctic-embed2", "embed-m-v2", "embed-l-v2"), Prefixes("query: ")),
    "arctic-embed": Prefixes(_SEARCHING),
    "mxbai-embed": Prefixes(_SEARCHING),
    "-en-v1.5": Prefixes(_SEARCHING),
}


def prefixes_of(model: Model) -> Prefixes:
    return next((row for sign, row in _PREFIXES.items() if sign in model.title.lower()), Prefixes())


@lru_cache(8)
def knows_only_english(path: str) -> bool:
    values = read_header(Path(path)).values
    if isinstance(languages := values.get("general.languages"), list) and languages:
        return languages == ["en"]
    return len(values.get("tokenizer.ggml.tokens", ())) < _MULTILINGUAL_VOCABULARY


class EncoderRunner(AuxiliaryRunner):
    def _planned_bytes(self) -> int:
        return Path(self.model.path).stat().st_size + _WORKING_BYTES

    def _load_request(self, on_gpu: bool) -> LoadEncoder:
        return LoadEncoder(self.model.path, on_gpu, reranks=self.model.kind == "reranking")


class SearchModel(NamedTuple):
    """It is leased from the pool for each call."""

    pool: ModelPool
    model: Model
    priority: Priority

    def embed(self, request: Embed, cancel: CancelToken) -> Vectors:
        return self._run(request, cancel)

    def rerank(self, request: Rerank, cancel: CancelToken) -> Scores:
        return self._run(request, cancel)

    def _run(self, request: Request[R], cancel: CancelToken) -> R:
        with self.pool.acquire(
            EncoderRunner, self.model, LoadOptions(), self.priority, lambda _: None, cancel
        ) as runner:
            return runner.compute(request, lambda _: None, cancel)
