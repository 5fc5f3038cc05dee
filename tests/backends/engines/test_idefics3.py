"""A random-weight Idefics3, converted and on MLX, against what transformers gave for it."""

import json

import pytest
from safetensors.numpy import load_file, save_file

from backends.convert.writer import convert
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.requests import Convert
from tests.support.data import ENGINES, edit_json, needs_mlx, reference
from tests.support.idefics3 import asking, random_idefics3
from tests.support.references import check_case
from tests.support.rig import Rig

CASES = reference("tiny-idefics3")


@pytest.fixture
def folder(tmp_path):
    return random_idefics3(tmp_path / "model")


def converted(folder, quantisation="F32"):
    target, projector = folder.with_name("model.gguf"), folder.with_name("mmproj.gguf")
    convert(Convert(str(folder), str(target), quantisation, str(projector)), lambda _: None)
    return target


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_prompts_and_logits_are_those_of_transformers(folder, engine):
    with Rig(folder if engine == "mlx" else converted(folder), engine, device="cpu") as rig:
        for case in CASES:
            check_case(rig, case, 0.002 if engine == "mlx" else 0.02)


def test_a_quantised_model_finds_its_projector_and_ends_at_its_own_token(folder):
    with Rig(converted(folder, "Q8_0"), "llama.cpp", device="cpu") as rig:
        check_case(rig, CASES[1], 0.15)
        vocabulary = rig.engine.vocabulary
        assert vocabulary.encode("<end_of_utterance>")[0] in vocabulary.end_tokens


@needs_mlx
@pytest.mark.slow
def test_a_folder_that_mlx_vlm_quantised_is_read(folder):
    import mlx.core as mx
    import mlx.nn as nn
    from mlx.utils import tree_flatten
    from mlx_vlm.utils import load_model

    model = load_model(folder)
    nn.quantize(model.language_model, group_size=32, bits=8)
    weights = dict(tree_flatten(model.parameters()))
    mx.save_safetensors(str(folder / "model.safetensors"), weights, {"format": "mlx"})
    edit_json(folder / "config.json", quantization={"group_size": 32, "bits": 8})
    with Rig(folder, "mlx", device="cpu") as rig:
        check_case(rig, CASES[1], 0.15)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_smolvlm2s_sparse_config_and_combined_processor_file_are_read(folder, engine):
    config = json.loads((folder / "config.json").read_text())
    text = {
        k: v for k, v in config["text_config"].items() if k not in ("rms_norm_eps", "model_type")
    }
    edit_json(folder / "config.json", model_type="smolvlm", text_config=text)
    settings = {"image_processor": json.loads((folder / "preprocessor_config.json").read_text())}
    (folder / "preprocessor_config.json").unlink()
    (folder / "processor_config.json").write_text(json.dumps(settings))
    with Rig(folder if engine == "mlx" else converted(folder), engine, device="cpu") as rig:
        check_case(rig, CASES[2], 0.02)


def test_a_later_turn_encodes_no_tile_again(folder):
    first = asking(CASES[2]["content"])
    later = (*first, Message.of("assistant", "It is blue."), Message.of("user", "say otter"))
    with Rig(converted(folder), "llama.cpp", device="cpu") as rig:
        length = len(rig.ask(first, max_tokens=1).done.prompt_tokens)
        assert rig.ask(later, max_tokens=1).done.cached_tokens >= length


@pytest.mark.parametrize(
    ("file", "changes", "said"),
    [
        ("config.json", {"vision_config": None}, "both of its parts"),
        ("config.json", {"vision_config": {"hidden_act": "relu"}}, "standard layers"),
        ("config.json", {"text_config": {"model_type": "gemma3"}}, "standard layers"),
        ("preprocessor_config.json", {"image_std": [0, 0, 0]}, "unusable preprocessor_config"),
        ("preprocessor_config.json", {"size": {"longest_edge": 10**6}}, "unusable"),
        ("preprocessor_config.json", {"max_image_size": {"longest_edge": 64}}, "unusable"),
    ],
)
def test_settings_that_would_come_out_wrong_are_refused(folder, file, changes, said):
    edit_json(folder / file, **changes)
    with pytest.raises(HomespunError, match=said):
        converted(folder)


def test_an_encoder_that_lacks_a_tensor_is_refused(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.vision_model.post_layernorm.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(HomespunError, match=r"image encoder has no v\.post_ln"):
        converted(folder)
