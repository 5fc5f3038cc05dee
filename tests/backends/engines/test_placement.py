import pytest

from backends.events import Device, Notice
from backends.fit import choose_gpus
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
