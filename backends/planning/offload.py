"""Which layers, and whose experts, go on which GPU."""

from collections.abc import Sequence
from dataclasses import dataclass

from backends.formats.model_config import ModelConfig
from backends.planning.memory_plan import GPU_RESERVE
from backends.protocol.options import LoadOptions
from backends.protocol.results import Device


@dataclass(frozen=True)
class Offload:
    counts: tuple[int, ...]  # of layers on each GPU, with the output layer as one
    experts_on_cpu: int  # of this many layers, from the first
    layer_bytes: int  # on all the GPUs
    scratch: int  # on each that has layers
    spare: int  # on the one with the output layer

    @property
    def bytes(self) -> int:
        return self.layer_bytes + self.scratch * sum(map(bool, self.counts))


def room_on(gpu: Device) -> int:
    # Metal reports a working set that already leaves room for the desktop.
    return gpu.free - GPU_RESERVE * (gpu.kind != "metal")


def fill_order(gpus: Sequence[Device]) -> list[int]:
    """The largest first, from the output layer back, so that a model that fits one card has one."""
    return sorted(range(len(gpus)), key=lambda index: -gpus[index].free)


def offload(
    config: ModelConfig,
    caches: Sequence[int],
    scratch: int,
    gpus: Sequence[Device],
    options: LoadOptions,
    most_bytes: float,
) -> Offload:
    """Few experts are active for each token, so they leave a full GPU before any layer does."""
    count = len(config.layers)

    def placed(experts_on_cpu: int, has_weights_in_ram: bool) -> Offload:
        costs = [config.other_bytes - config.lookup_bytes] + [
            layer.weight_bytes - layer.expert_bytes * (index < experts_on_cpu) + caches[index]
            for index, layer in reversed(list(enumerate(config.layers)))
        ]
        if options.gpu_layers is not None:
            costs = costs[: options.gpu_layers + 1] if options.gpu_layers else []
        # To prefill, the GPU borrows the weights that lie in RAM, a tensor at a time.
        borrowed = max(layer.weight_bytes for layer in config.layers) // 2 * has_weights_in_ram
        is_forced = options.gpu_layers is not None or (config.is_mlx and gpus[0].shared)
        return _filled(costs, experts_on_cpu, scratch + borrowed, gpus, is_forced, most_bytes)

    if not gpus:
        return Offload((), 0, 0, 0, 0)
    has_experts = any(layer.expert_bytes for layer in config.layers) and not config.is_mlx
    if has_experts and options.experts_on_cpu:
        return placed(count, True)
    if sum((whole := placed(0, False)).counts) > count:
        return whole
    if config.is_mlx:  # which runs all on one device
        return whole if options.gpu_layers else Offload((0,) * len(gpus), 0, 0, 0, 0)
    if not has_experts or options.experts_on_cpu is False or options.gpu_layers is not None:
        return placed(0, True)
    tried = (placed(layers, True) for layers in range(1, count + 1))
    return next((each for each in tried if sum(each.counts) > count), placed(count, True))


def _filled(
    costs: list[int],
    experts_on_cpu: int,
    scratch: int,
    gpus: Sequence[Device],
    is_forced: bool,
    most_bytes: float,
) -> Offload:
    counts, done, size, spares = [0] * len(gpus), 0, 0, []
    for index in (order := fill_order(gpus)):
        room = room_on(gpus[index]) - scratch
        takes_all = is_forced and index == order[-1]
        while done < len(costs) and (takes_all or costs[done] <= room):
            if size + costs[done] > most_bytes:
                break
            room, size = room - costs[done], size + costs[done]
            counts[index], done = counts[index] + 1, done + 1
        spares.append(room)
    return Offload(tuple(counts), experts_on_cpu * bool(done), size, scratch, spares[0])
