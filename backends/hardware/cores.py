"""How many threads are worth running: fast and slow cores, affinity, and containers' quotas."""

import ctypes
import math
import struct
import sys
from pathlib import Path

import psutil

from backends.hardware.system import CGROUP, sysctl, words_in

_DEVICES = Path("/sys/devices")
_FEWEST_FAST = 4  # with fewer, as in thin laptops, the slow cores help more than they hold back
_FAST_CAPACITY = 0.7  # of the fastest core's, on Arm


def thread_count(cgroup: Path = CGROUP) -> int:
    """For decode, whose operations are so short that each waits for the slowest core."""
    fast, every = _cores(_DEVICES)
    return max(1, min(fast if fast >= _FEWEST_FAST else every, _quota(cgroup)))


def prompt_thread_count(cgroup: Path = CGROUP) -> int:
    """For prefill, whose long operations are split into pieces, so that slow cores help."""
    return max(1, min(_cores(_DEVICES)[1], _quota(cgroup)))


def has_spare(threads: int) -> bool:
    """Whether another program can run without holding one of these threads up."""
    return threads < min(psutil.cpu_count() or 1, _quota(CGROUP))


def _cores(devices: Path) -> tuple[int, int]:
    """The fast cores and all that this process may use. A second thread on a core only spins."""
    physical = psutil.cpu_count(logical=False) or psutil.cpu_count() or 1
    if sys.platform == "darwin":
        fast = sysctl("hw.perflevel0.physicalcpu")
        return (int(fast), int(fast)) if fast.isdigit() else (physical, physical)
    allowed = psutil.Process().cpu_affinity()
    if sys.platform == "win32":
        every = min(physical, len(allowed))
        return min(every, fastest_class_count(_windows_cores()) or every), every
    return linux_cores(allowed, devices)


def linux_cores(allowed: list[int], devices: Path) -> tuple[int, int]:
    def sysfs_value(cpu: int, name: str) -> str:
        return "".join(words_in(devices / f"system/cpu/cpu{cpu}/{name}"))

    def count(cpus: list[int]) -> int:
        return len({sysfs_value(cpu, "topology/thread_siblings_list") or cpu for cpu in cpus})

    slow = set[int]()
    for span in "".join(words_in(devices / "cpu_atom/cpus")).split(","):  # Intel's
        if span:
            first, _, last = span.partition("-")
            slow.update(range(int(first), int(last or first) + 1))
    capacity = {cpu: int(sysfs_value(cpu, "cpu_capacity") or 1) for cpu in allowed}
    least_fast = _FAST_CAPACITY * max(capacity.values())
    slow.update(cpu for cpu in allowed if capacity[cpu] < least_fast)
    return count([cpu for cpu in allowed if cpu not in slow]), count(allowed)


def _windows_cores() -> bytes:
    if sys.platform != "win32":
        return b""
    records, size = ctypes.create_string_buffer(1 << 16), ctypes.c_ulong(1 << 16)
    found = ctypes.windll.kernel32.GetLogicalProcessorInformationEx(0, records, ctypes.byref(size))
    return records.raw[: size.value] if found else b""


def fastest_class_count(records: bytes) -> int:
    """A record has its size at byte 4, and at byte 9 a class that is higher for a faster core."""
    classes = []
    while records:
        size, efficiency_class = struct.unpack_from("<4xIxB", records)
        classes.append(efficiency_class)
        records = records[size:]
    return classes.count(max(classes, default=0))


def _quota(cgroup: Path) -> int:
    older = words_in(cgroup / "cpu/cpu.cfs_quota_us") + words_in(cgroup / "cpu/cpu.cfs_period_us")
    quota = words_in(cgroup / "cpu.max") or older
    if len(quota) == 2 and quota[0].isdigit():
        return math.ceil(int(quota[0]) / int(quota[1]))
    return sys.maxsize
