"""Asks the drivers which GPUs really answer. Standard library only: the launcher uses it too."""

import ctypes
import json
import platform
import queue
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass
from pathlib import Path

from backends.spawn import spawn

_TIMEOUT_S = 20
_PCI_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_VULKAN_REAL_GPUS = (1, 2)  # integrated and discrete; a software rasteriser is slower than ggml


@dataclass(frozen=True)
class Gpu:
    kind: str  # cuda, metal or vulkan
    name: str
    memory: int = 0  # 0 when it is shared or not known


def is_apple_silicon() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def find_gpus() -> list[Gpu]:
    """Best first. Each driver is asked in a process of its own, since a broken one can crash."""
    if is_apple_silicon():
        return [Gpu("metal", "Apple silicon")]
    if sys.platform == "darwin":
        return []  # Metal on Intel Macs is slower than their CPUs
    return _ask("cuda") + _ask("vulkan")


def installed_card_vendors(devices: Path = Path("/sys/bus/pci/devices")) -> list[str]:
    """Makers of the graphics cards that are plugged in, driver or no driver. Linux only."""
    vendors = set()
    for device in devices.glob("*"):
        try:
            if (device / "class").read_text().startswith("0x03"):
                vendors.add((device / "vendor").read_text().strip())
        except OSError:
            continue
    return [name for code, name in _PCI_VENDORS.items() if code in vendors]


def _ask(kind: str) -> list[Gpu]:
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen(helper: subprocess.Popen[bytes]) -> None:
        # Not to the end: a program that the driver starts can keep the pipe open.
        with helper:
            answers.put(
                next((line for line in helper.stdout or () if line[:2] in (b"[{", b"[]")), b"[]")
            )

    try:
        helper = spawn("backends.hardware.gpus", kind, stderr=subprocess.DEVNULL)
        threading.Thread(target=listen, args=[helper], daemon=True).start()
        try:
            return [Gpu(**gpu) for gpu in json.loads(answers.get(timeout=_TIMEOUT_S))]
        finally:
            helper.kill()
    except (OSError, queue.Empty, ValueError):
        return []


def _cuda_gpus() -> list[Gpu]:
    cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    count = ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return []
    gpus = []
    for ordinal in range(count.value):
        device, name, memory = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_size_t()
        cuda.cuDeviceGet(ctypes.byref(device), ordinal)
        cuda.cuDeviceGetName(name, len(name), device)
        cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        gpus.append(Gpu("cuda", name.value.decode(errors="replace"), memory.value))
    return gpus


def _vulkan_gpus(types: tuple[int, ...] = _VULKAN_REAL_GPUS) -> list[Gpu]:
    vulkan = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
    create_info = (ctypes.c_uint64 * 8)(1)  # VkInstanceCreateInfo: its type, then all defaults
    instance = ctypes.c_void_p()
    if vulkan.vkCreateInstance(create_info, None, ctypes.byref(instance)):
        return []
    handles, count = (ctypes.c_void_p * 16)(), ctypes.c_uint32(16)
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0:
        return []
    gpus = []
    for handle in handles[: count.value]:
        properties = ctypes.create_string_buffer(4096)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), properties)
        # VkPhysicalDeviceProperties has the type at byte 16, and the name at byte 20.
        if int.from_bytes(properties.raw[16:20], sys.byteorder) in types:
            name = properties.raw[20:276].split(b"\0")[0]
            gpus.append(Gpu("vulkan", name.decode(errors="replace")))
    return gpus


if __name__ == "__main__":
    kind = sys.argv[1]
    found = _cuda_gpus() if kind == "cuda" else _vulkan_gpus() if kind == "vulkan" else []
    print("\n" + json.dumps([asdict(gpu) for gpu in found]), flush=True)
