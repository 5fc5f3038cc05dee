"""The real SmolVLM, as people use it and against transformers."""

import pytest

from bootstrap import assets
from tests.support.api import serving
from tests.support.cli import homespun, homespun_json
from tests.support.data import files_of, needs_mlx, reference
from tests.support.files import as_address, saved
from tests.support.idefics3 import drawn
from tests.support.needs import fetched
from tests.support.references import check_case, converted
from tests.support.rig import Rig

NAME = f"HuggingFaceTB/{assets.SMOLVLM.name}"
CASES = reference(assets.SMOLVLM.name)


@pytest.fixture
def smolvlm():
    return fetched(assets.SMOLVLM, "--test --large")


def test_by_its_name_alone_it_names_the_colour_of_a_drawn_shape(hub, home, smolvlm, tmp_path):
    hub.repositories[NAME] = files_of(smolvlm)
    drawn("circle", "red", 256, 256).save(picture := tmp_path / "circle.png")
    question = "What colour is the circle?"
    said = homespun("run", NAME, question, "--attach", picture, "--temperature", 0).stdout
    assert said == "The circle is red.\n"
    info = homespun_json("info", NAME)
    assert "images" in info["abilities"]

    with serving("--model", NAME) as clients:
        for colour in ("green", "blue"):
            address = as_address(saved(drawn("circle", colour, 256, 256), "PNG"))
            image = {"type": "image_url", "image_url": {"url": address}}
            assert colour in clients.ask([image, {"type": "text", "text": question}]).lower()
    homespun("rm", NAME)
    assert not list(home.rglob("*.gguf"))


def test_llama_cpp_matches_transformers(smolvlm, tmp_path):
    with converted(smolvlm, tmp_path, "F16") as path, Rig(path, "llama.cpp", device="cpu") as rig:
        for case in CASES:
            check_case(rig, case, tolerance=0.2)


@needs_mlx
def test_mlx_matches_transformers(smolvlm):
    with Rig(smolvlm, "mlx", device="cpu") as rig:
        check_case(rig, CASES[0], tolerance=0.02, longest=5)
