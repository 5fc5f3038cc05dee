"""A PEFT adapter gives the logits of the model that it is merged into, or is refused."""

import json
import math
import os
import shutil

import numpy as np
import pytest
from gguf import GGUFReader, GGUFWriter
from safetensors.numpy import load_file, save_file

from backends.client import EngineProcess
from backends.convert.adapters import with_converted_adapter
from backends.convert.writer import convert
from backends.engines.base import DecodeInput
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Notice
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Convert, Load
from backends.sampling.sampler import SamplerState
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF, random_model
from tests.support.rig import GREEDY, Rig, request

TOKENS = np.random.default_rng(1).integers(0, 380, 12).tolist()
UP = "model.layers.0.mlp.up_proj"


def write_peft(folder, modules, more=None, spread=0.1, **settings):
    """`modules` has each one's outputs, rank and inputs. Gives each one's unscaled change."""
    random, tensors, changes = np.random.default_rng(2), dict(more or {}), {}
    for module, (outputs, rank, inputs) in modules.items():
        a = random.normal(0, spread, (rank, inputs)).astype(np.float32)
        b = random.normal(0, spread, (outputs, rank)).astype(np.float32)
        name = "lora_embedding_{}" if "embed" in module else "lora_{}.weight"
        for letter, values in (("A", a), ("B", b)):
            tensors[f"base_model.model.{module}.{name.format(letter)}"] = values
        changes[module] = (b @ a).T if "embed" in module else b @ a
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 6, "base_model_name_or_path": "org/base"}
    (folder / "adapter_config.json").write_text(json.dumps(config | settings))
    return changes


def runnable(folder, engine):
    if engine == "llama.cpp":
        convert(Convert(str(folder), f"{folder}.gguf", "F32"), lambda _: None)
    return f"{folder}.gguf" if engine == "llama.cpp" else str(folder)


def converted(model, engine, adapter, listener=lambda _: None):
    load = Load(str(model), engine, LoadOptions(adapter=adapter and str(adapter)))
    return with_converted_adapter(load, listener)


def logits(model, engine, adapter=None):
    with converted(model, engine, adapter) as load:
        rig = Rig(model, engine, adapter=load.options.adapter, device="cpu", context=256)
    with rig:  # by now the converted files have gone
        sampler = SamplerState(GREEDY, 0, [])
        sampler.keeps_logits = True
        rig.engine.prefill(0, TOKENS[:-1], lambda: False)
        next(rig.engine.step([DecodeInput(0, TOKENS[-1:], sampler)])[0])
        return np.array(sampler.kept_logits)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("model_type", "rslora"), [("llama", False), ("qwen2", True)])
def test_it_gives_the_logits_of_the_merged_model(tmp_path, engine, model_type, rslora):
    modules = {
        "model.embed_tokens": (256, 4, 512),
        "model.layers.0.self_attn.q_proj": (256, 4, 256),
        "model.layers.1.self_attn.q_proj": (256, 4, 256),
        "model.layers.1.self_attn.k_proj": (128, 8, 256),
        "model.layers.1.mlp.down_proj": (256, 2, 256),
        "lm_head": (512, 4, 256),
    }
    patterns = {"rank_pattern": {"k_proj": 8, "down_proj": 2}, "alpha_pattern": {r"1\..*q_proj": 9}}
    changes = write_peft(tmp_path / "peft", modules, use_rslora=rslora, **patterns)
    base = random_model(tmp_path / "base", model_type)
    merged, weights = (
        shutil.copytree(base, tmp_path / "merged"),
        load_file(base / "model.safetensors"),
    )
    for module, (_, rank, _) in modules.items():
        alpha = 9 if module.endswith("1.self_attn.q_proj") else 6
        scale = alpha / (math.sqrt(rank) if rslora else rank)
        weights[f"{module}.weight"] += scale * changes[module]
    save_file(weights, merged / "model.safetensors")
    expected = logits(runnable(merged, engine), engine)
    adapted = logits(runnable(base, engine), engine, tmp_path / "peft")
    assert adapted == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES[1:])
def test_the_engines_agree_on_a_hybrid_whose_weights_are_fused_and_renamed(tmp_path, engine):
    outputs = {"in_proj_qkv": 192, "in_proj_z": 64, "in_proj_a": 2, "in_proj_b": 2}
    layer = "model.language_model.layers.2.linear_attn"
    modules = {f"{layer}.{name}": (size, 4, 128) for name, size in outputs.items()}
    write_peft(tmp_path / "peft", modules | {f"{layer}.out_proj": (128, 4, 64)}, spread=0.2)
    adapted = logits(HYBRID_GGUF, "llama.cpp", tmp_path / "peft")
    assert adapted == pytest.approx(logits(HYBRID, engine, tmp_path / "peft"), abs=0.25)  # bfloat16
    assert adapted != pytest.approx(logits(HYBRID_GGUF, "llama.cpp"), abs=2)


def test_value_heads_that_share_a_key_head_are_taken_in_turn(tmp_path):
    reader, writer = GGUFReader(HYBRID_GGUF), GGUFWriter(tmp_path / "m.gguf", "qwen35")
    for name, field in reader.fields.items():
        if name.startswith(("qwen35.", "tokenizer.")):
            value = 4 if name.endswith("time_step_rank") else field.contents()
            writer.add_key_value(name, value, *field.types)
    writer.add_tensor("blk.0.ssm_alpha.weight", np.zeros((4, 128), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    modules = {"model.layers.0.linear_attn.in_proj_a": (4, 6, 128)}
    (change,) = write_peft(tmp_path / "peft", modules).values()
    with converted(tmp_path / "m.gguf", "llama.cpp", tmp_path / "peft") as load:
        a, b = (np.array(tensor.data) for tensor in GGUFReader(load.options.adapter).tensors)
    assert b @ a == pytest.approx(change[[0, 2, 1, 3]], abs=1e-6)


def refusal(folder, model=HYBRID_GGUF, engine="llama.cpp"):
    with pytest.raises(HomespunError) as caught, converted(model, engine, folder):
        pass
    assert str(folder) in caught.value.failure.message
    return str(caught.value)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"modules_to_save": ["lm_head"]}, "whole modules (modules_to_save)"),
        ({"peft_type": "IA3"}, "IA3, not LoRA"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa_niter_4 had changed"),
        ({"lora_alpha": "big"}, "lora_alpha"),
        ({"alpha_pattern": {"(": 1}}, "alpha_pattern is malformed"),
        ({"more": {f"{UP}.bias": np.zeros(2)}}, "besides LoRA's"),
        ({"more": {"other.lora_A.weight": np.zeros((1, 1))}}, "only one of its two"),
        ({"spread": math.inf}, "not numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_what_is_not_a_plain_lora_is_refused_with_its_cause(tmp_path, settings, said):
    write_peft(tmp_path / "peft", {UP: (256, 4, 128)}, **settings)
    assert said in refusal(tmp_path / "peft")


def test_pickled_or_broken_weights_are_refused(tmp_path):
    write_peft(folder := tmp_path / "peft", {UP: (256, 4, 128)})
    weights = folder / "adapter_model.safetensors"
    os.truncate(weights, 1000)
    assert "cut short" in refusal(folder)
    weights.rename(folder / "adapter_model.bin")
    assert "pickled" in refusal(folder)
    (folder / "adapter_model.bin").unlink()
    assert "has no adapter_model.safetensors" in refusal(folder)


@pytest.mark.parametrize("engine", ENGINES)
def test_one_for_another_model_is_refused(tmp_path, engine):
    cases = [
        ({UP: (256, 4, 96)}, "up_proj has another shape in this one. Use it with org/base"),
        ({UP.replace("0", "9"): (256, 4, 128)}, "layers.9.mlp.up_proj is not in this one"),
        ({"lm_head": (512, 4, 128)}, "ties its embedding"),
        ({"model.embed_tokens": (128, 4, 512)}, "ties its embedding"),
    ]
    for number, (modules, said) in enumerate(cases):
        write_peft(folder := tmp_path / str(number), modules)
        assert said in refusal(folder, HYBRID if engine == "mlx" else HYBRID_GGUF, engine)


def test_a_part_for_pictures_is_left_out_with_a_notice(tmp_path):
    modules = {UP: (256, 4, 128), "model.visual.blocks.0.attn.qkv": (96, 4, 32)}
    write_peft(tmp_path / "peft", modules)
    events = []
    with converted(HYBRID_GGUF, "llama.cpp", tmp_path / "peft", events.append):
        assert ["text part" in each.text for each in events if isinstance(each, Notice)] == [True]


@pytest.mark.slow
def test_an_engine_process_converts_it_and_leaves_nothing(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    (scratch / "homespun-adapter-999999999-killed").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(scratch))
    write_peft(tmp_path / "peft", {UP: (256, 4, 128)}, spread=3)
    options = LoadOptions("cpu", 256, adapter=str(tmp_path / "peft/adapter_model.safetensors"))
    process, never, said = EngineProcess({}), CancelToken(), []
    try:
        process.run(Load(str(HYBRID_GGUF), "llama.cpp", options), lambda _: None, never)
        process.run(request("say otter", max_tokens=8, think=False), said.append, never)
    finally:
        process.close()
    assert "".join(getattr(event, "text", "") for event in said) != "otter"
    assert list(scratch.iterdir()) == []
