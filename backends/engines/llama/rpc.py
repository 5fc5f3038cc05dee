"""llama.cpp's RPC back end: serving this computer's devices, and using a worker's.

It has no authentication, so each end talks only to its own app, which tunnels between them.
"""

import ctypes
import os
from collections.abc import Sequence
from typing import Any

from backends.common.addresses import LOOPBACK
from backends.engines.llama import ggml_backends, library, rpc_gate
from backends.engines.llama.ggml_backends import ggml
from backends.hardware import cores
from backends.planning.memory_plan import choose_gpus
from backends.protocol.failure import HomespunError
from backends.protocol.options import Share
from backends.protocol.requests import ServeShard

_POINTER, _SIZE, _TEXT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
_CPU_TYPE = 0
_VERIFIES_CACHE = b"cached tensor does not match its hash"  # only a patched build can say so


def serve(request: ServeShard) -> None:
    """Serve the GPUs, then the CPU, in the order advertised. Returns only if it cannot listen."""
    rpc_gate.admit_only(request.caller)
    found = ggml_backends.gpus() if request.split.shares[request.rank].gpu_layers else []
    handles = ggml_backends.handles_of(choose_gpus([gpu for _, gpu in found], "auto"), found)
    handles.append(ggml("ggml_backend_dev_by_type", _POINTER, ctypes.c_int)(_CPU_TYPE))
    start = _procedure("ggml_backend_rpc_start_server", None, _TEXT, _TEXT, _SIZE, _SIZE, _POINTER)
    cache = b"." if request.folder and ggml_backends.mentions("rpc", _VERIFIES_CACHE) else None
    if cache:  # on Windows it would read a path in the legacy code page
        os.chdir(request.folder)
    threads = request.threads or cores.thread_count()
    devices = (_POINTER * len(handles))(*handles)
    while True:
        library.errors.clear()
        start(_endpoint(0), cache, threads, len(handles), devices)
        # On macOS, any caller that hangs up early enough would end it.
        if "Failed to accept client connection" not in library.errors:
            break
    raise HomespunError("engine", "llama.cpp could not start its server.", "Try again.")


def devices_of(share: Share) -> list[tuple[int, int]]:
    """The handle and the number of layers of each device that has any."""
    registry = _procedure("ggml_backend_rpc_add_server", _POINTER, _TEXT)(_endpoint(share.port))
    counts = (*share.gpu_layers, share.cpu_layers)
    if not registry or ggml("ggml_backend_reg_dev_count", _SIZE, _POINTER)(registry) != len(counts):
        message = f"llama.cpp on {share.name} did not answer as expected."
        raise HomespunError("peer", message, "Update Homespun on both computers, and try again.")
    device = ggml("ggml_backend_reg_dev_get", _POINTER, _POINTER, _SIZE)
    return [(device(registry, at), count) for at, count in enumerate(counts) if count]


def wait_for(handles: Sequence[int]) -> None:
    """Wait for queued work: a pass without logits is asynchronous, but a memory query blocks."""
    for handle in handles:
        ggml_backends.memory_of(handle)


def _endpoint(port: int) -> bytes:
    return f"{LOOPBACK}:{port}".encode()


def _procedure(name: str, result: Any, *arguments: Any) -> Any:
    os.environ["GGML_RPC_NO_RDMA"] = "1"  # in a build that has it, it would go around the tunnel
    find = ggml("ggml_backend_reg_get_proc_address", _POINTER, _POINTER, _TEXT)
    return ctypes.CFUNCTYPE(result, *arguments)(find(ggml_backends.start_rpc(), name.encode()))
