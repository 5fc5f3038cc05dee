"""Vision on llama.cpp, through its mtmd library and the model's projector (mmproj)."""

import ctypes
import io
import logging
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp import mtmd_cpp as mtmd
from PIL import Image

from backends.engines.base import ImageChunk, unusable_picture
from backends.engines.llama import library
from backends.formats.image_input import ImageInput
from backends.protocol.events import Notice
from backends.protocol.failure import HomespunError

_TEXT_CHUNK = 0
_ON_CPU = Notice(
    "Pictures are read on the CPU, which is slower, because the GPU could not run the vision "
    "encoder. A smaller context or fewer GPU layers would leave it more memory.",
    "gpu_failed",
)
_logger = logging.getLogger(__name__)


class LlamaVision:
    most_image_tokens = -1  # the projector's own limit

    def __init__(
        self, path: Path, image_input: ImageInput, model: Any, threads: int, gpu: int | None
    ) -> None:
        self._path, self._input, self._model = path, image_input, model
        self._threads, self._gpu = threads, gpu
        self._row_bytes = 4 * llama_cpp.llama_model_n_embd_inp(model)
        self._notices: list[Notice] = []
        mtmd.mtmd_helper_log_set(library.log_callback, None)
        self._mtmd = self._open(gpu)
        if not self._mtmd:
            if not gpu:
                raise library.load_error(path)
            self._move_to_cpu()

    def _open(self, gpu: int | None) -> Any:
        params = mtmd.mtmd_context_params_default()
        params.n_threads, params.print_timings, params.warmup = self._threads, False, False
        # Left to itself it takes the first GPU of any back end, be it another computer's.
        params.use_gpu, params.device = bool(gpu), gpu
        params.image_max_tokens = self._input.batch or self.most_image_tokens
        library.errors.clear()
        return mtmd.mtmd_init_from_file(os.fsencode(self._path), self._model, params)

    def _move_to_cpu(self) -> None:
        """The language model may have filled the GPU."""
        _logger.warning(f"The vision encoder failed on the GPU: {' '.join(library.errors)}")
        if not (on_cpu := self._open(None)):
            raise library.load_error(self._path)
        self.close()
        self._mtmd, self._gpu = on_cpu, None
        self._notices.append(_ON_CPU)

    def take_notices(self) -> list[Notice]:
        notices, self._notices = self._notices, []
        return notices

    def tokenize_image(self, image: bytes) -> Iterator[int | ImageChunk]:
        rgb = Image.open(io.BytesIO(image)).convert("RGB")
        # mtmd would add black bars for Gemma 3, and leave a small picture small for Gemma 4.
        resampling = Image.Resampling.BILINEAR if self._input.square else Image.Resampling.BICUBIC
        rgb = rgb.resize(self._input.size_for(*rgb.size), resampling)
        pixels = (ctypes.c_uint8 * (3 * rgb.width * rgb.height)).from_buffer_copy(rgb.tobytes())
        bitmap, chunks = mtmd.mtmd_bitmap_init(*rgb.size, pixels), mtmd.mtmd_input_chunks_init()
        margin = self._input.margin.encode()
        marker = margin + mtmd.mtmd_get_marker(self._mtmd) + margin
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        try:
            bitmaps = (ctypes.c_void_p * 1)(bitmap)
            if mtmd.mtmd_tokenize(self._mtmd, chunks, ctypes.byref(text), bitmaps, 1):
                raise unusable_picture("\n".join(library.errors))
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                yield from _pieces(mtmd.mtmd_input_chunks_get(chunks, index))
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)

    def prefill(self, context: Any, slot: int, position: int, image_chunk: ImageChunk) -> None:
        batch = llama_cpp.llama_n_ubatch(context)
        two_way = mtmd.mtmd_decode_use_non_causal(self._mtmd, image_chunk.source)
        if two_way and image_chunk.cells > batch:  # mtmd would cut it up, and say nothing
            raise HomespunError(
                "unsupported",
                f"This model must read a picture's {image_chunk.cells:,} tokens in one batch.",
                f"Set its batch size to {image_chunk.cells:,} or more, or use a smaller picture.",
            )
        if image_chunk.encoded is None:
            image_chunk.encoded = self._encode(image_chunk)
        after = ctypes.byref(llama_cpp.llama_pos())
        place = (position, slot, batch, after, mtmd.mtmd_helper_post_decode_callback(), None)
        decode = mtmd.mtmd_helper_decode_image_chunk
        if status := decode(self._mtmd, context, image_chunk.source, image_chunk.encoded, *place):
            raise library.run_error(status)

    def _encode(self, image_chunk: ImageChunk) -> Any:
        library.errors.clear()
        status = mtmd.mtmd_encode_chunk(self._mtmd, image_chunk.source)
        if status and self._gpu:  # its working memory is allocated only now
            self._move_to_cpu()
            status = mtmd.mtmd_encode_chunk(self._mtmd, image_chunk.source)
        if status:
            raise library.run_error(status)
        size = image_chunk.cells * self._row_bytes
        encoded = (ctypes.c_float * (size // 4))()
        ctypes.memmove(encoded, mtmd.mtmd_get_output_embd(self._mtmd), size)
        return encoded

    def close(self) -> None:
        if self._mtmd:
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
