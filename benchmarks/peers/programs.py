"""Builds or fetches each peer, once."""

import hashlib
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from bootstrap import conda, llama_build
from bootstrap.shell import cache_folder, run_step, say

_OLLAMA = ("ollama=0.24.0=cpu*",)  # alone: it crashes in an environment that has llama.cpp
_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",  # or it downloads
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
)
_NATIVE = ("-DGGML_NATIVE=ON",)
_AVX2 = ("-DGGML_NATIVE=OFF", *(f"-DGGML_{name}=ON" for name in ("AVX2", "BMI2", "FMA", "F16C")))
# Without it the peer crashes on a processor with AMX.
_CRASH_FIX = llama_build.PATCHES / "07-amx-tile-configuration.patch"


def llama_server() -> Path:
    """From the source of our own engine, without our edits, and tuned to this processor."""
    return _built("llama-server", "llama-server", _NATIVE, edited=False)


def cpu_library(*, edited: bool, avx2_only: bool) -> Path:
    """ggml's CPU back end. In LD_PRELOAD, it replaces that of our engine or of llama-server."""
    return _built("ggml-cpu", "libggml-cpu.so", _AVX2 if avx2_only else _NATIVE, edited)


def _built(target: str, file: str, options: Sequence[str], edited: bool) -> Path:
    recipe = repr((llama_build.machine(), options, edited and llama_build.edits_digest()))
    key = hashlib.sha256(recipe.encode()).hexdigest()[:10]
    tree = cache_folder() / f"peer-{llama_build.VERSION}-{key}"
    if not (built := tree / "bin" / file).exists():
        if not shutil.which("cmake"):
            raise SystemExit(f"Building {target} needs CMake. Install it, then try again.")
        say(f"Building {target}. This happens once, and takes up to 10 minutes.")
        source = _source(tree / "source", edited) / "vendor/llama.cpp"
        run_step(["cmake", "-S", source, "-B", tree, *_OPTIONS, *options], "CMake failed.")
        jobs = ["--parallel", str(llama_build.job_count())]
        run_step(["cmake", "--build", tree, "--target", target, *jobs], "It did not build.")
    return built


def _source(folder: Path, edited: bool) -> Path:
    python = Path(sys.executable)
    archive = llama_build.source_archive(python)
    shutil.unpack_archive(archive, folder)  # whole, since the server needs its web interface
    if edited:
        return llama_build.unpack(archive, folder, python)
    llama_build.apply_patches(source := next(folder.iterdir()), python, [_CRASH_FIX])
    return source


def whisper_cli() -> Path:
    """From the same source as our library, with its own ggml."""
    key = hashlib.sha256(repr(llama_build.machine()).encode()).hexdigest()[:10]
    tree = cache_folder() / f"peer-whisper-{llama_build.WHISPER_VERSION}-{key}"
    if not (built := tree / "bin/whisper-cli").exists():
        say("Building whisper-cli. This happens once.")
        shutil.unpack_archive(llama_build.whisper_archive(Path(sys.executable)), tree / "source")
        source = next((tree / "source").glob("*/whisper.cpp"))
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DWHISPER_BUILD_TESTS=OFF"]
        run_step(["cmake", "-S", source, "-B", tree, *options], "CMake failed.")
        jobs = ["--parallel", str(llama_build.job_count())]
        run_step(["cmake", "--build", tree, "--target", "whisper-cli", *jobs], "It did not build.")
    return built


def ollama() -> Path:
    if not (folder := conda.fetch("Ollama", _OLLAMA)):
        raise SystemExit("Fetching Ollama needs micromamba or conda, on Linux.")
    return folder / "bin/ollama"
