"""Converted models are checked against MLX running the original weights."""

import json
import sys

import numpy as np
import pytest

from backends.convert.writer import convert
from backends.engines.base import DecodeInput
from backends.formats.metadata import read_config
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Convert
from backends.sampling.sampler import SamplerState
from tests.support.data import edit_json, needs_mlx, random_model
from tests.support.rig import GREEDY, Rig

TOKENS = np.random.default_rng(1).integers(0, 380, 100).tolist()
SCALED = {"factor": 8.0, "original_max_position_embeddings": 64}


def converted(folder, quantisation="F32"):
    target = folder.with_name(f"{quantisation}.gguf")
    convert(Convert(str(folder), str(target), quantisation), lambda _: None)
    return target


def llama_logits(path):
    with Rig(path, "llama.cpp", device="cpu") as rig:
        rig.engine.prefill(0, TOKENS[:-1], lambda: False)
        rig.engine.step([DecodeInput(0, TOKENS[-1:], SamplerState(GREEDY, 0, []))])
        return rig.engine.logits(0).copy()


@needs_mlx
@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        ("llama", {"shards": 3}),
        ("llama", {"tie_word_embeddings": True}),
        ("llama", {"rope_scaling": {"rope_type": "llama3", **SCALED}}),
        ("mistral", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
        ("qwen2", {}),
        ("qwen3", {}),
        ("qwen3", {"rope_scaling": {"rope_type": "yarn", **SCALED}}),
    ],
)
@pytest.mark.slow
def test_the_converted_model_computes_the_same_logits(tmp_path, model_type, changes):
    import mlx.core as mx
    from mlx_lm.utils import load_model

    folder = random_model(tmp_path / "model", model_type, **changes)
    expected = np.array(load_model(folder)[0](mx.array([TOKENS]))[0, -1])
    assert llama_logits(converted(folder)) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("quantisation", "bits", "likeness"),
    [("F16", 16, 0.9999), ("BF16", 16, 0.999), ("Q8_0", 8.5, 0.99), ("Q4_K_M", 5.2, 0.7)],
)
def test_quantising_shrinks_the_file_and_keeps_its_meaning(tmp_path, quantisation, bits, likeness):
    folder = random_model(tmp_path / "model")
    exact, small = converted(folder), converted(folder, quantisation)
    assert read_config(small).quantisation == quantisation
    assert 32 * small.stat().st_size / exact.stat().st_size == pytest.approx(bits, rel=0.1)
    assert np.corrcoef(llama_logits(small), llama_logits(exact))[0, 1] > likeness
    assert "torch" not in sys.modules


def test_the_generation_config_and_end_tokens_carry_over(tmp_path):
    folder = random_model(tmp_path / "model")
    settings = {"temperature": 0.6, "top_k": 20, "repetition_penalty": 1.05}
    (folder / "generation_config.json").write_text(json.dumps({**settings, "eos_token_id": [7]}))
    with Rig(converted(folder), "llama.cpp") as rig:
        assert rig.scheduler.info.sampling == settings
        assert {7, 385} <= rig.engine.vocabulary.end_tokens


@pytest.mark.parametrize(
    ("file", "changes", "said"),
    [
        ("config.json", {"model_type": "gemma3"}, "architecture is gemma3"),
        ("config.json", {"quantization": {"bits": 4}}, "already quantised"),
        ("config.json", {"rope_scaling": {"type": "longrope"}}, "longrope"),
        ("tokenizer.json", {"pre_tokenizer": None}, "not byte-level BPE"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "differently from the original"),
    ],
)
def test_what_would_come_out_wrong_is_refused(tmp_path, file, changes, said):
    folder = random_model(tmp_path / "model")
    edit_json(folder / file, **changes)
    with pytest.raises(HomespunError, match=f"{said}.*GGUF repository"):
        converted(folder)
