import sys

import pytest

from backends.client import probe
from backends.hardware.gpus import Gpu, installed_card_vendors
from backends.protocol.cancel import CancelToken
from backends.protocol.requests import Probe
from backends.protocol.results import Device
from desktop.diagnostics.doctor import EngineState, advise


def test_a_driver_that_aborts_when_asked_leaves_the_engine_usable():
    report = probe(Probe("dummy", "aborts"), CancelToken())
    (advice,) = advise(EngineState("llama.cpp", True, gpu_problems=report.gpu_problems), [], [])
    assert report.backends == ["cpu"] and "the graphics driver crashed" in advice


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


def test_doctor_says_how_to_get_the_kernels_that_pip_leaves_out():
    (advice,) = advise(EngineState("llama.cpp", True, lacks_kernels=True), [], [])
    assert "CPU kernels" in advice and "python3 launch.py" in advice


def test_cards_are_found_without_a_driver(tmp_path):
    for name, kind, vendor in (("a", "0x030000", "0x10de"), ("b", "0x020000", "0x8086")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "class").write_text(kind + "\n")
        (tmp_path / name / "vendor").write_text(vendor + "\n")
    assert installed_card_vendors(tmp_path) == ["NVIDIA"]
