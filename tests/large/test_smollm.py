"""The larger SmolLM2 models, converted, against transformers."""

import pytest

from bootstrap import assets
from tests.support.data import reference
from tests.support.needs import fetched
from tests.support.references import check_case, converted
from tests.support.rig import Rig

pytestmark = pytest.mark.parametrize("folder", assets.LARGER_MODELS, ids=lambda path: path.name)


def test_unquantised_it_matches_transformers(folder, tmp_path):
    source = fetched(folder, "--test --large")
    with converted(source, tmp_path, "F16") as path, Rig(path, "llama.cpp", device="cpu") as rig:
        for case in reference(folder.name):
            check_case(rig, case, tolerance=0.1)


def test_at_the_default_quantisation_it_answers_and_stops(folder, tmp_path):
    source = fetched(folder, "--test --large")
    with converted(source, tmp_path, "Q8_0") as path, Rig(path, "llama.cpp") as rig:
        answer = rig.ask("What is the capital of France?")
    assert "Paris" in answer.text
    assert answer.done.finish_reason == "stop"
