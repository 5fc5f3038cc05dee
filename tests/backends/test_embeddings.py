"""MiniLM, converted and run on llama.cpp, against BERT written out in numpy."""

import math

import numpy as np
import pytest
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from backends.engines.llama.embedder import LlamaEmbedder
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Embed, LoadEncoder

WEATHER = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
TEXTS = [*WEATHER, "Grüße aus Köln, 東京", "SELECT count(*) FROM t_1;", "tea and cake " * 60]


def reference(folder, text):
    weights = load_file(folder / "model.safetensors")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids = tokenizer.encode(text).ids

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": range(len(ids)), "token_type": [0] * len(ids)}
    x = sum(weights[f"embeddings.{kind}_embeddings.weight"][list(at)] for kind, at in rows.items())
    x = norm(x, "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(6)):
        q, k, v = (
            dense(x, f"{layer}.attention.self.{name}").reshape(-1, 12, 32).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        probs = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(32))
        mixed = (probs / probs.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(x, f"{layer}.intermediate.dense")
        wide *= (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
        x = norm(x + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(0) / np.linalg.norm(x.mean(0))


@pytest.fixture(scope="module")
def embed(minilm_gguf):
    embedder = LlamaEmbedder(LoadEncoder(str(minilm_gguf), on_gpu=False))

    def vectors(texts, truncates=False):
        data = embedder.embed(Embed(texts, truncates), lambda: False).data
        return np.frombuffer(data, np.float32).reshape(len(texts), -1)

    return vectors


@pytest.mark.slow
def test_vectors_match_the_original_weights(embed, minilm):
    cosines = [row @ reference(minilm, text) for row, text in zip(embed(TEXTS), TEXTS, strict=True)]
    assert min(cosines) > 0.9999


def test_similarities_are_those_that_sentence_transformers_publishes(embed):
    vectors = embed(WEATHER)
    assert vectors[0] @ vectors[1:].T == pytest.approx([0.6660, 0.1046], abs=0.002)


def test_batching_does_not_change_a_vector_and_length_is_limited(embed):
    assert embed(WEATHER * 20)[-1] @ embed(WEATHER[-1:])[0] > 0.9995
    assert embed(["word " * 9000], truncates=True).shape == (1, 384)
    with pytest.raises(HomespunError, match="512 tokens"):
        embed(["word " * 600])
