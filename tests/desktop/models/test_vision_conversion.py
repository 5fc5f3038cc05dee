"""A safetensors vision model becomes two GGUF files, which come and go as one model."""

import shutil
from pathlib import Path

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.models.model import ModelChoice
from desktop.models.overview import overview_of
from tests.support.cli import homespun_json
from tests.support.data import files_of, random_model, reference
from tests.support.idefics3 import drawn, outline, random_idefics3


@pytest.fixture
def folder(tmp_path):
    return random_idefics3(tmp_path / "vlm")


@pytest.mark.slow
def test_by_its_name_it_is_fetched_converted_shown_a_picture_and_removed(hub, registry, folder):
    unwanted = {"onnx/vision_encoder.onnx": b"1", "processing.py": b"1", "merges.txt": b"1"}
    hub.repositories["org/vlm"] = files_of(folder) | unwanted
    case = reference("tiny-idefics3")[2]
    drawn(*case["content"][0]).save(picture := folder.with_name("square.png"))
    asked = ("org/vlm", case["content"][1], "--engine", "llama.cpp", "--attach", picture)
    answer = homespun_json("run", *asked, "--max-tokens", 1)
    assert outline(answer["prompt_tokens"]) == case["prompt"]
    assert not unwanted.keys() & hub.sent.keys()

    (model,) = registry.models()
    files = files_of(Path(model.path).parent)
    assert sorted(files) == ["homespun-model.json", "mmproj-F16.gguf", "vlm-Q8_0.gguf"]
    assert model.size == len(files["mmproj-F16.gguf"]) + len(files["vlm-Q8_0.gguf"])
    assert "images" in overview_of(model.choice, registry, CancelToken()).abilities
    registry.remove("org/vlm")
    assert not Path(model.path).parent.exists()


def test_its_page_describes_what_llama_cpp_will_load(hub, registry, folder):
    hub.repositories["org/vlm"] = files_of(folder)
    for text in ("org/vlm", str(folder)):
        page = overview_of(ModelChoice(text, "llama.cpp"), registry, CancelToken())
        assert (page.problem, page.abilities) == (None, ["images"])
        assert {variant.config.architecture for variant in page.variants} == {"llama"}


def test_without_its_picture_settings_no_weights_are_fetched(hub, get, folder):
    (folder / "preprocessor_config.json").unlink()
    hub.repositories["org/vlm"] = files_of(folder)
    with pytest.raises(HomespunError, match=r"org/vlm has no preprocessor_config\.json"):
        get("org/vlm")
    assert "model.safetensors" not in hub.sent


@pytest.mark.slow
def test_a_local_folders_projector_is_remade_if_lost_and_dropped_if_stale(get, folder):
    projector = Path(get(folder).path).with_name("mmproj-F16.gguf")
    projector.unlink()
    get(folder)
    assert projector.exists()
    shutil.rmtree(folder)
    assert Path(get(random_model(folder)).path).parent == projector.parent
    assert not projector.exists()
