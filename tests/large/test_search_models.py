"""RoBERTa and XLM-R search models, converted, against transformers."""

import numpy as np
import pytest

from backends.engines.llama.embedder import LlamaEmbedder
from backends.engines.llama.reranker import LlamaReranker
from backends.formats.metadata import kind_of
from backends.protocol.requests import Embed, LoadEncoder, Rerank
from bootstrap import assets
from desktop.inference.search_models import knows_only_english
from tests.support.data import reference
from tests.support.needs import fetched
from tests.support.references import converted

RECORD = reference("search")


def results(path):
    request, queries, texts = LoadEncoder(str(path), False), RECORD["queries"], RECORD["texts"]
    if kind_of(path) == "reranking":
        reranker = LlamaReranker(request)
        return np.array([reranker.rerank(Rerank(q, texts), lambda: False).logits for q in queries])
    data = LlamaEmbedder(request).embed(Embed(queries + texts, True), lambda: False).data
    vectors = np.frombuffer(data, np.float32).reshape(len(queries + texts), -1)
    return vectors[: len(queries)] @ vectors[len(queries) :].T


@pytest.mark.parametrize("folder", assets.MORE_SEARCH_MODELS, ids=lambda path: path.name)
def test_at_the_default_quantisation_it_matches_transformers(folder, tmp_path):
    with converted(fetched(folder, "--test --large"), tmp_path, "Q8_0") as path:
        tolerance = 0.1 if kind_of(path) == "reranking" else 0.01
        assert results(path) == pytest.approx(
            np.array(RECORD["models"][folder.name]), abs=tolerance
        )
        assert knows_only_english(str(path)) == folder.name.endswith("english")
