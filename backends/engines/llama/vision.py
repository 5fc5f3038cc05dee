"""Pictures on llama.cpp, through its mtmd library and the model's projector."""

import ctypes
import io
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp import mtmd_cpp as mtmd
from PIL import Image

from backends.engines.base import Patch
from backends.engines.llama import library
from backends.protocol.failure import HomespunError

_TEXT_CHUNK = 0


class LlamaVision:
    def __init__(self, path: Path, model: Any, threads: int, on_gpu: bool) -> None:
        mtmd.mtmd_helper_log_set(library.log_callback, None)
        params = mtmd.mtmd_context_params_default()
        params.n_threads, params.print_timings, params.warmup = threads, False, False
        for params.use_gpu in dict.fromkeys([on_gpu, False]):  # the model may have filled the GPU
            library.errors.clear()
            self._eyes = mtmd.mtmd_init_from_file(os.fsencode(path), model, params)
            if self._eyes:
                break
        else:
            raise library.load_error(path)
        self._row_bytes = 4 * llama_cpp.llama_model_n_embd_inp(model)

    def look(self, picture: bytes) -> Iterator[int | Patch]:
        image = Image.open(io.BytesIO(picture)).convert("RGB")
        pixels = (ctypes.c_uint8 * (3 * image.width * image.height)).from_buffer_copy(
            image.tobytes()
        )
        bitmap, chunks = mtmd.mtmd_bitmap_init(*image.size, pixels), mtmd.mtmd_input_chunks_init()
        marker = mtmd.mtmd_get_marker(self._eyes)
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        try:
            bitmaps = (ctypes.c_void_p * 1)(bitmap)
            if mtmd.mtmd_tokenize(self._eyes, chunks, ctypes.byref(text), bitmaps, 1):
                message = "The model could not take that picture."
                details = "\n".join(library.errors)
                raise HomespunError("input", message, "Crop it, or try another.", details)
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                yield from _pieces(mtmd.mtmd_input_chunks_get(chunks, index))
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)

    def read(self, context: Any, slot: int, position: int, patch: Patch, batch: int) -> None:
        if patch.encoded is None:
            if status := mtmd.mtmd_encode_chunk(self._eyes, patch.source):
                raise library.run_error(status)
            size = patch.cells * self._row_bytes
            patch.encoded = (ctypes.c_float * (size // 4))()
            ctypes.memmove(patch.encoded, mtmd.mtmd_get_output_embd(self._eyes), size)
        after = ctypes.byref(llama_cpp.llama_pos())
        place = (position, slot, batch, after, mtmd.mtmd_helper_post_decode_callback(), None)
        decode = mtmd.mtmd_helper_decode_image_chunk
        if status := decode(self._eyes, context, patch.source, patch.encoded, *place):
            raise library.run_error(status)

    def close(self) -> None:
        mtmd.mtmd_free(self._eyes)


def _pieces(chunk: Any) -> list[int] | list[Patch]:
    if mtmd.mtmd_input_chunk_get_type(chunk) == _TEXT_CHUNK:
        count = ctypes.c_size_t()
        return list(
            mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))[: count.value]
        )
    own = mtmd.mtmd_input_chunk_copy(chunk)
    patch = Patch(
        mtmd.mtmd_input_chunk_get_n_tokens(own), mtmd.mtmd_input_chunk_get_n_pos(own), own
    )
    weakref.finalize(patch, mtmd.mtmd_input_chunk_free, own)
    return [patch]
