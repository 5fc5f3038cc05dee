"""This computer's memory and processor, within any container's limits."""

import math
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Memory:
    total: int
    available: int


def memory(cgroup: Path = _CGROUP) -> Memory:
    system = psutil.virtual_memory()
    limit = _words(cgroup / "memory.max")
    if not limit or not limit[0].isdigit():
        return Memory(system.total, system.available)
    # memory.current counts the file cache, which the kernel gives back; "anon" does not.
    stat = _words(cgroup / "memory.stat")
    used = int(stat[stat.index("anon") + 1]) if "anon" in stat else 0
    return Memory(min(system.total, int(limit[0])), min(system.available, int(limit[0]) - used))


def own_memory() -> int:
    return psutil.Process().memory_info().rss


def thread_count(cgroup: Path = _CGROUP) -> int:
    """One thread for each fast core that this process may use. More only spin and wait."""
    counts = [psutil.cpu_count(logical=False) or psutil.cpu_count() or 1]
    if sys.platform == "darwin":
        if (performance_cores := _sysctl("hw.perflevel0.physicalcpu")).isdigit():
            counts.append(int(performance_cores))
    else:
        counts.append(len(psutil.Process().cpu_affinity()))
    quota = _words(cgroup / "cpu.max")
    if len(quota) == 2 and quota[0].isdigit():
        counts.append(math.ceil(int(quota[0]) / int(quota[1])))
    return max(1, min(counts))


def processor_name() -> str:
    if sys.platform == "darwin":
        return _sysctl("machdep.cpu.brand_string") or platform.machine()
    for line in _text(Path("/proc/cpuinfo")).splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _sysctl(name: str) -> str:
    command = ["/usr/sbin/sysctl", "-n", name]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
