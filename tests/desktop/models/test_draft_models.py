from pathlib import Path

import pytest

from backends.formats.metadata import read_config
from desktop.models.draft_models import suggested_draft_model
from desktop.models.model import Model
from tests.support import architectures
from tests.support.cli import homespun, homespun_json

DEEP = {"num_hidden_layers": 24}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def built(name, engine="llama.cpp", **changes):
        path = architectures.build(name, engine, folder, **changes)
        return Model(str(path), str(path), engine, read_config(path).weight_bytes)

    return built


def suggested(main, *installed):
    return suggested_draft_model(main, read_config(Path(main.path)), [main, *installed])


@pytest.mark.parametrize("engine", ["llama.cpp", "mlx"])
def test_a_much_smaller_model_with_the_same_vocabulary_is_suggested(model, engine):
    main, stranger = model("llama", engine, **DEEP), model("gemma3", engine, num_hidden_layers=2)
    small, larger, too_large = (model("llama", engine, num_hidden_layers=n) for n in (2, 4, 8))
    assert suggested(main, too_large, larger, stranger, small) == small
    assert suggested(main, too_large, stranger) is None


def test_no_other_engine_broken_file_or_model_with_a_head_gets_a_suggestion(model, tmp_path):
    main, small = model("llama", **DEEP), model("llama", num_hidden_layers=2)
    gone = Model("gone", str(tmp_path / "gone.gguf"), "llama.cpp", 1)
    assert suggested(main, model("llama", "mlx", num_hidden_layers=2), gone) is None
    assert suggested(model("qwen35", **DEEP), small) is None
    assert suggested(model("qwen35", **DEEP, mtp_num_hidden_layers=0), small) == small


@pytest.mark.slow
def test_info_names_it(model, calibrated):
    main, small = model("llama", **DEEP), model("llama", num_hidden_layers=2)
    homespun("add", small.path)
    (listed,) = homespun_json("models")
    assert f"--draft-model {listed['name']}" in homespun("info", main.path).stdout
