import sys

import pytest

from backends.client import probe
from backends.hardware.gpus import Gpu, installed_card_vendors
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Notice
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Probe
from backends.protocol.results import Device
from desktop.chat.conversation import make_request
from desktop.diagnostics.doctor import EngineState, advise
from desktop.inference.runner import ModelRunner
from desktop.models.model import Model
from desktop.store.records import ReplyOptions
from tests.support.data import HYBRID_GGUF


@pytest.fixture
def load():
    host = ModelRunner()

    def loaded(path, events=None, engine="dummy", **details):
        listener = (lambda _: None) if events is None else events.append
        return host.load(
            Model("m", str(path), engine, **details), LoadOptions(), listener, CancelToken()
        )

    yield loaded
    host.unload()


def test_a_gpu_driver_that_aborts_falls_back_to_the_cpu(load, dummy):
    events = []
    assert load(dummy(gpu="aborts"), events).info.device == "cpu"
    assert [event.topic for event in events if isinstance(event, Notice)] == ["gpu_failed"]


def test_a_driver_that_aborts_when_asked_leaves_the_engine_usable():
    report = probe(Probe("dummy", "aborts"), CancelToken())
    (advice,) = advise(EngineState("llama.cpp", True, gpu_problems=report.gpu_problems), [], [])
    assert report.backends == ["cpu"] and "the graphics driver crashed" in advice


def test_a_crash_on_the_cpu_is_reported(load, dummy):
    with pytest.raises(HomespunError, match="it crashed"):
        load(dummy(abort_on_load=True))


def test_one_model_is_loaded_at_a_time_and_a_dead_one_is_replaced(load, dummy):
    first = load(dummy("a"))
    assert load(dummy("a")) is first
    second = load(dummy("b"))
    assert not first.process.alive
    second.process.close()
    assert load(dummy("b")).process.alive


def test_the_person_beats_the_maker_who_beats_the_default(load):
    loaded = load(HYBRID_GGUF, engine="llama.cpp", repository="unsloth/Qwen3.5-2B-GGUF")
    direct = make_request(loaded, [], ReplyOptions({"temperature": 0}))
    thinking = make_request(loaded, [], ReplyOptions(think=True))
    assert (direct.think, direct.sampling.temperature, direct.sampling.presence_penalty) == (
        False,
        0,
        2,
    )
    assert (thinking.sampling.temperature, thinking.sampling.presence_penalty) == (1, 1.5)


@pytest.mark.parametrize(
    ("backends", "gpus", "cards", "said"),
    [
        (
            ["cpu"],
            [Gpu("cuda", "RTX")],
            [],
            "RTX is idle, because llama.cpp was built without cuda",
        ),
        (["cpu"], [Gpu("vulkan", "Radeon")], [], "glslc"),
        (["cpu", "cuda"], [Gpu("cuda", "RTX")], [], "Update the graphics driver"),
        (["cpu"], [], ["NVIDIA"], "Install NVIDIA's driver"),
        (["cpu"], [], ["AMD"], "mesa-vulkan-drivers"),
    ],
)
def test_doctor_tells_why_a_gpu_is_idle(backends, gpus, cards, said):
    (advice,) = advise(EngineState("llama.cpp", True, "1", backends), gpus, cards)
    assert said in advice


def test_an_installed_app_is_never_told_to_rebuild(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    on_vulkan = EngineState(
        "llama.cpp", True, "1", ["vulkan"], [Device("vulkan", "RTX", 1, 1, False)]
    )
    (faster,) = advise(on_vulkan, [Gpu("cuda", "RTX")], ["NVIDIA"])
    (driver,) = advise(EngineState("llama.cpp", True, "1", ["vulkan"]), [], ["NVIDIA"])
    assert "NVIDIA edition" in faster and driver.endswith("Install NVIDIA's driver.")


def test_doctor_is_quiet_when_the_gpu_works_or_there_is_none():
    working = EngineState("llama.cpp", True, "1", ["cuda"], [Device("cuda", "RTX", 1, 1, False)])
    assert advise(working, [Gpu("cuda", "RTX")], ["NVIDIA"]) == []
    assert advise(EngineState("llama.cpp", True), [], []) == []


def test_cards_are_found_without_a_driver(tmp_path):
    for name, kind, vendor in (("a", "0x030000", "0x10de"), ("b", "0x020000", "0x8086")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "class").write_text(kind + "\n")
        (tmp_path / name / "vendor").write_text(vendor + "\n")
    assert installed_card_vendors(tmp_path) == ["NVIDIA"]
