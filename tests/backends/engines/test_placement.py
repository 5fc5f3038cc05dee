from unittest.mock import Mock

import msgspec
import pytest

from backends.engines import placement
from backends.formats.model_config import Layer, ModelConfig
from backends.planning.memory_plan import choose_gpus
from backends.protocol.events import Notice
from backends.protocol.requests import Load
from backends.protocol.results import Device
from tests.support.rig import Rig

CUDA = Device("cuda", "RTX", 8, 8, shared=False)
SAME_CARD = Device("vulkan", "RTX", 8, 8, shared=False)
INTEGRATED = Device("vulkan", "Iris", 8, 8, shared=True)


@pytest.mark.parametrize(
    ("available", "wanted", "chosen"),
    [
        ([INTEGRATED, SAME_CARD, CUDA], "auto", [CUDA]),
        ([INTEGRATED, SAME_CARD, CUDA], "vulkan", [SAME_CARD]),
        ([INTEGRATED], "auto", [INTEGRATED]),
        ([CUDA], "cpu", []),
        ([CUDA], "metal", []),
    ],
)
def test_one_back_end_is_chosen_and_discrete_cards_win(available, wanted, chosen):
    assert choose_gpus(available, wanted) == chosen


@pytest.mark.parametrize(
    ("gpu", "device", "used", "layers", "reason"),
    [
        ("works", "auto", "cuda", 4, None),
        ("works", "cpu", "cpu", 0, None),
        ("small", "auto", "cuda", 1, None),
        ("fails", "auto", "cpu", 0, "The driver is too old"),
        (None, "cuda", "cpu", 0, "no cuda device"),
    ],
)
def test_falling_back_says_why(dummy, gpu, device, used, layers, reason):
    rig = Rig(dummy(gpu=gpu), "dummy", device=device)
    notices = [event for event in rig.load_events if isinstance(event, Notice)]
    assert (rig.scheduler.info.device, rig.scheduler.info.gpu_layers) == (used, layers)
    assert [(n.topic, reason in n.text) for n in notices] == [("gpu_failed", True)] * bool(reason)


@pytest.mark.parametrize(
    ("cards", "problems", "available", "said"),
    [
        ([], {"vulkan": "no driver"}, [], []),
        (["AMD"], {"vulkan": "no driver"}, [], ["Running on the CPU, because no driver."]),
        ([], {"cuda": "old driver"}, [SAME_CARD], ["Running on Vulkan, because old driver."]),
    ],
)
def test_a_driver_that_fails_is_named_where_there_is_a_card(
    monkeypatch, cards, problems, available, said
):
    monkeypatch.setattr(placement.sys, "platform", "linux")
    monkeypatch.setattr(placement, "installed_card_vendors", lambda: cards)
    available = [msgspec.structs.replace(gpu, free=8 << 30, total=8 << 30) for gpu in available]
    events, config = [], ModelConfig("any", "", 4096, 8, 261, (Layer(1000, 16),), 1000)
    placement.load_with_fallback(
        Load("", "llama.cpp"),
        config,
        available,
        lambda plan, _: Mock(plan=plan),
        events.append,
        problems,
    )
    assert [event.text.partition(" `")[0] for event in events] == said
