"""Builds llama-cpp-python for this computer, once, and keeps the wheel."""

import hashlib
import os
import platform
import re
import shutil
import sys
import tarfile
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from backends.gpus import Gpu
from bootstrap import system
from bootstrap.shell import SetupError, cache_folder, run_step, say

VERSION = "0.3.38"
ARCHIVE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"

FLAGS = {
    "cpu": ["-DGGML_METAL=OFF"],
    "cuda": ["-DGGML_CUDA=ON", "-DCMAKE_CUDA_ARCHITECTURES=native"],
    "metal": ["-DGGML_METAL=ON"],
    "vulkan": ["-DGGML_VULKAN=ON"],
}
_COMMON_FLAGS = ["-DGGML_RPC=ON", "-DGGML_RPC_RDMA=OFF", "-DGGML_NATIVE=ON"]
_SMALL_BATCH_KERNEL = "uint64_t a_delta = "
_CACHE_READ = "ifs.read((char *)data.data(), size);"
_COMMAND_START = "uint8_t cmd_byte = cmd;"
# Each connection has its own thread. A tensor is not needed before the next other command.
_GATHER_COMMANDS = """
    thread_local std::string held;
    const size_t length = input_size + payload_size;
    const bool gathers = held.size() + length <= 64 * 1024;
    if (gathers) {
        held.append(1, (char) cmd_byte).append((const char *) &length, sizeof(length));
        if (input_size) held.append((const char *) input, input_size);
        if (payload_size) held.append((const char *) payload, payload_size);
        if (cmd == RPC_CMD_SET_TENSOR) return true;
    }
    const bool sent = held.empty() || sock->send_data(held.data(), held.size());
    held.clear();
    if (gathers || !sent) return sent && sock->flush();
"""
EDITS = {
    # Settings that the source forces, and that no flag can change.
    "CMakeLists.txt": {
        # Python never loads this library, and it is over half of the build.
        "set(LLAMA_BUILD_COMMON ON CACHE": "set(LLAMA_BUILD_COMMON OFF CACHE",
        'set(GGML_METAL "ON" CACHE BOOL "ggml: enable Metal" FORCE)': "",
    },
    # This x86 kernel reads four rows of weights at once, a pattern that processors do not foresee,
    # so a step of a few tokens mostly waits for memory. A prefetch changes no result.
    "vendor/llama.cpp/ggml/src/ggml-cpu/llamafile/sgemm.cpp": {
        _SMALL_BATCH_KERNEL: "if (jj == n0) for (int line = 0; line < 3; ++line) _mm_prefetch("
        "(const char *) (A + lda * (ii + 8) + 4 * l) + 64 * line, _MM_HINT_T0);\n"
        + _SMALL_BATCH_KERNEL
    },
    "vendor/llama.cpp/ggml/src/ggml-rpc/ggml-rpc.cpp": {
        # A lender caches only tensors above this size, and most of many models are below it.
        "HASH_THRESHOLD = 10 * 1024 * 1024": "HASH_THRESHOLD = 32 * 1024",
        # It would also take a cached tensor that a crash or a full disk had cut short.
        _CACHE_READ: _CACHE_READ + " if (fnv_hash(data.data(), size) != hash) return false;",
        # A token is some 30 small writes, and each wakes both ends of the tunnel.
        _COMMAND_START: _COMMAND_START + _GATHER_COMMANDS,
    },
}
_MEMORY_PER_JOB = 3 << 29


def find_nvcc() -> str | None:
    toolkits = [os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/opt/cuda"]
    folders = [os.environ.get("PATH", ""), *(f"{folder}/bin" for folder in toolkits if folder)]
    return shutil.which("nvcc", path=os.pathsep.join(folders))


def candidates(gpus: Sequence[Gpu]) -> list[str]:
    """Back ends to try, best first. A toolkit without a GPU that answers counts for nothing."""
    if forced := os.environ.get("HOMESPUN_BACKEND"):
        if forced not in FLAGS:
            raise SetupError(f"HOMESPUN_BACKEND cannot be {forced}. Use one of {', '.join(FLAGS)}.")
        return [forced]
    kinds = dict.fromkeys(gpu.kind for gpu in gpus)
    return [*(kind for kind in kinds if kind != "cuda" or find_nvcc()), "cpu"]


def build_key(backend: str) -> str:
    """Differs whenever a wheel could not be reused: it is tuned to this very processor."""
    cpu = Path("/proc/cpuinfo")
    features = re.search(r"^(flags|Features).*", cpu.read_text(), re.M) if cpu.exists() else None
    machine = (platform.machine(), platform.libc_ver(), features and features[0])
    tools = {"cuda": find_nvcc(), "vulkan": shutil.which("glslc")}.get(backend)
    recipe = repr((machine, FLAGS[backend], _COMMON_FLAGS, EDITS, tools and Path(tools).resolve()))
    return f"{VERSION}-{backend}-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}"


def wheel_for(backends: Sequence[str], python: Path) -> Path:
    """The first that builds. A GPU that stays idle is better than an app that does not start."""
    *preferred, last = backends
    for backend in preferred:
        try:
            return _wheel(backend, python)
        except SetupError as error:
            say(f"{error}\nGoing on without {backend}. Delete .venv to try it again.")
    return _wheel(last, python)


def _wheel(backend: str, python: Path) -> Path:
    if wheel := next((cache_folder() / build_key(backend)).glob("*.whl"), None):
        return wheel
    system.require_compiler()
    if backend == "vulkan":
        system.require(system.VULKAN_TOOLS)
    archive = source_archive(python)
    how_long = "5 to 10 minutes" if backend in ("cpu", "metal") else "10 to 40 minutes"
    say(f"Building llama.cpp for {backend.upper()}. This happens once, and takes {how_long}.")
    with tempfile.TemporaryDirectory(prefix="homespun-") as scratch:
        source = unpack(archive, Path(scratch))
        run_step(
            [python, "-m", "pip", "wheel", "--verbose", "--no-deps", "-w", scratch, source],
            f"llama.cpp did not build for {backend}. The compiler's message is above.",
            _build_environment(backend),
            BuildProgress(),
        )
        built = next(Path(scratch).glob("*.whl"))
        folder = cache_folder() / build_key(backend)
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(built, folder / "copying")).replace(folder / built.name)


def source_archive(python: Path) -> Path:
    archive = cache_folder() / f"llama_cpp_python-{VERSION}.tar.gz"
    if not _is_intact(archive):
        archive.unlink(missing_ok=True)
        say("Fetching llama.cpp's source...")
        wanted = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={VERSION}"]
        run_step(
            [python, "-m", "pip", "download", "--no-deps", "-d", archive.parent, *wanted],
            "Could not fetch llama.cpp. Check your connection, then try again.",
        )
        if not _is_intact(archive):
            raise SetupError(f"{archive} does not match its checksum. Try again.")
    return archive


def _is_intact(archive: Path) -> bool:
    return archive.exists() and hashlib.sha256(archive.read_bytes()).hexdigest() == ARCHIVE_SHA256


def unpack(archive: Path, folder: Path) -> Path:
    with tarfile.open(archive) as members:
        members.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        # The web interface's paths are too long for Windows, and are not built.
        members.extractall(folder, [m for m in members if not re.search("/(web)?ui/", m.name)])
    source = folder / f"llama_cpp_python-{VERSION}"
    for name, changes in EDITS.items():
        text = (source / name).read_text(encoding="utf-8")
        for old, new in changes.items():
            if old not in text:
                raise SetupError(f"{name} no longer has `{old}`. Update EDITS in {__file__}.")
            text = text.replace(old, new)
        (source / name).write_text(text, encoding="utf-8")
    return source


def job_count() -> int:
    jobs = os.cpu_count() or 2
    if sys.platform != "win32":
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        jobs = max(1, min(jobs, memory // _MEMORY_PER_JOB))
    return jobs


def _build_environment(backend: str) -> dict[str, str]:
    environment = {
        "CMAKE_ARGS": " ".join(_COMMON_FLAGS + FLAGS[backend]),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(job_count()),
    }
    if backend == "cuda" and (nvcc := find_nvcc()):
        environment["CUDACXX"] = nvcc
    return environment


class BuildProgress:
    """Counts Ninja's steps. Other build tools give no count, and get the time so far."""

    def __init__(self) -> None:
        self._began = self._shown_at = time.monotonic()

    def __call__(self, line: str) -> None:
        step = re.match(r"\s*\[(\d+)/(\d+)\]", line)
        now = time.monotonic()
        finished = step is not None and step[1] == step[2]
        if not finished and now - self._shown_at < (1 if sys.stderr.isatty() else 20):
            return
        self._shown_at = now
        minutes, seconds = divmod(int(now - self._began), 60)
        text = f"  {minutes}:{seconds:02}  " + (
            f"step {step[1]} of {step[2]}" if step else "working"
        )
        end = "\r" if sys.stderr.isatty() and not finished else "\n"
        print(text.ljust(32), end=end, file=sys.stderr, flush=True)
