"""Plans for the catalogue's models on ordinary computers."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.hardware.system import Memory
from backends.planning.drafting import with_drafting
from backends.planning.memory_plan import COMFORTABLE_CONTEXT, GPU_RESERVE, cache_bytes
from backends.planning.offload import fill_order, room_on
from backends.planning.planner import Corrections, best_plan, plan_load
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.results import Device
from desktop.models import catalogue
from tests.support.data import WINDOW_GGUF
from tests.support.shapes import COMPUTERS, GB, MODELS, for_mlx, mac, pc

AUTO = LoadOptions()
FITS = ["too_large", "tight", "fits"]


def plan_on(computer, config, **options):
    return best_plan(config, computer.usable_memory, computer.devices, LoadOptions(**options))


def card(gigabytes):
    return [Device("cuda", "GPU", round(gigabytes * GB), round(gigabytes * GB), False)]


def test_every_starter_model_has_a_shape_here():
    assert {entry.name for entry in catalogue.entries()} <= set(MODELS)


def on_each_gpu(config, plan, gpus):
    """Worked out again from the counts alone, as llama.cpp would place them."""
    sizes = [config.other_bytes - config.lookup_bytes] + [
        layer.weight_bytes
        - layer.expert_bytes * (index < plan.experts_on_cpu)
        + cache_bytes([layer], plan.context, plan.slots, plan.batch, plan.cache_type, config.is_mlx)
        for index, layer in reversed(list(enumerate(config.layers)))
    ]
    for index in fill_order(gpus):
        taken, sizes = sizes[: plan.gpu_split[index]], sizes[plan.gpu_split[index] :]
        yield gpus[index], sum(taken) + plan.scratch * bool(taken)


@pytest.mark.parametrize("name", COMPUTERS)
def test_no_plan_exceeds_its_budget_or_has_a_useless_context(name):
    computer = COMPUTERS[name]
    memory, gpus, configs = computer.usable_memory, computer.devices, list(MODELS.values())
    for config in configs + [for_mlx(each) for each in configs if computer.engine == "mlx"]:
        plan = plan_on(computer, config)
        assert (plan.system_bytes <= memory.total) == (plan.fit != "too_large")
        if plan.fit == "fits":
            assert plan.system_bytes <= memory.available
            assert all(size <= room_on(gpu) for gpu, size in on_each_gpu(config, plan, gpus))
            assert plan.usage.on_gpu <= sum(gpu.free for gpu in gpus)
            assert (plan.context >= 4096, plan.slots >= 2) == (True, True)


@pytest.mark.parametrize("name", COMPUTERS)
def test_the_context_is_never_cut_to_save_a_few_per_cent(name):
    computer = COMPUTERS[name]
    for config in MODELS.values():
        plan = plan_on(computer, config)
        if plan.context < COMFORTABLE_CONTEXT and plan.fit != "too_large":
            double = plan_on(computer, config, context=2 * plan.context, cache_type="q8_0")
            assert double.fit == "too_large" or double.usage.total > 1.05 * plan.usage.total


@given(
    config=st.sampled_from(list(MODELS.values())),
    total=st.floats(2, 40),
    share=st.floats(0.1, 1),
    video=st.none() | st.floats(2, 26),
    more=st.tuples(*[st.just(0) | st.floats(0, 6)] * 3),
)
def test_more_memory_never_gives_a_worse_plan(config, total, share, video, more):
    def plan(total, available, video):
        memory = Memory(round(total * GB), round(available * GB))
        return best_plan(config, memory, card(video) if video else [], AUTO)

    less = plan(total, total * share, video)
    better = plan(total + more[0] + more[1], total * share + more[1], video and video + more[2])
    assert FITS.index(better.fit) >= FITS.index(less.fit)
    assert better.context >= less.context
    if (better.context, better.slots, better.cache_type) == (
        less.context,
        less.slots,
        less.cache_type,
    ):
        assert better.layer_bytes >= less.layer_bytes


def test_a_dense_8b_keeps_a_usable_context_where_memory_is_short():
    for total in (5.1, 8):
        plan = best_plan(MODELS["dense-8b"], Memory(round(total * GB), round(5.1 * GB)), [], AUTO)
        assert (plan.fit, plan.context, plan.usage.total <= 5.1 * GB) == ("fits", 4096, True)
    for config in (MODELS["dense-8b"], MODELS["qwen3.5-9b"]):
        for each in (config, for_mlx(config)):
            plan = plan_on(mac(16, 4, 10.6), each)
            assert (plan.fit, plan.context, plan.slots) == ("fits", 8192, 4)
            assert plan.is_all_on_gpu(each)


def test_a_busy_mac_squeezes_its_other_programs_only_for_a_comfortable_context():
    config = for_mlx(MODELS["qwen3.5-4b"])
    assert [plan_on(mac(16, free, 10.6), config).context for free in (2, 10)] == [8192, 32768]


def test_a_tight_fit_keeps_its_context_its_slots_and_room_for_checkpoints():
    config = MODELS["qwen3.5-9b"]
    plan = plan_load(config, Memory(16 * GB, 5 * GB), [], AUTO)
    assert (plan.fit, plan.context, plan.slots, plan.cache_type) == ("tight", 8192, 4, None)
    assert plan.checkpoint_bytes >= 2 * sum(layer.state_bytes for layer in config.layers)


@pytest.mark.parametrize("name", ["experts-30b", "gemma-4-26b", "gpt-oss-20b"])
@pytest.mark.parametrize("gigabytes", [8, 12, 16])
def test_a_mixture_of_experts_fills_the_card(name, gigabytes):
    plan = plan_on(pc(32, gigabytes), config := MODELS[name])
    assert (plan.fit, plan.context >= 8192, plan.gpu_layers) == (
        "fits",
        True,
        len(config.layers) + 1,
    )
    assert 0.7 * gigabytes * GB <= plan.usage.on_gpu <= gigabytes * GB


def test_what_truly_cannot_fit_is_refused_with_the_numbers():
    computer = pc(8, 6)
    with pytest.raises(
        HomespunError, match=r"18\.6 GB of weights.* has 8\.0 GB.*GPU can take 5\.\d GB"
    ):
        plan_load(MODELS["experts-30b"], computer.usable_memory, computer.devices, AUTO)


def test_a_model_takes_one_card_if_it_can_and_two_if_it_must():
    assert plan_on(pc(32, 8, 12), MODELS["dense-8b"]).gpu_split == (0, 33)
    plan = plan_on(pc(32, 12, 12), MODELS["qwen3.8-27b"])
    assert (all(plan.gpu_split), sum(plan.gpu_split)) == (True, 65)


def test_the_projector_and_a_draft_model_are_planned_and_cost_no_layer():
    seeing = MODELS["qwen3.5-9b"]
    blind = replace(seeing, projector_bytes=0)
    small, large = (plan_on(pc(32, size), seeing, context=8192) for size in (7, 12))
    assert (small.projector_on_gpu, large.projector_on_gpu) == (False, True)
    without = plan_on(pc(32, 7), blind, context=8192)
    assert small.gpu_layers == without.gpu_layers == 33
    assert small.system_bytes - without.system_bytes >= seeing.projector_bytes
    drafted = plan_on(pc(32, 12), seeing, context=8192, draft_model=str(WINDOW_GGUF))
    assert drafted.usage.on_gpu - large.usage.on_gpu > WINDOW_GGUF.stat().st_size


def with_head(config):
    return replace(config, architecture="qwen35", head=config.layers[-1])


@pytest.mark.parametrize("name", COMPUTERS)
def test_a_head_and_rollback_take_only_what_the_plan_leaves(name):
    computer = COMPUTERS[name]
    for config in (MODELS[each] for each in MODELS if each.startswith("qwen")):
        plain, plan = plan_on(computer, config), plan_on(computer, with_head(config))
        assert with_drafting(config, plan) == plain
        if drafting := plan.head_bytes + plan.rollback_bytes:
            assert plan.usage.total >= plain.usage.total + drafting
            assert plan.system_bytes + plan.checkpoint_bytes < computer.usable_memory.available
            assert plan.usage.on_gpu <= max(map(room_on, computer.devices), default=0)


def test_rollback_goes_before_the_head_does_and_the_dry_run_can_rule_out_either():
    config = with_head(replace(MODELS["qwen3.5-9b"], projector_bytes=0))

    def parts(gigabytes, **corrections):
        memory, options = Memory(64 * GB, 48 * GB), LoadOptions(context=8192)
        plan = best_plan(config, memory, card(gigabytes), options, Corrections(**corrections))
        assert plan.is_all_on_gpu(config)
        return bool(plan.head_bytes), bool(plan.rollback_bytes)

    least = plan_on(pc(64, 24), replace(config, architecture="any"), context=8192).usage.on_gpu
    snug = (least + GPU_RESERVE) / GB
    assert [parts(snug + more) for more in (0.01, 0.4, 1.2)] == [
        (False, False),
        (True, False),
        (True, True),
    ]
    assert (parts(24, head_scale=0), parts(24, rollback_scale=100)) == (
        (False, False),
        (True, False),
    )


def test_rollback_is_planned_only_where_it_is_cheaper_than_a_copy():
    headless = replace(MODELS["qwen3.5-4b"], architecture="qwen35")
    light = with_head(headless.requantised(GB // 2, "Q1", "ggml-12"))
    drafted = {"draft_model": str(WINDOW_GGUF)}
    assert plan_on(pc(32), headless, **drafted).rollback_bytes
    assert not plan_on(pc(32), headless).rollback_bytes
    assert plan_on(pc(32, 12), light).rollback_bytes and not plan_on(pc(32), light).rollback_bytes


def test_mlx_is_never_given_a_quantised_cache_that_it_would_refuse():
    config, memory = for_mlx(MODELS["dense-8b"]), Memory(16 * GB, round(5.6 * GB))
    assert best_plan(config, memory, [], AUTO).cache_type == "q8_0"
    assert best_plan(replace(config, limits_mlx_cache=True), memory, [], AUTO).cache_type is None


def test_what_the_engine_measures_goes_before_the_arithmetic():
    config, computer = MODELS["dense-8b"], pc(32, 8)
    plans = [
        best_plan(config, computer.usable_memory, computer.devices, AUTO, corrections)
        for corrections in (
            Corrections(),
            Corrections(cache_scale=2),
            Corrections(extra_scratch=GB),
        )
    ]
    assert [plan.context for plan in plans] == [16384, 8192, 8192]
