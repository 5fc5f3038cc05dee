"""EmbeddingGemma 2's layout, on random weights."""

import numpy as np
import pytest

from backends.engines.llama import ggml_backends
from backends.engines.llama.embedder import LlamaEmbedder
from backends.formats.metadata import kind_of
from backends.protocol.requests import Embed, LoadEncoder
from tests.support.architectures import EMBEDDER
from tests.support.rig import FILLER

TEXTS = ["otter", "the code is 263", FILLER * 8, "say Grüße 🦦"]  # one is past the window


def vectors(embedder, texts):
    data = embedder.embed(Embed(texts, truncates=False), lambda: False).data
    return np.frombuffer(data, np.float32).reshape(len(texts), -1)


def test_a_text_has_the_same_vector_alone_and_among_others(build, on_gpu):
    path = build(EMBEDDER, "llama.cpp")
    assert kind_of(path) == "embedding"
    assert not on_gpu or ggml_backends.gpus()
    together = vectors(LlamaEmbedder(LoadEncoder(str(path), on_gpu)), TEXTS)
    reference = LlamaEmbedder(LoadEncoder(str(path), on_gpu=False))
    alone = np.concatenate([vectors(reference, [text]) for text in TEXTS])
    assert together.shape == (len(TEXTS), 192)  # the projection's width, not the model's
    similarity = together @ alone.T
    assert similarity.diagonal() == pytest.approx(1, abs=1e-3)
    assert np.triu(similarity, 1).max() < 0.9


def test_a_four_bit_file_embeds_much_as_the_whole_one_does(build, on_gpu):
    paths = [build(EMBEDDER, "llama.cpp", quantised=quantised) for quantised in (False, True)]
    whole, rounded = (vectors(LlamaEmbedder(LoadEncoder(str(p), on_gpu)), TEXTS) for p in paths)
    assert (whole @ rounded.T).argmax(axis=1).tolist() == list(range(len(TEXTS)))
