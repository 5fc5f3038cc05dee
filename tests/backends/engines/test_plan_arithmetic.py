"""Our own sums, against what each engine says of a model of each architecture."""

import ctypes
import json
import re
import shutil
import sys
from dataclasses import replace

import llama_cpp
import psutil
import pytest

from backends.engines.llama import engine, ggml_backends, library
from backends.engines.llama.params import ModelParams, dry_run, expert_pattern
from backends.formats.metadata import read_config
from backends.formats.model_config import Layer
from backends.hardware import system
from backends.hardware.system import Memory
from backends.planning.memory_plan import SYSTEM_RESERVE, cache_bytes
from backends.planning.planner import best_plan
from backends.protocol.options import LoadOptions
from tests.support import architectures
from tests.support.data import needs_mlx
from tests.support.rig import Rig

PLENTY = Memory(10**11, 10**11)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("architectures")


@pytest.mark.parametrize("name", architectures.NAMES)
def test_the_cache_is_what_llama_cpps_dry_run_says(folder, name):
    config = read_config(path := architectures.build(name, "llama.cpp", folder))
    for cache_type in (None, "q8_0"):
        plan = best_plan(
            config, PLENTY, [], options := LoadOptions(context=32768, cache_type=cache_type)
        )
        said = dry_run(path, ModelParams(config, [], ""), plan, options)
        assert said.cache_scale == pytest.approx(1, abs=0.01)
        assert said.extra_scratch != 0  # so it was read


@needs_mlx
@pytest.mark.parametrize("name", architectures.NAMES)
def test_each_layers_cache_is_what_mlx_lms_classes_make(folder, name):
    from backends.engines.mlx.cache_shapes import with_cache_shapes

    def caches(config):
        return [(n.token_bytes, n.token_bytes and n.window, n.state_bytes) for n in config.layers]

    config = read_config(path := architectures.build(name, "mlx", folder))
    blank = replace(config, layers=(Layer(1, -1, -1, -1),) * len(config.layers))
    hf_config = json.loads((path / "config.json").read_text())
    assert caches(with_cache_shapes(blank, hf_config)) == caches(config)
    assert config.can_quantise_cache == (name not in ("gpt-oss", "gemma4-shared-kv"))


@needs_mlx
def test_a_gemma_3_config_that_leaves_out_its_defaults_is_read_as_mlx_lm_reads_it(folder, tmp_path):
    from backends.engines.mlx.cache_shapes import with_cache_shapes

    path = shutil.copytree(architectures.build("gemma3", "mlx", folder), tmp_path / "4b")
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    text |= {"model_type": "gemma3_text", "sliding_window": 1024}
    (path / "config.json").write_text(
        json.dumps(sparse := {"model_type": "gemma3", "text_config": text})
    )
    config = read_config(path)
    assert (config.trained_context, with_cache_shapes(config, sparse)) == (131072, config)
    assert cache_bytes(config.layers, 32768, 1, 0) == 4096 * (5 * 32768 + 29 * 1024)


def test_every_layer_is_offloaded_beside_an_mtp_block_and_experts_leave_layer_by_layer(folder):
    config = read_config(path := architectures.build("qwen35-moe", "llama.cpp", folder))
    ggml_backends.start_rpc()  # with neither that nor a GPU, llama.cpp reports no offload
    stand_in = ggml_backends.ggml("ggml_backend_dev_by_type", ctypes.c_void_p, ctypes.c_int)(0)
    params = ModelParams(config, [(stand_in, len(config.layers) + 1)], expert_pattern(2))
    with library.listening() as lines:
        llama_cpp.llama_model_free(params.open(path))
    offloaded, layers = re.search(r"offloaded (\d+)/(\d+) layers", "".join(lines)).groups()
    assert (config.prediction_layers, offloaded) == (1, layers)
    overridden = re.findall(r"tensor blk\.(\d+)\.\w+_exps\S* .*overridden", "".join(lines))
    assert set(overridden) == {"0", "1"}


def test_a_load_that_is_short_of_memory_goes_by_the_dry_run(folder, monkeypatch):
    path = architectures.build("llama", "llama.cpp", folder, max_position_embeddings=32768)
    config = read_config(path)
    roomy = best_plan(config, PLENTY, [], LoadOptions())
    wrong = replace(config, layers=tuple(replace(n, token_bytes=1) for n in config.layers))
    short = Memory(10**11, roomy.system_bytes + SYSTEM_RESERVE - roomy.usage.cache // 2)
    monkeypatch.setattr(system, "memory", lambda: short)
    monkeypatch.setattr(engine, "read_config", lambda *_: wrong)
    assert best_plan(wrong, short, [], LoadOptions()).context == 32768
    with Rig(path, "llama.cpp", device="cpu") as rig:
        plan = rig.engine.plan
        assert plan.usage.cache == pytest.approx(
            cache_bytes(config.layers, plan.context, 4), rel=0.01
        )
        assert plan.system_bytes <= short.available


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_weights_that_were_repacked_are_not_held_twice(smollm_gguf, monkeypatch):
    path = smollm_gguf("Q4_0")
    with library.listening() as lines, Rig(path, "llama.cpp", device="cpu", context=512):
        mapped = sum(each.rss for each in psutil.Process().memory_maps() if each.path == str(path))
    repacked = sum(map(float, re.findall(r"REPACK model buffer size = +([\d.]+)", "".join(lines))))
    embeddings = read_config(path).other_bytes  # a tied output layer may be copied too
    assert mapped + repacked * 2**20 < 1.1 * path.stat().st_size + embeddings
