"""Builds or fetches each peer, once."""

import shutil
import sys
from pathlib import Path

from bootstrap import conda, llama_build
from bootstrap.shell import cache_folder, run_step, say

_OLLAMA = ("ollama=0.24.0=cpu*",)  # alone: it crashes in an environment that has llama.cpp
_SERVER_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",  # or it downloads
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
)


def llama_server() -> Path:
    """From the source of our own engine, without our edits, and tuned to this processor."""
    tree = cache_folder() / f"llama-server-{llama_build.build_key('cpu')}"
    program = tree / "bin/llama-server"
    if not program.exists():
        if not shutil.which("cmake"):
            raise SystemExit("Building llama-server needs CMake. Install it, then try again.")
        say("Building llama-server. This happens once, and takes about 10 minutes.")
        shutil.unpack_archive(llama_build.source_archive(Path(sys.executable)), tree / "source")
        source = next(tree.glob("source/*/vendor/llama.cpp"))
        run_step(["cmake", "-S", source, "-B", tree, *_SERVER_OPTIONS], "CMake failed.")
        jobs = ["--parallel", str(llama_build.job_count())]
        run_step(["cmake", "--build", tree, "--target", "llama-server", *jobs], "It did not build.")
    return program


def ollama() -> Path:
    if not (folder := conda.fetch("Ollama", _OLLAMA)):
        raise SystemExit("Fetching Ollama needs micromamba or conda, on Linux.")
    return folder / "bin/ollama"
