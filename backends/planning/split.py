"""The memory plan for several computers: which layers each takes, by its free memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backends.formats.model_config import ModelConfig
from backends.hardware import system
from backends.hardware.system import Memory
from backends.planning import memory_plan
from backends.planning.drafting import draft_model_bytes
from backends.planning.memory_plan import MemoryUsage, Plan
from backends.protocol.options import EngineName, LoadOptions, Share, Split, SplitMode
from backends.protocol.results import Device

_HALVINGS = 40
_WIDENED = 3  # times a share's size, once MLX has made float32 of it


@dataclass(frozen=True)
class Computer:
    name: str
    devices: Sequence[Device]  # its GPUs, then its processor


@dataclass(frozen=True)
class _Pool:
    """One device's memory."""

    computer: int
    device: int
    on_gpu: bool
    fixed: int  # what it holds besides layers
    room: int  # for layers
    takes_layers: bool


def usable_devices(gpus: Sequence[Device], memory: Memory, limit: int | None) -> list[Device]:
    """What a model may take of each device. A limit goes to the GPUs first."""
    ram = max(0, memory.available - memory_plan.SYSTEM_RESERVE)
    left = sum(gpu.total for gpu in gpus) + ram if limit is None else limit
    devices = []
    for gpu in gpus:
        free = min(left, max(0, gpu.free - memory_plan.GPU_RESERVE), ram if gpu.shared else left)
        devices.append(Device(gpu.kind, gpu.name, free, gpu.total, gpu.shared))
        left, ram = left - free, 0 if gpu.shared else ram
    return [*devices, Device("cpu", system.processor_name(), min(ram, left), memory.total, False)]


def divide(
    config: ModelConfig,
    engine: EngineName,
    mode: SplitMode,
    computers: Sequence[Computer],
    options: LoadOptions,
) -> Split | None:
    """The largest context that fits, with a share for every computer. This one comes first."""
    contexts = (
        [options.context] if options.context else list(memory_plan.automatic_contexts(config))
    )
    divider = _Divider(config, engine, mode, computers, options)
    for context, slots in [*((size, memory_plan.SLOTS) for size in contexts), (contexts[-1], 1)]:
        # A larger context is not worth moving layers off a GPU.
        is_small = context <= max(memory_plan.COMFORTABLE_CONTEXT, contexts[-1])
        for spills in (False, True) if is_small and engine != "mlx" else (False,):
            if split := divider.split(context, slots, spills):
                return split
    return None


def plan_of(split: Split, config: ModelConfig) -> Plan:
    """Its memory is that of all the computers together."""
    cache = memory_plan.cache_bytes(
        config.layers, split.context, split.slots, split.batch, split.cache_type
    )
    total = sum(share.size for share in split.shares)
    usage = MemoryUsage(config.weight_bytes, cache, max(0, total - config.weight_bytes - cache), 0)
    own = split.shares[0]
    return Plan(
        *(split.context, split.slots, sum(own.gpu_layers) + any(own.gpu_layers), 0, usage),
        *(own.size, split.batch, split.cache_type),
        checkpoint_bytes=split.checkpoint_bytes,
        projector_on_gpu=any(own.gpu_layers),
    )


@dataclass(frozen=True)
class _Divider:
    config: ModelConfig
    engine: EngineName
    mode: SplitMode
    computers: Sequence[Computer]
    options: LoadOptions

    def split(self, context: int, slots: int, spills: bool) -> Split | None:
        config, options = self.config, self.options
        on_gpus = all(computer.devices[1:] for computer in self.computers)
        batch = options.batch or (memory_plan.BATCH if on_gpus else memory_plan.CPU_BATCH)
        costs = [
            layer.weight_bytes
            + memory_plan.cache_bytes([layer], context, slots, batch, options.cache_type)
            for layer in config.layers
        ]
        scratch = memory_plan.scratch_bytes(config, context, slots, batch, options)
        draft = draft_model_bytes(options.draft_model, context, batch)
        pools = list(self._pools(scratch, draft, spills))
        if any(pool.room < 0 for pool in pools if pool.computer == 0 and not pool.on_gpu):
            return None
        working = [pool for pool in self._in_layer_order(pools) if pool.takes_layers]
        if self.mode == "tensor":
            each = -(-sum(costs) // len(working))
            taken = {pool: (len(costs), each) for pool in working}
        else:
            taken = _runs(costs, working)
        if not taken or any(size > max(0, pool.room) for pool, (_, size) in taken.items()):
            return None
        shares = tuple(self._share(index, pools, taken) for index in range(len(self.computers)))
        if not all(share.layers for share in shares):
            return None
        free = [sum(device.free for device in computer.devices) for computer in self.computers]
        rooms = list(zip(shares, free, strict=True))
        return Split(
            *(shares, self.mode, context, slots, batch, options.cache_type),
            checkpoint_bytes=memory_plan.checkpoint_budget(min(room - s.size for s, room in rooms)),
            widens=all(not s.gpu_layers and _WIDENED * s.size < room for s, room in rooms),
        )

    def _pools(self, scratch: int, draft: int, spills: bool) -> Iterator[_Pool]:
        config = self.config
        for index, computer in enumerate(self.computers):
            *gpus, _ = computer.devices
            # MLX runs on one device, and every rank holds the embeddings and the output layer.
            has_ends = index == 0 or self.engine == "mlx"
            host = memory_plan.PROCESS_BYTES + has_ends * (
                config.lookup_bytes + memory_plan.tokenizer_bytes(config)
            )
            host_at = 0 if gpus and gpus[0].shared else len(gpus)
            output_at = 0 if self.engine == "mlx" else max(0, len(gpus) - 1)
            for at, device in enumerate(computer.devices):
                works = at == 0 if self.engine == "mlx" else at < len(gpus) or not gpus or spills
                works = works and not (at and host_at == 0)
                fixed = scratch * works + host * (at == host_at) + draft * (index == at == 0)
                fixed += (config.other_bytes - config.lookup_bytes) * (has_ends and at == output_at)
                yield _Pool(index, at, at < len(gpus), fixed, device.free - fixed, works)

    def _in_layer_order(self, pools: list[_Pool]) -> list[_Pool]:
        """This computer has the last layers or the output, so that no logits cross the network."""
        if self.engine == "mlx":
            return pools[::-1]
        return sorted(pools, key=lambda pool: 1 if pool.computer else 2 * pool.on_gpu)

    def _share(self, index: int, pools: list[_Pool], taken: dict[_Pool, tuple[int, int]]) -> Share:
        own = [pool for pool in pools if pool.computer == index]
        *on_gpus, on_cpu = [taken.get(pool, (0, 0))[0] for pool in own]
        size = sum(pool.fixed + taken.get(pool, (0, 0))[1] for pool in own)
        return Share(self.computers[index].name, tuple(on_gpus), on_cpu, size)


def _runs(costs: list[int], pools: list[_Pool]) -> dict[_Pool, tuple[int, int]]:
    """A run of layers for each pool, as a count and a size, such that the fullest is least full."""
    largest = {pool.computer: pool for pool in sorted(pools, key=lambda pool: pool.room)}

    def fill(fullness: float) -> dict[_Pool, tuple[int, int]]:
        taken, start, owed = {}, 0, len(largest)  # each computer is owed one layer
        for pool in pools:
            least = pool == largest[pool.computer]
            owed, end, size = owed - least, start, 0
            while end < len(costs) - owed and (
                end - start < least or size + costs[end] <= fullness * pool.room
            ):
                end, size = end + 1, size + costs[end]
            taken[pool], start = (end - start, size), end
        return taken if start == len(costs) else {}

    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if fill(middle) else (middle, high)
    return fill(high)
