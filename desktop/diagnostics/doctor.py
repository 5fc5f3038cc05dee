"""What this computer has, which engine will use it, and what to do if its GPU lies idle."""

import importlib.util
import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec

from backends.client import probe
from backends.hardware import cores, system
from backends.hardware.gpus import Gpu, find_gpus, installed_card_vendors
from backends.planning.computer import ComputerDescription
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName
from backends.protocol.requests import Probe
from backends.protocol.results import Device
from backends.spawn import is_frozen
from desktop import __version__
from desktop.common import edition, paths
from desktop.models.model import default_engine

_REBUILD = "then run `python3 launch.py` in Homespun's folder, which rebuilds the engine."
_TOOLKITS = {
    "cuda": "Install NVIDIA's CUDA Toolkit so that `nvcc` is on the PATH,",
    "vulkan": "Install the Vulkan SDK (on Debian and Ubuntu: "
    "`sudo apt-get install libvulkan-dev glslc spirv-headers`),",
    "metal": "Install Apple's tools with `xcode-select --install`,",
}
_MESA = (
    "Install its Vulkan driver (on Debian and Ubuntu: `sudo apt-get install mesa-vulkan-drivers`)"
)
_NEWER_NVIDIA = "CUDA needs NVIDIA's driver 580 or newer, and a GeForce GTX 16 or RTX card."
_NO_KERNELS = (
    "This llama.cpp was built without Homespun's CPU kernels, as pip builds it, so on the CPU long "
    "chats and prompts are slower. To get them, use an installer, or run `python3 launch.py` in a "
    "clone of Homespun."
)


class EngineState(msgspec.Struct):
    name: EngineName
    available: bool
    version: str = ""
    backends: list[str] = []
    devices: list[Device] = []
    problem: str = ""
    cpu_variant: str = ""
    gpu_problems: dict[str, str] = {}
    lacks_kernels: bool = False


class Diagnosis(msgspec.Struct):
    version: str
    system: str
    python: str
    processor: str
    threads: int
    memory_total: int
    memory_available: int
    gpus: list[Gpu]
    engines: list[EngineState]
    engine: EngineName
    device: str
    home: str
    disk_free: int
    advice: list[str]
    edition: str
    computer: ComputerDescription


def diagnose() -> Diagnosis:
    with ThreadPoolExecutor() as pool:
        found = pool.submit(find_gpus)
        names: tuple[EngineName, ...] = ("llama.cpp", "mlx")
        engines = list(pool.map(examine, names))
    chosen = next(engine for engine in engines if engine.name == default_engine())
    memory = system.memory()
    existing = next(folder for folder in (paths.home(), *paths.home().parents) if folder.exists())
    return Diagnosis(
        version=__version__,
        system=platform.platform(),
        python=platform.python_version(),
        processor=system.processor_name(),
        threads=cores.thread_count(),
        memory_total=memory.total,
        memory_available=memory.available,
        gpus=found.result(),
        engines=engines,
        engine=chosen.name,
        device=chosen.devices[0].kind if chosen.devices else "cpu",
        home=str(paths.home()),
        disk_free=shutil.disk_usage(existing).free,
        advice=advise(chosen, found.result(), installed_card_vendors()) + _rosetta_advice(),
        edition=edition.current().name,
        computer=ComputerDescription.here(chosen.devices),
    )


def examine(name: EngineName) -> EngineState:
    if name == "mlx" and not importlib.util.find_spec("mlx_lm") and default_engine() != "mlx":
        return EngineState(name, available=False, problem="Not installed; it is for Apple silicon.")
    try:
        report = probe(Probe(name), CancelToken())
    except HomespunError as error:
        return EngineState(name, available=False, problem=str(error))
    return EngineState(
        name,
        True,
        report.version,
        report.backends,
        report.devices,
        cpu_variant=report.cpu_variant,
        gpu_problems=report.gpu_problems,
        lacks_kernels=report.lacks_kernels,
    )


def advise(engine: EngineState, gpus: list[Gpu], card_vendors: list[str]) -> list[str]:
    if not engine.available:
        return [engine.problem]
    return _gpu_advice(engine, gpus, card_vendors) + [_NO_KERNELS] * engine.lacks_kernels


def _gpu_advice(engine: EngineState, gpus: list[Gpu], card_vendors: list[str]) -> list[str]:
    if engine.devices:
        return _faster_with_cuda(engine, gpus)
    why = " and ".join(engine.gpu_problems.values())
    if built_for := [gpu for gpu in gpus if gpu.kind in engine.backends]:
        return [
            f"{built_for[0].name} is idle: {why or f'{engine.name} cannot start it'}. "
            "Update the graphics driver and restart the computer."
        ]
    if "gpu" in engine.gpu_problems:
        return [f"Models run on the CPU, because {why}. Update it and restart the computer."]
    if gpus:
        remedy = "Install the NVIDIA edition." if is_frozen() else _rebuild_for(gpus[0].kind)
        return [
            f"{gpus[0].name} is idle, because {engine.name} was built without {gpus[0].kind}. "
            + remedy
        ]
    return [
        f"An {vendor} graphics card is idle, because no driver answers for it. "
        + _driver_for(vendor)
        for vendor in card_vendors
    ]


def _driver_for(vendor: str) -> str:
    driver = "Install NVIDIA's driver" if vendor == "NVIDIA" else _MESA
    if is_frozen():
        return f"{driver}."
    toolkit = " and CUDA Toolkit" if vendor == "NVIDIA" else ""
    return f"{driver}{toolkit}, {_REBUILD}"


def _rebuild_for(kind: str) -> str:
    return f"{_TOOLKITS[kind]} {_REBUILD}"


def _faster_with_cuda(engine: EngineState, gpus: list[Gpu]) -> list[str]:
    if why := engine.gpu_problems.get("cuda"):
        return [f"Models run on Vulkan, because {why}. {_NEWER_NVIDIA}"]
    card = next((gpu for gpu in gpus if gpu.kind == "cuda"), None)
    if card and is_frozen() and "cuda" not in engine.backends:
        return [f"{card.name} runs on Vulkan. The NVIDIA edition uses CUDA, which is often faster."]
    return []


def _rosetta_advice() -> list[str]:
    translated = platform.machine() == "x86_64" and "Apple" in system.processor_name()
    if sys.platform != "darwin" or not translated:
        return []
    if is_frozen():
        return ["This download is for Intel, so the GPU is idle. Get the one for Apple silicon."]
    return [f"This Python is for Intel, so the GPU is idle. Install an arm64 Python, {_REBUILD}"]
