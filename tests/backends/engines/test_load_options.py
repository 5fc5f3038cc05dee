"""The settings that a person can change for one model, on real engines."""

import json
from dataclasses import replace

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from backends.convert.writer import convert
from backends.engines import placement
from backends.failure import HomespunError
from backends.requests import Convert
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF, WINDOW_GGUF, random_model
from tests.support.rig import Rig


def write_adapter(engine, path, strength):
    random = np.random.default_rng(1)
    down, up = (random.normal(0, 0.3, shape).astype(np.float32) for shape in ((4, 256), (256, 4)))
    if engine == "mlx":
        path.mkdir()
        name = "model.layers.1.mlp.down_proj"
        weights = {f"{name}.lora_a": down.T.copy(), f"{name}.lora_b": up.T.copy() * strength}
        save_file(weights, path / "adapters.safetensors")
        lora = {"rank": 4, "scale": 1, "dropout": 0, "keys": ["mlp.down_proj"]}
        (path / "adapter_config.json").write_text(
            json.dumps({"num_layers": 1, "lora_parameters": lora})
        )
    else:
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", 4)
        writer.add_tensor("blk.1.ffn_down.weight.lora_a", down)
        writer.add_tensor("blk.1.ffn_down.weight.lora_b", up * strength)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return str(path)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_adapter_changes_the_reply_and_a_wrong_one_is_named(engine, tmp_path):
    model = random_model(tmp_path / "model")
    if engine == "llama.cpp":
        convert(Convert(str(model), str(model := tmp_path / "m.gguf"), "F32"), lambda _: None)

    def reply(adapter):
        with Rig(model, engine, adapter=adapter) as rig:
            return rig.ask("hello", max_tokens=8).done.tokens

    plain = reply(None)
    assert reply(write_adapter(engine, tmp_path / "idle", 0)) == plain
    assert reply(write_adapter(engine, tmp_path / "strong", 1)) != plain
    for wrong, said in ((WINDOW_GGUF, "not a LoRA adapter"), (tmp_path / "gone", "is missing")):
        with pytest.raises(HomespunError, match=said):
            reply(str(wrong))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_quantised_cache_still_remembers_and_rewinds(engine):
    with Rig(HYBRID if engine == "mlx" else HYBRID_GGUF, engine, cache_type="q8_0") as rig:
        assert [rig.ask(f"say {word}").text for word in ("otter", "lamp")] == ["otter", "lamp"]


def test_llama_cpp_accepts_the_rule_that_keeps_experts_on_the_cpu(monkeypatch):
    plan_load = placement.plan_load
    monkeypatch.setattr(
        placement, "plan_load", lambda *given: replace(plan_load(*given), experts_on_cpu=True)
    )
    with Rig(WINDOW_GGUF, "llama.cpp") as rig:
        assert rig.ask("say otter").text == "otter"
