import re
import sys
from dataclasses import replace

import pytest

from backends.engines.llama import library
from backends.formats.model_config import Layer, ModelConfig
from backends.hardware import cores, system
from backends.hardware.system import Memory
from backends.planning.memory_plan import CPU_BATCH, SLOTS, cache_bytes
from backends.planning.planner import plan_load
from backends.planning.speed import tokens_per_second
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.results import Device, Rates
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF
from tests.support.rig import Rig

GB, AUTO = 10**9, LoadOptions()
# Llama 3.1 8B at four bits: 131 kB of cache for each token.
EIGHT_B = ModelConfig(
    "llama", "", 131072, 4096, 128256, (Layer(130_000_000, 4096),) * 32, 700_000_000, None, {}, ()
)


def gpu(gigabytes, shared=False):
    return [Device("cuda", "GPU", gigabytes * GB, gigabytes * GB, shared)]


def test_a_20_gb_cache_on_an_8_gb_machine_is_refused_with_the_numbers():
    with pytest.raises(HomespunError, match=r"21\.5 GB.*163,840.*8\.0 GB.*context of 10,240"):
        plan_load(EIGHT_B, Memory(8 * GB, 7 * GB), [], LoadOptions(context=163840))


@pytest.mark.parametrize(
    ("memory", "gpus", "context", "gpu_layers"),
    [
        (Memory(8 * GB, 6 * GB), [], 8192, 0),
        (Memory(16 * GB, 12 * GB), [], 16384, 0),
        (Memory(64 * GB, 60 * GB), [], 32768, 0),
        (Memory(32 * GB, 28 * GB), gpu(24), 32768, 33),
        (Memory(32 * GB, 28 * GB), gpu(8), 16384, 33),
        (Memory(32 * GB, 28 * GB), gpu(4), 8192, 17),
        (Memory(16 * GB, 7 * GB), gpu(11, shared=True), 8192, 33),
    ],
)
def test_the_context_and_gpu_layers_suit_the_machine(memory, gpus, context, gpu_layers):
    plan = plan_load(EIGHT_B, memory, gpus, AUTO)
    assert (plan.context, plan.gpu_layers, plan.warnings) == (context, gpu_layers, ())


def test_a_tight_fit_loads_with_a_warning_and_no_fit_is_refused():
    assert "may be slow" in plan_load(EIGHT_B, Memory(8 * GB, 2 * GB), [], AUTO).warnings[0]
    with pytest.raises(HomespunError, match="smaller model"):
        plan_load(EIGHT_B, Memory(4 * GB, 3 * GB), [], AUTO)


def test_experts_leave_a_small_gpu_first_and_only_those_in_use_cost_time():
    layers = (Layer(400_000_000, 2048, expert_bytes=380_000_000),) * 48
    config = replace(EIGHT_B, layers=layers, expert_share=1 / 16, formats={"q": 1})
    memory = Memory(32 * GB, 28 * GB)
    plan = plan_load(config, memory, gpu(8), LoadOptions(experts_on_cpu=True))
    assert (plan.experts_on_cpu, plan.gpu_layers, plan.usage.on_gpu < 8 * GB) == (48, 49, True)
    assert not plan_load(config, memory, gpu(32), AUTO).experts_on_cpu
    assert plan_load(config, memory, gpu(8), LoadOptions(experts_on_cpu=False)).gpu_layers < 20
    cpu, card = Rates({"q": 1 / (40 * GB)}, 0, 0), Rates({"q": 1 / (400 * GB)}, 0, 0)
    seconds = 48 * 0.38 / 16 / 40 + (48 * 0.02 + 0.7) / 400
    assert tokens_per_second(config, plan, cpu, card, 0) == pytest.approx(1 / seconds)
    seconds -= 12 * 0.38 / 16 * (1 / 40 - 1 / 400)
    fuller = replace(plan, experts_on_cpu=36)
    assert tokens_per_second(config, fuller, cpu, card, 0) == pytest.approx(1 / seconds)


@pytest.mark.parametrize(
    ("context", "cache_type"), [(512, None), (8192, None), (8192, "q8_0"), (2048, "q4_0")]
)
@pytest.mark.parametrize("name", ["hybrid", "window", "grouped"])
@pytest.mark.slow
def test_the_cache_estimate_is_what_llama_cpp_allocates(
    name, context, cache_type, smollm_gguf, monkeypatch
):
    path = {"hybrid": HYBRID_GGUF, "window": WINDOW_GGUF}.get(name) or smollm_gguf("Q8_0")
    monkeypatch.setattr(library, "log", [])
    with Rig(path, "llama.cpp", context=context, cache_type=cache_type, device="cpu") as rig:
        logged = re.findall(r"(?:KV|RS) buffer size = +([\d.]+)", "".join(library.log))
        estimate = (
            cache_bytes(rig.engine.config.layers, context, SLOTS, CPU_BATCH, cache_type) / 2**20
        )
    assert estimate == pytest.approx(sum(map(float, logged)), abs=0.02)


def test_a_larger_cache_for_each_token_costs_time_deep_in_a_chat():
    config, rates = replace(EIGHT_B, formats={"q": 1}), Rates({"q": 0}, 0, 0, 1e-10)
    plan = plan_load(config, Memory(16 * GB, 12 * GB), [], AUTO)
    speed = tokens_per_second(config, plan, rates, rates, 1000)
    assert speed == pytest.approx(1 / (32 * 4096 * 1000 * 1e-10))


def test_an_8_bit_cache_is_chosen_only_to_save_a_cramped_context():
    def chosen(free_gb, **options):
        plan = plan_load(EIGHT_B, Memory(16 * GB, free_gb * GB), [], LoadOptions(**options))
        return plan.context, plan.cache_type

    assert (chosen(6), chosen(12)) == ((8192, "q8_0"), (16384, None))
    assert chosen(6, cache_type="f16") == (4096, "f16")


@pytest.mark.skipif(sys.platform != "linux", reason="these files are Linux's")
def test_a_containers_limits_count(tmp_path):
    (tmp_path / "memory.max").write_text("1000000\n")
    (tmp_path / "memory.stat").write_text("anon 300000\nfile 600000\n")
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    assert system.memory(tmp_path) == Memory(1_000_000, 700_000)
    assert cores.thread_count(tmp_path) == 1
