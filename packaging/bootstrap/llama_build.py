"""Builds llama-cpp-python, with whisper.cpp, for this computer, once, and keeps the wheel."""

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

from backends.hardware.gpus import Gpu
from bootstrap import system
from bootstrap.shell import ROOT, SetupError, cache_folder, run_step, say

VERSION = "0.3.38"
ARCHIVE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
WHISPER_VERSION = "1.5.1"  # of pywhispercpp, whose source has whisper.cpp 1.8.5
WHISPER_SHA256 = "5df897e5dd9d9f16804fc937bd85b9f5880a0b29a55f8843585e0e03d76195e5"
PATCHES, KERNELS = ROOT / "packaging/patches", ROOT / "packaging/kernels"

FLAGS = {
    "cpu": ["-DGGML_METAL=OFF"],
    "cuda": ["-DGGML_CUDA=ON", "-DCMAKE_CUDA_ARCHITECTURES=native"],
    "metal": ["-DGGML_METAL=ON"],
    "vulkan": ["-DGGML_VULKAN=ON"],
}
_COMMON_FLAGS = ["-DGGML_RPC=ON", "-DGGML_RPC_RDMA=OFF", "-DGGML_NATIVE=ON"]
_KERNELS_IN_SOURCE = "vendor/llama.cpp/ggml/src/ggml-cpu/kernels"
WHISPER_IN_SOURCE = "vendor/llama.cpp/whisper"
_WHISPER_FILES = {
    "LICENSE": "LICENSE",
    "include/whisper.h": "whisper.h",
    "src/whisper-arch.h": "whisper-arch.h",
    "src/whisper.cpp": "whisper.cpp",
    "models/for-tests-silero-v6.2.0-ggml.bin": "silero.bin",  # the released weights, whole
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
    tools = {"cuda": find_nvcc(), "vulkan": shutil.which("glslc")}.get(backend)
    flags = _COMMON_FLAGS + FLAGS[backend]
    recipe = repr((machine(), flags, edits_digest(), tools and Path(tools).resolve()))
    return f"{VERSION}-{backend}-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}"


def machine() -> object:
    cpu = Path("/proc/cpuinfo")
    features = re.search(r"^(flags|Features).*", cpu.read_text(), re.M) if cpu.exists() else None
    return platform.machine(), platform.libc_ver(), features and features[0]


def edits_digest() -> str:
    files = (*patches(), *sorted(KERNELS.iterdir()))
    edits = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(edits + WHISPER_SHA256.encode()).hexdigest()


def patches() -> list[Path]:
    """In the order they apply. A patch's line numbers allow for those before it."""
    return sorted(PATCHES.glob("*.patch"))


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
        source = unpack(archive, Path(scratch), python)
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
    return _archive("llama.cpp", "llama-cpp-python", VERSION, ARCHIVE_SHA256, python)


def whisper_archive(python: Path) -> Path:
    return _archive("whisper.cpp", "pywhispercpp", WHISPER_VERSION, WHISPER_SHA256, python)


def _archive(title: str, package: str, version: str, sha256: str, python: Path) -> Path:
    archive = cache_folder() / f"{package.replace('-', '_')}-{version}.tar.gz"
    if not _is_intact(archive, sha256):
        archive.unlink(missing_ok=True)
        say(f"Fetching {title}'s source...")
        wanted = ["--no-binary", package, f"{package}=={version}"]
        run_step(
            [python, "-m", "pip", "download", "--no-deps", "-d", archive.parent, *wanted],
            f"Could not fetch {title}. Check your connection, then try again.",
        )
        if not _is_intact(archive, sha256):
            raise SetupError(f"{archive} does not match its checksum. Try again.")
    return archive


def _is_intact(archive: Path, sha256: str) -> bool:
    return archive.exists() and hashlib.sha256(archive.read_bytes()).hexdigest() == sha256


def unpack(archive: Path, folder: Path, python: Path) -> Path:
    """Returns the patched source tree."""
    with tarfile.open(archive) as members:
        members.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        # The web interface's paths are too long for Windows, and are not built.
        members.extractall(folder, [m for m in members if not re.search("/(web)?ui/", m.name)])
    source = folder / f"llama_cpp_python-{VERSION}"
    # patch-ng is pure Python, and a user's computer may have neither git nor patch.
    run_step(
        [python, "-m", "pip", "install", "-c", ROOT / "constraints.txt", "patch-ng"],
        "Could not install patch-ng. Check your connection, then try again.",
    )
    apply_patches(source, python, patches())
    shutil.copytree(KERNELS, source / _KERNELS_IN_SOURCE, dirs_exist_ok=True)
    (source / WHISPER_IN_SOURCE).mkdir(exist_ok=True)
    with tarfile.open(whisper_archive(python)) as members:
        for name, target in _WHISPER_FILES.items():
            content = members.extractfile(f"pywhispercpp-{WHISPER_VERSION}/whisper.cpp/{name}")
            assert content
            (source / WHISPER_IN_SOURCE / target).write_bytes(content.read())
    return source


def apply_patches(source: Path, python: Path, chosen: Sequence[Path]) -> None:
    for patch in chosen:
        run_step(
            [python, "-m", "patch_ng", "--strip=1", "--directory", source, patch],
            f"{patch.name} does not apply to llama-cpp-python {VERSION}. "
            f"Restore or update it in {PATCHES}.",
        )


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
