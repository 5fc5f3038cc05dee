"""What is known before a download: search, a model's page, and its estimates."""

import struct
from dataclasses import replace

import msgspec
import pytest

from backends import engines
from backends.engines.llama import ggml_backends
from backends.formats.metadata import read_config
from backends.hardware import system
from backends.hardware.system import Memory
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.results import Completion, Device, Rates
from desktop.inference import account, estimator
from desktop.inference.estimator import Estimator
from desktop.inference.usage import note_use, timed
from desktop.models import model
from desktop.models.hub.search import next_page, search
from desktop.models.model import ModelChoice
from desktop.models.overview import overview_of
from desktop.models.settings import CALIBRATION, USES, LastUse
from tests.support.data import (
    ENGINES,
    HYBRID,
    HYBRID_GGUF,
    WINDOW,
    WINDOW_GGUF,
    files_of,
    random_model,
    split_gguf,
)
from tests.support.pool import load, model_at

DATA, NEVER = HYBRID_GGUF.read_bytes(), CancelToken()
CARD = b"---\r\na: b\r\n---\r\n<div>\r\n    <b>Tiny</b> <img src=x>\r\n</div>\r\n\r\nUse `<think>`."


@pytest.fixture(autouse=True)
def on_llama_cpp(monkeypatch):
    monkeypatch.setattr(model, "is_apple_silicon", lambda: False)


def test_search_is_paged_sorted_and_kept_to_chat_models_that_run_here(hub):
    for n in range(5):
        hub.repositories[f"org/otter-{n}"] = {"m.gguf": b""}
        hub.details[f"org/otter-{n}"] = {"downloads": n, "likes": -n}
    hub.details["org/otter-1"]["pipeline_tag"] = "text-to-image"
    hub.repositories |= {"org/otter-torch": {"model.bin": b""}, "org/lamp": {"m.gguf": b""}}
    first = search("otter", "downloads", NEVER)
    second = next_page(first, NEVER)
    assert [[hit.id[-1] for hit in page.hits] for page in (first, second)] == [list("432"), ["0"]]
    assert (second.following, search("otter", "likes", NEVER).hits[0].id) == ((), "org/otter-0")
    hub.search_is_down = True
    with pytest.raises(HomespunError, match="pasted links or ids do not need it"):
        search("otter", "likes", NEVER)


@pytest.mark.parametrize("ignores_range", [False, True])
def test_a_page_is_made_from_the_start_of_one_file(hub, registry, tmp_path, ignores_range):
    shards = {
        f"F16/{path.name}": path.read_bytes() for path in split_gguf(HYBRID_GGUF, tmp_path, 3)
    }
    others = {
        "m-Q4_K_M.gguf": DATA,
        "mmproj-F16.gguf": b"x",
        "mtp-m-Q4_0.gguf": b"x",
        "README.md": CARD,
    }
    hub.repositories["org/m"], hub.ignores_range = shards | others, ignores_range
    page = overview_of(ModelChoice("org/m"), registry, NEVER)
    assert page.config == replace(read_config(HYBRID_GGUF), projector_bytes=0)
    assert [variant.config.projector_bytes for variant in page.variants] == [1, 1]
    assert [(o.label, o.files, o.is_default) for o in page.variants] == [
        ("Q4_K_M", 2, True),  # with the projector
        ("F16", 4, False),
    ]
    assert page.variants[1].download_size == sum(map(len, shards.values())) + 1
    assert (page.licence, page.companions) == ("mit", ["mmproj-F16.gguf", "mtp-m-Q4_0.gguf"])
    assert (page.abilities[0], page.abilities[-1], page.card) == (
        "reasoning",
        "images",
        "Tiny \n\n\nUse `<think>`.",
    )
    assert set(hub.sent) == {"README.md", "m-Q4_K_M.gguf"}
    assert ignores_range or hub.sent["m-Q4_K_M.gguf"] <= 256 << 10


def test_safetensors_are_described_as_each_engine_would_take_them(hub, registry, tmp_path):
    hub.repositories = {
        "org/llama": files_of(random_model(tmp_path / "m")),
        "org/hybrid": files_of(HYBRID),
    }
    variants = overview_of(ModelChoice("org/llama"), registry, NEVER).variants
    assert [variant.choice.text for variant in variants] == [
        f"org/llama:{q}" for q in ("Q8_0", "Q4_K_M", "F16")
    ]
    assert (
        "cannot be converted"
        in overview_of(ModelChoice("org/hybrid"), registry, NEVER).problem.message
    )
    assert overview_of(ModelChoice("org/hybrid", "mlx"), registry, NEVER).config == read_config(
        HYBRID
    )


def test_an_absurd_header_on_the_hub_is_refused_after_one_request(hub, registry):
    hub.repositories["org/m"] = {"m.gguf": b"GGUF" + struct.pack("<IQQQ", 3, 1, 1, 2**40) + DATA}
    page = overview_of(ModelChoice("org/m"), registry, NEVER)
    assert (page.variants, hub.sent) == ([], {"m.gguf": 256 << 10})
    assert "org/m/m.gguf has a damaged header" in page.problem.message


def test_a_gated_model_still_lists_its_variants(hub, registry):
    hub.repositories["org/m"], hub.gated = {"m-Q8_0.gguf": DATA}, {"org/m"}
    page = overview_of(ModelChoice("org/m"), registry, NEVER)
    assert (page.traits, page.problem.kind, len(page.variants)) == (["mit", "Gated"], "access", 1)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_is_timed_once_and_asked_what_it_supports(app, engine, monkeypatch):
    monkeypatch.setattr(estimator.psutil, "cpu_percent", lambda _: 0)
    config = read_config(WINDOW if engine == "mlx" else WINDOW_GGUF)
    options = LoadOptions(device="cpu")
    first = app.estimator.estimate(config, engine, options, NEVER)
    assert (first.plan.fit, first.tokens_per_s >= first.tokens_per_s_full > 0) == (
        "fits",
        True,
    )
    restarted = Estimator(app.registry, app.pool)
    assert restarted.estimate(config, engine, options, NEVER).tokens_per_s == first.tokens_per_s
    future = replace(config, architecture="gemma9")
    assert app.estimator.estimate(future, engine, options, NEVER).verdict == "Not supported"


@pytest.mark.slow
def test_timings_that_a_reply_disturbed_are_taken_again(app, dummy, monkeypatch):
    calibrations, ask = [], estimator.ask_engine

    def interrupted_once(request, cancel):
        calibrations.append(request)
        if len(calibrations) == 1:
            load(app.pool, model_at(dummy()))
        return ask(request, cancel)

    monkeypatch.setattr(estimator, "ask_engine", interrupted_once)
    config, options = read_config(WINDOW_GGUF), LoadOptions(device="cpu")
    assert app.estimator.estimate(config, "llama.cpp", options, NEVER).tokens_per_s
    assert len(calibrations) == 2


@pytest.mark.slow
def test_a_real_load_corrects_the_estimates(app, registry, calibrated, get):
    ready, options = get(WINDOW_GGUF), LoadOptions(device="cpu")

    def estimate():
        return app.estimator.estimate(
            read_config(WINDOW_GGUF), "llama.cpp", options, NEVER, ready.name
        )

    note_use(registry, load(app.pool, ready, options))
    use = registry.uses()[ready.name]
    seen = msgspec.structs.replace(use, tokens_per_s=7, depth=estimator.NEW_CHAT_DEPTH)
    registry.settings.set(USES, {ready.name: seen})
    assert estimate().tokens_per_s == pytest.approx(7)


@pytest.mark.parametrize(("surprise", "borrowed"), [(1.3, 1.3), (26, 2), (1 / 26, 0.5)])
def test_one_models_surprising_speed_changes_anothers_estimate_by_half_or_double_at_most(
    app, registry, calibrated, monkeypatch, surprise, borrowed
):
    def speed():
        config = read_config(WINDOW_GGUF)
        return app.estimator.estimate(config, "llama.cpp", options, NEVER, "unused").tokens_per_s

    monkeypatch.setattr(estimator, "_SMALLEST_TELLING_MODEL", 0)
    options = LoadOptions(device="cpu")
    before = speed()
    use = LastUse(0, str(WINDOW_GGUF), "llama.cpp", options)
    seen = msgspec.structs.replace(
        use, tokens_per_s=before * surprise, depth=estimator.NEW_CHAT_DEPTH
    )
    registry.settings.set(USES, {"used": seen})
    assert speed() == pytest.approx(before * borrowed)


@pytest.mark.parametrize(("count", "accepted"), [(9, 0), (60, 0), (60, 20)])
def test_a_first_timing_from_a_busy_moment_does_not_outlast_later_replies(count, accepted):
    def reply(speed):
        return Completion(
            *("stop", [1] * 50, [1] * count, 0, 0, False, 0.1, 0, speed), accepted_tokens=accepted
        )

    use = timed(LastUse(0, "", "llama.cpp", LoadOptions()), reply(5))
    for speed in (17, 74, 40, 60) * 3:
        use = timed(use, reply(speed))
    assert 25 < use.tokens_per_s < 74


def test_a_calibration_from_a_busy_moment_is_taken_again_once_it_is_idle(app, monkeypatch):
    def speed(busy_percent, byte_s):
        monkeypatch.setattr(estimator.psutil, "cpu_percent", lambda _: busy_percent)
        monkeypatch.setattr(
            estimator,
            "ask_engine",
            lambda asked, _: Rates(dict.fromkeys(asked.formats, byte_s), 0, 0),
        )
        config = replace(read_config(WINDOW_GGUF), architecture="")
        return app.estimator.estimate(config, "llama.cpp", LoadOptions("cpu"), NEVER).tokens_per_s

    monkeypatch.setattr(estimator, "_RETRY_S", 0)
    slow = speed(100, 1e-8)
    assert [speed(100, 1e-9), speed(0, 1e-9), speed(0, 1e-7)] == pytest.approx(
        [slow, *[slow * 10] * 2]
    )


@pytest.mark.parametrize(
    ("memory", "gb_per_s", "video", "name"),
    [
        (2, 10, 0, "smollm2-135m"),
        (3.8, 20, 0, "qwen3.5-2b"),
        (24, 10, 0, "qwen3.5-2b"),
        (24, 2, 0, "smollm2-135m"),
        (15.5, 40, 0, "qwen3.5-4b"),
        (31, 40, 0, "gemma-4-26b"),
        (16, 20, 8, "qwen3.5-9b"),
        (32, 20, 24, "qwen3.8-27b"),
    ],
)
def test_the_recommendation_fits_and_is_quick(
    app, registry, calibrated, monkeypatch, memory, gb_per_s, video, name
):
    stored = registry.settings.get(CALIBRATION)
    for device, speed in (("cpu", gb_per_s), ("gpu", 400)):
        rates = stored.rates[key := f"llama.cpp {device}"]
        stored.rates[key] = Rates(dict.fromkeys(rates.byte_s, 1e-9 / speed), 5e-5, 0)
    registry.settings.set(CALIBRATION, stored)
    desktop = 700 << 20  # what the screen itself takes
    gpus = (
        [Device("cuda", "GPU", (video << 30) - desktop, video << 30, shared=False)] if video else []
    )
    monkeypatch.setattr(app.pool.account, "gpus", lambda *_: gpus)
    monkeypatch.setattr(
        system, "memory", lambda: Memory(int(memory * 2**30), int(memory * 0.7 * 2**30))
    )
    assert app.estimator.starters(NEVER)[0].name == name


@pytest.mark.parametrize("device", ["auto", "cuda", "vulkan"])
def test_a_card_with_two_back_ends_is_planned_for_on_either(device, app, calibrated, monkeypatch):
    def start_one(wanted):
        kind = "cuda" if wanted == "auto" else wanted
        return [(1, Device(kind, "GPU", 8 << 30, 8 << 30, shared=False))]

    monkeypatch.setattr(ggml_backends, "gpus", start_one)
    monkeypatch.setattr(account, "probe", lambda request, _: engines.probe(request))
    options = LoadOptions(device=device)
    estimate = app.estimator.estimate(read_config(WINDOW_GGUF), "llama.cpp", options, NEVER)
    assert estimate.verdict == "Fits on GPU"
