"""llama.cpp's shared library: its log, and opening a model."""

import contextlib
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp

from backends.engines.llama import ggml_backends
from backends.engines.llama.spin_throttle import throttle
from backends.formats.gguf_header import FETCH_AGAIN, cut_short
from backends.protocol.failure import HomespunError

_ERROR_LEVEL = 4
_ABORTED, _COMPUTE_FAILED = 2, -3

# A failed call returns None or a code; the reason is only ever logged.
log: deque[str] = deque(maxlen=400)
errors: deque[str] = deque(maxlen=20)


_listeners: list[list[str]] = []


@contextlib.contextmanager
def listening() -> Iterator[list[str]]:
    """Every line, where `log` keeps only the last few hundred."""
    _listeners.append(lines := list[str]())
    try:
        yield lines
    finally:
        _listeners.pop()


def record(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace")
    for lines in (log, *_listeners):
        lines.append(line)
    if level == _ERROR_LEVEL:
        errors.append(line.strip())
        print(line, end="", file=sys.stderr)  # the app shows this if the process then dies


log_callback = llama_cpp.llama_log_callback(record)
llama_cpp.llama_log_set(log_callback, None)
ggml_backends.start_cpu()


def open_model(path: Path, params: Any) -> Any:
    errors.clear()
    params.use_extra_bufts &= not ggml_backends.may_crash_on_amx()
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise load_error(path)
    return model


def process(context: Any, batch: Any) -> bool:
    """Run a batch, and clear it. False if it was aborted."""
    with throttle.around_pass():
        status = llama_cpp.llama_process(context, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch)
    llama_cpp.llama_batch_ext_clear(batch)
    if status not in (0, _ABORTED):
        raise run_error(status)
    return bool(status == 0)


def run_error(status: int) -> HomespunError:
    return HomespunError(
        "engine",
        f"llama.cpp could not run the model (code {status}).",
        "Try again with a smaller context, or on the CPU.",
        "\n".join(errors),
        "device_failed" if status == _COMPUTE_FAILED else "",
    )


def load_error(path: Path) -> HomespunError:
    """Turn the log of a failed load into one sentence."""
    logged, details = "\n".join(errors), "".join(log)
    reason = re.sub(r"^\w+: (error loading model: )?", "", errors[0]) if errors else "no reason"
    if "not within the file bounds" in logged:
        return cut_short(path)
    if unknown := re.search(r"unknown (model architecture|pre-tokenizer type): '.*?'", logged):
        return HomespunError(
            "unsupported",
            f"{path} is newer than this version of llama.cpp ({unknown[0]}).",
            "Update Homespun, or choose another model.",
            details,
        )
    if re.search("cache type|quantized V cache", logged):
        message = f"{path} cannot use that cache type here: {reason}."
        return HomespunError(
            "unsupported",
            message,
            "Set its cache type to automatic.",
            details,
            "cache_type_unsupported",
        )
    if re.search(r"alloc|out ?of ?(device)? ?memory", logged, re.IGNORECASE):
        return HomespunError(
            "memory",
            f"There was not enough memory to load {path}.",
            "Close other programs, or use a smaller model or context.",
            details,
        )
    return HomespunError(
        "bad_model", f"llama.cpp could not load {path}: {reason}.", FETCH_AGAIN, details
    )
