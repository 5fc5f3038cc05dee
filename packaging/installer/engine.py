"""Builds llama.cpp with each back end as a library of its own, chosen when the app runs."""

import hashlib
import shutil
from pathlib import Path

from bootstrap import llama_build, system
from bootstrap.shell import SetupError, cache_folder, run_step, say
from installer import toolkits
from installer.target import OLDEST_MACOS, Target

# Machine code for each generation from Turing on, since compiling PTX on first use takes minutes.
_CUDA_ARCHITECTURES = "75-real;80-real;86-real;89-real;90;120a-real"
_CUDA_RUNTIME = ("*cudart", "*cublas", "*cublasLt")
_CARRIED_SUFFIXES = (".so", ".dylib", ".dll", ".bin")  # the last is Silero's weights


def cmake_options(target: Target) -> dict[str, str]:
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "BUILD_SHARED_LIBS": "ON",
        "GGML_BACKEND_DL": "ON",
        "GGML_NATIVE": "OFF",
        "GGML_CPU_ALL_VARIANTS": "ON",
        "GGML_BLAS": "OFF",
        "GGML_CUDA_NCCL": "OFF",
        "GGML_RPC_RDMA": "OFF",  # it would go around the TLS tunnel
        "LLAMA_BUILD_MTMD": "ON",
        "MTMD_VIDEO": "OFF",
        # One file for each library, which finds the others beside it and nowhere else.
        "CMAKE_PLATFORM_NO_VERSIONED_SONAME": "ON",
        "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
        "CMAKE_INSTALL_RPATH": "@loader_path" if target.system == "macos" else "$ORIGIN",
    }
    for part in ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP"):
        options[f"LLAMA_BUILD_{part}"] = "OFF"
    for backend in ("cuda", "metal", "vulkan", "rpc"):
        options[f"GGML_{backend.upper()}"] = "ON" if backend in target.backends else "OFF"
    if target.nvidia:
        options["CMAKE_CUDA_ARCHITECTURES"] = _CUDA_ARCHITECTURES
    if target.system == "macos":
        options["CMAKE_OSX_DEPLOYMENT_TARGET"] = OLDEST_MACOS
        options["GGML_METAL_EMBED_LIBRARY"] = "ON"
        options["GGML_OPENMP"] = "OFF"  # or a package manager's libomp would be linked
    if target.system == "windows":
        options["CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS"] = "ON"  # as llama-cpp-python builds it
    return options


def source_key() -> str:
    return _key(llama_build.edits_digest())


def libraries_key(target: Target) -> str:
    compilers = toolkits.VULKAN_PACKAGES + toolkits.CUDA_PACKAGES * target.nvidia
    return _key(target, cmake_options(target), compilers, llama_build.edits_digest())


def source_folder(python: Path) -> Path:
    """llama-cpp-python's source, unpacked once so that a build that was cut off goes on."""
    folder = cache_folder() / f"source-{source_key()}"
    if not (folder / ".complete").exists():
        llama_build.unpack(llama_build.source_archive(python), folder, python)
        (folder / ".complete").touch()
    return next(folder.glob("llama*"))


def libraries(target: Target, python: Path) -> Path:
    """The folder of built libraries. It is kept until the recipe changes."""
    key = libraries_key(target)
    folder = cache_folder() / f"engine-{key}"
    if not folder.exists():
        tree = configure(target, python, cache_folder() / f"cmake-{key}")
        how_long = "some hours" if target.nvidia else "15 to 30 minutes"
        say(f"Building llama.cpp for {', '.join(target.backends)}. It takes {how_long}, once.")
        run_step(
            [_tool(python, "cmake"), "--build", tree, "--parallel", str(llama_build.job_count())],
            "llama.cpp did not build. The compiler's message is above.",
            toolkits.build_environment(target),
            llama_build.BuildProgress(),
        )
        _gather(target, tree).rename(folder)
        shutil.rmtree(tree)
    return folder


def configure(target: Target, python: Path, tree: Path) -> Path:
    system.require_compiler()
    options = cmake_options(target) | {"CMAKE_MAKE_PROGRAM": _tool(python, "ninja")}
    source = source_folder(python) / "vendor/llama.cpp"
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    lacking: list[str] = []
    run_step(
        [_tool(python, "cmake"), "-G", "Ninja", "-S", source, "-B", tree, *definitions],
        "CMake could not set llama.cpp up. Its message is above.",
        toolkits.build_environment(target),
        lambda line: lacking.append(line) if "not supported by glslc" in line else None,
    )
    if any("GL_KHR_cooperative_matrix" in line for line in lacking):
        raise SetupError("This Vulkan SDK is too old for fast shaders. Install 1.4 or newer.")
    return tree


def _gather(target: Target, tree: Path) -> Path:
    gathered = tree / "gathered"
    gathered.mkdir(exist_ok=True)
    files = [file for file in (tree / "bin").iterdir() if file.suffix in _CARRIED_SUFFIXES]
    if target.nvidia:  # so that people need NVIDIA's driver alone
        ending = "64_13.dll" if target.system == "windows" else ".so.13"
        files += [next(toolkits.cuda_folder().rglob(name + ending)) for name in _CUDA_RUNTIME]
    for file in files:
        shutil.copy(file, gathered)
    return gathered


def _key(*recipe: object) -> str:
    return f"{llama_build.VERSION}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"


def _tool(python: Path, name: str) -> str:
    return shutil.which(name, path=python.parent) or name
