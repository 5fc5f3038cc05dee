"""A computer's description, from which its load plans can be made on any other."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import msgspec

from backends.common.units import parse_size
from backends.hardware import system
from backends.hardware.system import Memory
from backends.protocol.results import Device

Size = str | float  # such as "16GB". A bare number is in GB.
_USUAL_WIRED_SHARE = 0.15  # of a Mac's memory, for a description that does not say


def _bytes(size: Size | None, default: int = 0) -> int:
    if size is None:
        return default
    text = size if isinstance(size, str) else f"{size:.2f}"
    try:
        return 0 if text.strip(" GMBgmb.0") == "" and "0" in text else parse_size(text)
    except ValueError:
        raise ValueError(f"“{size}” is not a size such as 16GB") from None


def _text(size: int) -> str:
    return f"{size // 10**6}MB"


class DescribedGpu(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kind: Literal["cuda", "metal", "vulkan", "hip"]
    memory: Size
    shared: bool = False
    available: Size | None = None  # all of it, if this is left out
    name: str = "GPU"

    def __post_init__(self) -> None:
        if _bytes(self.available) > _bytes(self.memory):
            raise ValueError("`available` is more than `memory`")

    @property
    def device(self) -> Device:
        total = _bytes(self.memory)
        return Device(self.kind, self.name, _bytes(self.available, total), total, self.shared)


class ComputerDescription(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True
):
    system: Literal["linux", "macos", "windows"]
    memory: Size
    gpus: Annotated[list[DescribedGpu], msgspec.Meta(max_length=16)] = []
    available: Size | None = None
    wired: Size | None = None  # on macOS, what can be neither compressed nor paged out

    def __post_init__(self) -> None:
        if not (total := _bytes(self.memory)):
            raise ValueError("`memory` is zero")
        for name in ("available", "wired"):
            if _bytes(getattr(self, name)) > total:
                raise ValueError(f"`{name}` is more than `memory`")

    @classmethod
    def here(cls, gpus: Sequence[Device]) -> Self:
        memory, wired = system.memory(), system.wired_memory()
        described = [
            {"kind": gpu.kind, "name": gpu.name, "shared": gpu.shared}
            | {"memory": _text(gpu.total), "available": _text(min(gpu.free, gpu.total))}
            for gpu in gpus
        ]
        return cls(
            system.name(),
            _text(memory.total),
            msgspec.convert(described, list[DescribedGpu]),
            _text(max(0, memory.available - memory.compressible)),
            None if wired is None else _text(min(wired, memory.total)),
        )

    @property
    def usable_memory(self) -> Memory:
        total = _bytes(self.memory)
        memory = Memory(total, _bytes(self.available, total))
        wired = _bytes(self.wired, round(total * _USUAL_WIRED_SHARE))
        return system.with_compression(memory, wired) if self.system == "macos" else memory

    @property
    def devices(self) -> list[Device]:
        return [gpu.device for gpu in self.gpus]

    @property
    def engine(self) -> Literal["llama.cpp", "mlx"]:
        return "mlx" if any(gpu.kind == "metal" for gpu in self.gpus) else "llama.cpp"
