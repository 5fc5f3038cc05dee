"""Runs one of ggml's operations on the CPU, through the library at a given path."""

import contextlib
import ctypes
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize

Type = GGMLQuantizationType
_CONTEXT_BYTES = 256 << 20


class _InitParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class Ggml:
    def __init__(self, cpu_library):
        # Windows does not search a library's dependencies for a name.
        paths = (*sorted(cpu_library.parent.glob("*ggml-base.dll")), cpu_library)
        self._libraries = [ctypes.CDLL(str(path)) for path in paths]
        self._context = None

    def call(self, name, *arguments, result=c_void_p):
        name = f"ggml_{name}"
        function = getattr(next(each for each in self._libraries if hasattr(each, name)), name)
        function.restype = result
        returned = function(*arguments)
        return c_void_p(returned) if result is c_void_p else returned

    @contextlib.contextmanager
    def graph(self):
        self._context = self.call("init", _InitParams(_CONTEXT_BYTES, None, False))
        try:
            yield self
        finally:
            self.call("free", self._context)

    def op(self, name, *arguments):
        return self.call(name, self._context, *arguments)

    def tensor(self, values, kind):
        """The tensor, and in float64 the values that it really holds."""
        shape = (*reversed(values.shape), 1, 1, 1)[:4]
        tensor = self.op("new_tensor_4d", c_int(kind), *map(c_int64, shape))
        block, size = GGML_QUANT_SIZES[kind]
        stored = self._data(tensor, (*values.shape[:-1], shape[0] // block * size), ctypes.c_uint8)
        if block == 1:
            plain = {Type.F32: np.float32, Type.F16: np.float16, Type.I32: np.int32}[kind]
            stored.view(plain)[...] = values
            return tensor, stored.view(plain).astype(np.float64)
        source = np.ascontiguousarray(values, np.float32)
        counts = (0, values.size // shape[0], shape[0])
        addresses = (c_void_p(each.ctypes.data) for each in (source, stored))
        self.call("quantize_chunk", c_int(kind), *addresses, *map(c_int64, counts), None)
        return tensor, dequantize(stored, kind).astype(np.float64)

    def compute(self, tensor, shape, threads):
        graph = self.op("new_graph")
        self.call("build_forward_expand", graph, tensor)
        self._spoil_work_buffer()
        assert self.call("graph_compute_with_ctx", self._context, graph, threads, result=c_int) == 0
        return self._data(tensor, shape, c_float).copy()

    def _spoil_work_buffer(self):
        """It comes next in the context. A kernel that reads what it has not written gets NaNs."""
        start = self.call("get_mem_buffer", self._context).value
        ctypes.memset(start + self.call("used_mem", self._context, result=c_size_t), 255, 2 << 20)

    def _data(self, tensor, shape, kind):
        address = self.call("get_data", tensor)
        return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(kind)), shape)
