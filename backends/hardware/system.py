"""This computer's memory and processor, within any container's limits."""

import ctypes
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import psutil

from backends.common.units import parse_size
from backends.protocol.failure import HomespunError

CGROUP = Path("/sys/fs/cgroup")
_DONT_NEED = 4
_LEAST_FOR_OTHERS = 2 * 10**9


@dataclass(frozen=True)
class Memory:
    total: int
    available: int
    compressible: int = 0  # the part of `available` that other programs must be squeezed for

    def within(self, free_bytes: int | None) -> "Memory":
        if free_bytes is None:
            return self
        return replace(self, available=min(self.available, free_bytes))


def with_compression(memory: Memory, wired: int) -> Memory:
    """macOS keeps little memory free, and compresses idle programs as soon as it needs to."""
    for_others = max(_LEAST_FOR_OTHERS, memory.total // 5)
    available = max(memory.available, memory.total - wired - for_others)
    return Memory(memory.total, available, available - memory.available)


def wired_memory() -> int | None:
    if sys.platform == "darwin":
        return psutil.virtual_memory().wired
    return None


def name() -> Literal["linux", "macos", "windows"]:
    return "macos" if sys.platform == "darwin" else "windows" if os.name == "nt" else "linux"


def memory(cgroup: Path = CGROUP) -> Memory:
    """`HOMESPUN_MEMORY_LIMIT` has models planned as if the computer had no more than that."""
    real = _real_memory(cgroup)
    if not (wanted := os.environ.get("HOMESPUN_MEMORY_LIMIT")):
        return real
    try:
        limit = parse_size(wanted)
    except ValueError:
        message = f"HOMESPUN_MEMORY_LIMIT cannot be {wanted}."
        raise HomespunError("usage", message, "Use a size such as 8GB.") from None
    return Memory(min(real.total, limit), min(real.available, limit))


def _real_memory(cgroup: Path) -> Memory:
    system = psutil.virtual_memory()
    if (wired := wired_memory()) is not None:
        return with_compression(Memory(system.total, system.available), wired)
    limit = words_in(cgroup / "memory.max")
    if not limit or not limit[0].isdigit():
        return Memory(system.total, system.available)
    # memory.current counts the file cache, which the kernel gives back; "anon" does not.
    stat = words_in(cgroup / "memory.stat")
    used = int(stat[stat.index("anon") + 1]) if "anon" in stat else 0
    return Memory(min(system.total, int(limit[0])), min(system.available, int(limit[0]) - used))


def release_mapped(paths: Sequence[Path]) -> None:
    """Has Linux stop counting these files' pages as ours, until they are next read."""
    names = tuple(f" {path.resolve()}" for path in paths)
    for line in _text(Path("/proc/self/maps")).splitlines():
        if line.endswith(names) and "w" not in line.split()[1]:
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(start), ctypes.c_size_t(end - start), _DONT_NEED
            )


def processor_name() -> str:
    if sys.platform == "darwin":
        return sysctl("machdep.cpu.brand_string") or platform.machine()
    for line in _text(Path("/proc/cpuinfo")).splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def sysctl(name: str) -> str:
    command = ["/usr/sbin/sysctl", "-n", name]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def words_in(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
