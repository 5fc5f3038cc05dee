"""An embedding model on llama.cpp."""

import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path

import llama_cpp
import numpy as np

from backends.engines.llama import ggml_backends, library
from backends.engines.llama.vocabulary import LlamaVocabulary
from backends.hardware import cores
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Embed, LoadEmbedder
from backends.protocol.results import Vectors

_LONGEST = 2048  # tokens in one text
_MOST_AT_ONCE = 32
_MAX_CHARACTERS_PER_TOKEN = 24
# Attention spans the whole batch, so on a CPU several small batches beat one large one.
_PASS_ON_CPU = 256


class LlamaEmbedder:
    def __init__(self, request: LoadEmbedder) -> None:
        path = Path(request.path)
        gpus = ggml_backends.gpus() if request.on_gpu and ggml_backends.built_for_gpus() else []
        llama_cpp.llama_backend_init()
        params = llama_cpp.llama_model_default_params()
        self._devices = (ctypes.c_void_p * 2)(*(handle for handle, _ in gpus[:1]))
        params.devices, params.n_gpu_layers = ctypes.addressof(self._devices), -1 if gpus else 0
        self._model = library.open_model(path, params)
        self._vocabulary = LlamaVocabulary(self._model)
        self._longest = min(_LONGEST, llama_cpp.llama_model_n_ctx_train(self._model))
        self._pass = self._longest if gpus else min(self._longest, _PASS_ON_CPU)

        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = settings.n_ubatch = self._longest
        settings.n_seq_max, settings.kv_unified = _MOST_AT_ONCE, True
        settings.n_threads = settings.n_threads_batch = cores.prompt_thread_count()
        settings.embeddings = settings.no_perf = True
        self._context = llama_cpp.llama_init_from_model(self._model, settings)
        if not self._context:
            raise library.load_error(path)
        if llama_cpp.llama_pooling_type(self._context) not in (1, 2, 3):  # mean, first or last
            message = f"{path} gives no single vector for a text."
            raise HomespunError("bad_model", message, "Choose another embedding model.")
        self._width = llama_cpp.llama_model_n_embd_out(self._model)
        self._batch = llama_cpp.llama_batch_ext_init(self._context)

    def embed(self, request: Embed, stopped: Callable[[], bool]) -> Vectors:
        texts = [self._tokens(text, request.truncates) for text in request.texts]
        rows = []
        for group in self._groups(texts):
            if stopped():
                return Vectors(b"", 0)
            rows += self._embed_batch(group)
        vectors = np.array(rows, np.float32)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        if not np.isfinite(vectors).all():
            message = "The embedding model produced invalid numbers (NaN)."
            raise HomespunError("engine", message, "Download it again, or choose another.")
        return Vectors(vectors.tobytes(), sum(map(len, texts)))

    def _tokens(self, text: str, truncates: bool) -> list[int]:
        most = self._longest * _MAX_CHARACTERS_PER_TOKEN
        tokens = self._vocabulary.tokenize(text[:most], add_special=True, parse_special=False)
        if (len(tokens) > self._longest or len(text) > most) and not truncates:
            message = f"A text is longer than the {self._longest:,} tokens that this model takes."
            raise HomespunError("too_long", message, "Send it in parts.")
        if not tokens:
            raise HomespunError("input", "A text is empty.", "Leave it out.")
        return tokens[:-1][: self._longest - 1] + tokens[-1:]

    def _groups(self, texts: list[list[int]]) -> Iterator[list[list[int]]]:
        group: list[list[int]] = []
        for tokens in texts:
            is_full = len(group) == _MOST_AT_ONCE or sum(map(len, [*group, tokens])) > self._pass
            if group and is_full:
                yield group
                group = []
            group.append(tokens)
        yield group

    def _embed_batch(self, group: list[list[int]]) -> list[list[float]]:
        position = (llama_cpp.llama_pos * 4)()
        for sequence, tokens in enumerate(group):
            for position[0], token in enumerate(tokens):
                row = llama_cpp.llama_batch_ext_add_token(self._batch, sequence, token)
                llama_cpp.llama_batch_ext_set_pos(self._batch, row, position)
                llama_cpp.llama_batch_ext_set_output_embd(self._batch, row, True)
        if memory := llama_cpp.llama_get_memory(self._context):
            llama_cpp.llama_memory_clear(memory, False)
        library.process(self._context, self._batch)
        pooled = llama_cpp.llama_get_embeddings_seq
        return [pooled(self._context, sequence)[: self._width] for sequence in range(len(group))]
