"""Random-weight Gemmas against transformers. The picture is longer than the sliding window."""

import json
import shutil

import pytest
from PIL import Image

from backends.formats.image_input import ImageInput, image_input
from backends.protocol.messages import ImagePart, Message, TextPart
from tests.support.data import DATA, PROJECTOR, edit_json, needs_mlx
from tests.support.files import saved
from tests.support.rig import Rig

MODELS = DATA / "models/random-gemma"
FAMILIES = ["gemma3", "gemma4", "gemma4_unified"]
REFERENCE = json.loads((DATA / "reference/gemma_pictures.json").read_text(encoding="utf-8"))
PICTURE = (MODELS / "picture.png").read_bytes()


def gguf_of(family):
    return MODELS / f"{family}-gguf/model-F16.gguf"


def showing(picture):
    parts = (TextPart(REFERENCE["before"]), ImagePart(picture), TextPart(REFERENCE["after"]))
    return (Message("user", parts),)


def assert_matches(rig, case, tolerance):
    done = rig.ask(showing(PICTURE), max_tokens=1, token_probs=True).done
    expected, found = REFERENCE["cases"][case], done.closest_call
    assert len(done.prompt_tokens) == expected["prompt_length"]
    logits = dict(zip(found.tokens, found.logits, strict=False))
    assert len(logits) >= 20
    assert logits == pytest.approx({n: expected["logits"][n] for n in logits}, abs=tolerance)


@pytest.mark.parametrize("batch", [128, 512])
@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_gives_the_reference_logits_at_any_batch_size(family, batch):
    with Rig(gguf_of(family), "llama.cpp", batch=batch) as rig:
        assert_matches(rig, family, 0.01)


@needs_mlx
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize("case", [*FAMILIES, "gemma4_unified_causal"])
def test_mlx_gives_the_reference_logits(case, tmp_path):
    folder = shutil.copytree(MODELS / case.removesuffix("_causal"), tmp_path / "model")
    if case == "gemma4_unified_causal":  # the setting of E2B and E4B
        text = json.loads((folder / "config.json").read_text())["text_config"]
        edit_json(folder / "config.json", text_config=text | {"use_bidirectional_attention": None})
    with Rig(folder, "mlx", batch=128) as rig:
        assert_matches(rig, case, 0.002)


@pytest.mark.parametrize("size", [(1, 1), (1183, 1183), (4096, 2), (3, 4096)])
def test_a_picture_of_any_shape_fits_one_batch(size):
    with Rig(gguf_of("gemma4_unified"), "llama.cpp", batch=128) as rig:
        picture = saved(Image.new("RGB", size, "red"), "PNG")
        assert 256 <= rig.scheduler.measure(ImagePart(picture)) - 2 <= 280
        assert rig.ask(showing(picture), max_tokens=1).done


def test_a_two_way_picture_is_refused_rather_than_cut(monkeypatch):
    for module in ("engines.llama.engine", "formats.metadata"):
        monkeypatch.setattr(f"backends.{module}.image_input", lambda _: ImageInput())
    with Rig(gguf_of("gemma3"), "llama.cpp", batch=128) as rig:
        assert "batch size to 256" in rig.ask(showing(PICTURE)).failure.remedy


def test_only_two_way_projectors_ask_for_a_batch():
    projectors = [MODELS / f"{family}-gguf/mmproj-F16.gguf" for family in FAMILIES]
    assert [image_input(each).batch for each in (*projectors, PROJECTOR)] == [256, 280, 280, 0]
