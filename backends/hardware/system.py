"""This computer's memory and processor, within any container's limits."""

import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from backends.common.units import parse_size
from backends.protocol.failure import HomespunError

CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Memory:
    total: int
    available: int

    def within(self, free_bytes: int | None) -> "Memory":
        return self if free_bytes is None else Memory(self.total, min(self.available, free_bytes))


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
    limit = words_in(cgroup / "memory.max")
    if not limit or not limit[0].isdigit():
        return Memory(system.total, system.available)
    # memory.current counts the file cache, which the kernel gives back; "anon" does not.
    stat = words_in(cgroup / "memory.stat")
    used = int(stat[stat.index("anon") + 1]) if "anon" in stat else 0
    return Memory(min(system.total, int(limit[0])), min(system.available, int(limit[0]) - used))


def own_memory() -> int:
    return psutil.Process().memory_info().rss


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
        return path.read_text()
    except OSError:
        return ""
