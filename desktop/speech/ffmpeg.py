"""The FFmpeg that comes with Qt, called directly.

Qt's own decoder stalls on an MP3 whose first frame is short, and gives up at one bad packet.
Only the leading fields of FFmpeg's structures are declared, which it keeps in place.
"""

import ctypes
import importlib.util
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from backends.protocol.failure import HomespunError

_LIBRARIES = ("avutil", "swresample", "avcodec", "avformat")  # each needs those before it
Read = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_int)
Seek = ctypes.CFUNCTYPE(c_int64, c_void_p, c_int64, c_int)


class Stream(ctypes.Structure):
    _fields_ = (
        ("av_class", c_void_p),
        ("index_and_id", c_int * 2),
        ("codecpar", c_void_p),
        ("priv_data", c_void_p),
        ("time_base", c_int * 2),
        ("start_time", c_int64),
        ("duration", c_int64),
    )


class FormatContext(ctypes.Structure):
    _fields_ = (
        ("av_class", c_void_p),
        ("iformat", POINTER(c_char_p)),  # which begins with its name
        ("oformat_and_priv_data", c_void_p * 2),
        ("pb", c_void_p),
        ("flags_and_nb_streams", c_int * 2),
        ("streams", POINTER(POINTER(Stream))),
        ("groups_chapters_and_url", c_void_p * 5),
        ("start_time", c_int64),
        ("duration", c_int64),
    )


class Packet(ctypes.Structure):
    _fields_ = (("buf_times_and_data", c_int64 * 4), ("size", c_int), ("stream_index", c_int))


class Frame(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p * 8),
        ("linesize", c_int * 8),
        ("extended_data", c_void_p),
        ("width_and_height", c_int * 2),
        ("nb_samples", c_int),
        ("format", c_int),
    )


def call(name: str, *arguments: Any) -> int:
    """For a function that returns an int. A plain Python int is passed as one."""
    return int(_function(name, c_int)(*arguments))


def make(name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
    """For one that returns a pointer."""
    if not (address := _function(name, c_void_p)(*arguments)):
        raise MemoryError
    return ctypes.cast(address, kind)


@cache
def _function(name: str, result: Any) -> Any:
    function = next(getattr(each, name) for each in _libraries() if hasattr(each, name))
    function.restype = result
    return function


@cache
def _libraries() -> list[ctypes.CDLL]:
    spec = importlib.util.find_spec("PySide6")
    home = Path(next(iter((spec and spec.submodule_search_locations) or ["."])))
    try:
        return [_open(_file(home, name)) for name in _LIBRARIES]
    except OSError as error:
        message = f"Sound cannot be decoded on this computer: {error.__cause__ or error}."
        raise HomespunError("engine", message, "Install that library, or Homespun again.") from None


def _open(file: Path) -> ctypes.CDLL:
    if sys.platform != "linux":
        return ctypes.CDLL(str(file))
    # Qt's stubs lack a few symbols that no decoder calls, and ctypes would demand them all.
    system = ctypes.CDLL(None)
    system.dlopen.restype, system.dlerror.restype = c_void_p, c_char_p
    if not (handle := system.dlopen(bytes(file), os.RTLD_LAZY)):
        raise OSError(os.fsdecode(system.dlerror()))
    return ctypes.CDLL(file.name, handle=handle)


def _file(home: Path, name: str) -> Path:
    """The copy that is named by its major version, as the others name it."""
    patterns = f"Qt/lib/lib{name}.so.*", f"Qt/lib/lib{name}.*.dylib", f"{name}-*.dll"
    found = [file for pattern in patterns for file in home.glob(pattern)]
    return min(found, key=lambda file: len(file.name), default=home / name)
