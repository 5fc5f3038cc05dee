"""The compilers that the GPU back ends need, as environment variables for CMake."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from bootstrap import conda
from bootstrap.shell import SetupError
from installer.target import Target

# Distributions' shader compilers are too old for cooperative matrices and integer dot products.
# The back end builds without them, and is then much slower on every recent GPU.
VULKAN_PACKAGES = (
    "shaderc=2026.2",
    "glslang=16.3.0",  # a later one writes what these SPIR-V tools reject
    "spirv-tools=2026.2",
    "libvulkan-headers=1.4.341.0",
    "libvulkan-loader=1.4.341.0",
    "spirv-headers=1.4.350.0",
)
CUDA_PACKAGES = (
    "cuda-version=13.0",
    "cuda-nvcc-impl=13.0.88",
    "cuda-driver-dev=13.0.96",
    "libcublas-dev=13.1.0.3",
)
# ggml-cuda needs only its header, since the driver has the library. So any release will do, and one
# that is not CUDA's own cannot share its environment.
NVML_PACKAGES = ("cuda-nvml-dev=13.1.115",)


def build_environment(target: Target) -> dict[str, str]:
    environment = _visual_studio() if target.system == "windows" else {}
    if "vulkan" in target.backends:
        environment["VULKAN_SDK"] = str(_toolkit("VULKAN_SDK", "Vulkan SDK", VULKAN_PACKAGES))
    if target.nvidia:
        environment["CUDA_PATH"] = str(cuda_folder())
        environment["CUDACXX"] = shutil.which("nvcc", path=cuda_folder() / "bin") or "nvcc"
        if not os.environ.get("CUDA_PATH") and (nvml := conda.fetch("NVML", NVML_PACKAGES)):
            environment["CPATH"] = str(next(nvml.rglob("nvml.h")).parent)
    return environment


def cuda_folder() -> Path:
    return _toolkit("CUDA_PATH", "CUDA Toolkit 13.0", CUDA_PACKAGES)


def _toolkit(variable: str, name: str, packages: tuple[str, ...]) -> Path:
    if chosen := os.environ.get(variable):
        return Path(chosen)
    if folder := conda.fetch(f"the {name}", packages):
        return folder
    other_way = ", or install micromamba, which fetches it" if sys.platform == "linux" else ""
    raise SetupError(f"The {name} is needed. Install it and set {variable}{other_way}.")


def _visual_studio() -> dict[str, str]:
    """What a developer prompt sets. Ninja needs it, and MSBuild's paths grow too long."""
    if shutil.which("cl"):
        return {}
    finder = Path(os.environ["PROGRAMFILES(X86)"], "Microsoft Visual Studio/Installer/vswhere.exe")
    search = ["-latest", "-products", "*", "-find", r"VC\Auxiliary\Build\vcvars64.bat"]
    script = subprocess.check_output([finder, *search], text=True).strip()
    if not script:
        raise SetupError("Add the C++ workload to Visual Studio, then try again.")
    listing = subprocess.check_output(f'cmd /u /s /c ""{script}" >nul && set"').decode("utf-16-le")
    pairs = (line.partition("=") for line in listing.splitlines())
    return {name.upper(): value for name, _, value in pairs if name}
