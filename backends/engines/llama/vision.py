"""Vision on llama.cpp, through its mtmd library and the model's projector (mmproj)."""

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

from backends.engines.base import ImageChunk
from backends.engines.llama import library
from backends.protocol.failure import HomespunError

_TEXT_CHUNK = 0


class LlamaVision:
    most_image_tokens = -1  # the projector's own limit

    def __init__(self, path: Path, model: Any, threads: int, on_gpu: bool) -> None:
        mtmd.mtmd_helper_log_set(library.log_callback, None)
        params = mtmd.mtmd_context_params_default()
        params.n_threads, params.print_timings, params.warmup = threads, False, False
        params.image_max_tokens = self.most_image_tokens
        for params.use_gpu in dict.fromkeys([on_gpu, False]):  # the model may have filled the GPU
            library.errors.clear()
            self._mtmd = mtmd.mtmd_init_from_file(os.fsencode(path), model, params)
            if self._mtmd:
                break
        else:
            raise library.load_error(path)
        self._row_bytes = 4 * llama_cpp.llama_model_n_embd_inp(model)

    def tokenize_image(self, image: bytes) -> Iterator[int | ImageChunk]:
        rgb = Image.open(io.BytesIO(image)).convert("RGB")
        pixels = (ctypes.c_uint8 * (3 * rgb.width * rgb.height)).from_buffer_copy(rgb.tobytes())
        bitmap, chunks = mtmd.mtmd_bitmap_init(*rgb.size, pixels), mtmd.mtmd_input_chunks_init()
        marker = mtmd.mtmd_get_marker(self._mtmd)
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        try:
            bitmaps = (ctypes.c_void_p * 1)(bitmap)
            if mtmd.mtmd_tokenize(self._mtmd, chunks, ctypes.byref(text), bitmaps, 1):
                message = "The model could not take that picture."
                details = "\n".join(library.errors)
                raise HomespunError("input", message, "Crop it, or try another.", details)
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                yield from _pieces(mtmd.mtmd_input_chunks_get(chunks, index))
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)

    def prefill(
        self, context: Any, slot: int, position: int, image_chunk: ImageChunk, batch: int
    ) -> None:
        if image_chunk.encoded is None:
            if status := mtmd.mtmd_encode_chunk(self._mtmd, image_chunk.source):
                raise library.run_error(status)
            size = image_chunk.cells * self._row_bytes
            image_chunk.encoded = (ctypes.c_float * (size // 4))()
            ctypes.memmove(image_chunk.encoded, mtmd.mtmd_get_output_embd(self._mtmd), size)
        after = ctypes.byref(llama_cpp.llama_pos())
        place = (position, slot, batch, after, mtmd.mtmd_helper_post_decode_callback(), None)
        decode = mtmd.mtmd_helper_decode_image_chunk
        if status := decode(self._mtmd, context, image_chunk.source, image_chunk.encoded, *place):
            raise library.run_error(status)

    def close(self) -> None:
        mtmd.mtmd_free(self._mtmd)


def _pieces(chunk: Any) -> list[int] | list[ImageChunk]:
    if mtmd.mtmd_input_chunk_get_type(chunk) == _TEXT_CHUNK:
        count = ctypes.c_size_t()
        return list(
            mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))[: count.value]
        )
    own = mtmd.mtmd_input_chunk_copy(chunk)
    image_chunk = ImageChunk(
        mtmd.mtmd_input_chunk_get_n_tokens(own), mtmd.mtmd_input_chunk_get_n_pos(own), own
    )
    weakref.finalize(image_chunk, mtmd.mtmd_input_chunk_free, own)
    return [image_chunk]
