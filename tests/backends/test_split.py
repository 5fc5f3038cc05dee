"""Dividing a model among computers, also those with GPUs, which no test here can run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.common.units import parse_size
from backends.formats.model_config import Layer, ModelConfig
from backends.hardware.system import Memory
from backends.planning.split import Computer, divide, usable_devices
from backends.protocol.options import LoadOptions
from backends.protocol.results import Device
from tests.support.data import WINDOW_GGUF

GB = 10**9


def model(layers=40, each=GB):
    return ModelConfig("llama", "", 32768, 4096, 32000, (Layer(each, 4096),) * layers, GB)


def computer(ram, *gpus, shared=False):
    cards = [Device("cuda", "card", int(n * GB), int(n * GB), shared) for n in gpus]
    return Computer("c", [*cards, Device("cpu", "cpu", int(ram * GB), 64 * GB, False)])


def layers(*computers, engine="llama.cpp", mode="pipeline"):
    split = divide(model(), engine, mode, computers, LoadOptions())
    return split and [(*share.gpu_layers, share.cpu_layers) for share in split.shares]


def test_layers_go_by_free_memory():
    assert layers(computer(21.5), computer(60.5)) == [(10,), (30,)]
    assert layers(computer(16), computer(16)) is None


def test_a_draft_model_is_counted_on_this_computer():
    def total(**options):
        split = divide(model(), "llama.cpp", "pipeline", [computer(40)] * 2, LoadOptions(**options))
        return sum(share.size for share in split.shares)

    assert total(draft_model=str(WINDOW_GGUF)) - total() > WINDOW_GGUF.stat().st_size


def test_gpus_are_filled_before_any_processor():
    assert layers(computer(64, 25), computer(64, 24)) == [(20, 0), (20, 0)]
    (on_gpu, spilled), _ = layers(computer(20, 12), computer(20, 12))
    assert on_gpu > 0 and spilled > 0


def test_mlx_uses_one_device_on_each_and_tensors_divide_evenly():
    macs = computer(0, 48, shared=True), computer(0, 24, shared=True)
    assert layers(*macs, engine="mlx") == [(27, 0), (13, 0)]
    assert layers(*macs, engine="mlx", mode="tensor") == [(40, 0), (40, 0)]
    assert layers(macs[0], computer(0, 12, shared=True), engine="mlx", mode="tensor") is None


@given(
    st.integers(1, 80),
    st.lists(st.lists(st.floats(0, 40), min_size=1, max_size=3), min_size=2, max_size=4),
    st.sampled_from(["llama.cpp", "mlx"]),
)
def test_every_layer_has_one_place_and_no_computer_is_overfilled(count, memories, engine):
    computers = [computer(*each) for each in memories]
    if split := divide(model(count, GB // 2), engine, "pipeline", computers, LoadOptions()):
        assert sum(share.layers for share in split.shares) == count
        for share, holder in zip(split.shares, computers, strict=True):
            assert share.layers and share.size <= sum(device.free for device in holder.devices)


def test_a_limit_covers_all_devices_together():
    card = Device("cuda", "card", 8 * GB, 8 * GB, False)
    on_gpu, in_ram = usable_devices([card], Memory(32 * GB, 20 * GB), 10 * GB)
    assert on_gpu.free + in_ram.free == 10 * GB and on_gpu.free > 7 * GB
    unified = Device("metal", "chip", 24 * GB, 24 * GB, True)
    on_gpu, in_ram = usable_devices([unified], Memory(32 * GB, 10 * GB), None)
    assert (on_gpu.free < 10 * GB, in_ram.free) == (True, 0)


def test_sizes_are_read_as_people_type_them():
    typed = ["8", "8GB", " 8 gb ", "7,5 G", "512MiB", "500 MB"]
    assert list(map(parse_size, typed)) == [8e9, 8e9, 8e9, 7.5e9, 2**29, 5e8]
    for wrong in ("", "0", "-1", "1,000 MB", "nan", "8 GBs", "9" * 400):
        with pytest.raises(ValueError):
            parse_size(wrong)
