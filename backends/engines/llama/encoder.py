"""A model on llama.cpp that pools each sequence into one row: an embedding, or a score."""

import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from backends.engines.auxiliary import AuxiliaryModel
from backends.engines.llama import ggml_backends, library
from backends.engines.llama.vocabulary import LlamaVocabulary
from backends.hardware import cores
from backends.protocol.failure import HomespunError
from backends.protocol.requests import LoadEncoder

_LONGEST = 2048  # tokens in one sequence
_MOST_AT_ONCE = 32
_MAX_CHARACTERS_PER_TOKEN = 24
# Attention spans the whole batch, so on a CPU several small batches beat one large one.
_PASS_ON_CPU = 256


class Encoded(NamedTuple):
    tokens: list[int]
    embeddings: NDArray[np.float32] | None = None  # the input, in place of the tokens' own


class LlamaEncoder(AuxiliaryModel):
    def __init__(self, request: LoadEncoder, pooling: int | None = None) -> None:
        path = Path(request.path)
        gpus = ggml_backends.gpus() if request.on_gpu and ggml_backends.built_for_gpus() else []
        self.on_gpu, self._threads = bool(gpus), cores.prompt_thread_count()
        llama_cpp.llama_backend_init()
        params = llama_cpp.llama_model_default_params()
        self._devices = (ctypes.c_void_p * 2)(*(handle for handle, _ in gpus[:1]))
        params.devices, params.n_gpu_layers = ctypes.addressof(self._devices), -1 if gpus else 0
        self.model = library.open_model(path, params)
        self.vocabulary = LlamaVocabulary(self.model)
        self.longest: int = min(_LONGEST, llama_cpp.llama_model_n_ctx_train(self.model))
        self.most_characters = self.longest * _MAX_CHARACTERS_PER_TOKEN  # worth tokenizing
        self._pass = self.longest if gpus else min(self.longest, _PASS_ON_CPU)

        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = settings.n_ubatch = self.longest
        settings.n_seq_max, settings.kv_unified = _MOST_AT_ONCE, True
        settings.n_threads = settings.n_threads_batch = self._threads
        settings.embeddings = settings.no_perf = True
        if pooling is not None:
            settings.pooling_type = pooling
        self._context = llama_cpp.llama_init_from_model(self.model, settings)
        if not self._context:
            raise library.load_error(path)
        self.pooling: int = llama_cpp.llama_pooling_type(self._context)
        self._batch = llama_cpp.llama_batch_ext_init(self._context)

    def pooled(
        self, sequences: list[Encoded], width: int, stopped: Callable[[], bool]
    ) -> NDArray[np.float32]:
        """A row for each sequence, or none at all if it is stopped."""
        rows = []
        for group in self._groups(sequences):
            if stopped():
                return np.empty((0, width), np.float32)
            self._run(group)
            output = llama_cpp.llama_get_embeddings_seq
            rows += [output(self._context, sequence)[:width] for sequence in range(len(group))]
        if not np.isfinite(found := np.array(rows, np.float32).reshape(-1, width)).all():
            message = "The search model produced invalid numbers (NaN)."
            raise HomespunError("engine", message, "Download it again, or choose another.")
        return found

    def _groups(self, sequences: list[Encoded]) -> Iterator[list[Encoded]]:
        group: list[Encoded] = []
        for sequence in sequences:
            length = sum(len(each.tokens) for each in (*group, sequence))
            if group and (len(group) == _MOST_AT_ONCE or length > self._pass):
                yield group
                group = []
            group.append(sequence)
        if group:
            yield group

    def _run(self, group: list[Encoded]) -> None:
        position = (llama_cpp.llama_pos * 4)()
        for sequence, encoded in enumerate(group):
            for position[0], row in enumerate(self._add(sequence, encoded)):
                llama_cpp.llama_batch_ext_set_pos(self._batch, row, position)
                llama_cpp.llama_batch_ext_set_output_embd(self._batch, row, True)
        if memory := llama_cpp.llama_get_memory(self._context):
            llama_cpp.llama_memory_clear(memory, False)
        threads = self.share_of(self._threads)
        llama_cpp.llama_set_n_threads(self._context, threads, threads)
        library.process(self._context, self._batch)

    def _add(self, sequence: int, encoded: Encoded) -> list[int]:
        """Its rows in the batch."""
        if encoded.embeddings is None:
            add = llama_cpp.llama_batch_ext_add_token
            return [add(self._batch, sequence, token) for token in encoded.tokens]
        count, width = encoded.embeddings.shape
        rows = (ctypes.c_float * width * count).from_buffer(encoded.embeddings)
        add = llama_cpp.llama_batch_ext_add_embd
        return [add(self._batch, sequence, llama_cpp.llama_embd(row, 1, width)) for row in rows]
