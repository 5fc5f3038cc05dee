"""Writes the GGUF files. The caller owns the target's folder, and cleans up after a failure."""

import contextlib
import ctypes
import math
import os
from collections.abc import Callable
from pathlib import Path

import llama_cpp
import numpy as np
from gguf import GGML_QUANT_VERSION, GGUFWriter

from backends.common.files import sync
from backends.convert import bert, bert_tokenizer, projector, whisper
from backends.convert.hyperparameters import add_hyperparameters, rope_divisors
from backends.convert.tensors import TensorConversion, plan_tensors
from backends.convert.tokenizer import add_tokenizer, check_tokenizer
from backends.engines.folder_vocabulary import FolderVocabulary
from backends.engines.llama import library
from backends.formats.convertible import (
    checked_quantisation,
    gguf_architecture,
    kind_after,
    projector_format,
    unconvertible,
)
from backends.formats.metadata import FILE_TYPES
from backends.formats.model_folder import ModelFolder
from backends.formats.whisper import ARCHITECTURE as WHISPER
from backends.formats.whisper import MEL_FILTERS
from backends.hardware import cores
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Convert

_WRITTEN_DIRECTLY = ("F32", "F16", "BF16", "Q8_0")  # the rest need llama.cpp's quantiser
_QUANTISER_BUFFER_BYTES = 512 << 20


def convert(request: Convert, emit: Listener) -> None:
    folder, target = ModelFolder(Path(request.source)), Path(request.target)
    quantisation = checked_quantisation(request.quantisation, kind_after(folder.config))
    gguf_architecture(folder.config, str(folder.path))  # refuses before anything is written
    done, total = 0, sum(tensor.size for tensor in folder.tensors.values())

    def advance(size: int) -> None:
        nonlocal done
        emit(Progress("convert", done, total))
        done += size

    if kind_after(folder.config) == "speech":
        _write_speech_model(folder, target, quantisation, advance)
        sync(target)
        return
    vocabulary = FolderVocabulary(folder)
    if request.projector and (number_format := projector_format(folder.config, quantisation)):
        _write_projector(folder, Path(request.projector), number_format, advance)
        sync(Path(request.projector))
    if quantisation in _WRITTEN_DIRECTLY:
        _write_model(folder, vocabulary, target, quantisation, advance)
    else:
        unquantised = target.with_name(f"{target.name}.f16")
        _write_model(folder, vocabulary, unquantised, "F16", advance)
        emit(Progress("convert", note=f"quantising to {quantisation}"))
        _quantise(unquantised, target, quantisation)
        unquantised.unlink()
    if kind_after(folder.config) != "chat":
        bert_tokenizer.check_tokenizer(target, folder)
    else:
        check_tokenizer(target, folder, vocabulary)
    sync(target)


def _write_model(
    folder: ModelFolder,
    vocabulary: FolderVocabulary,
    path: Path,
    file_type: str,
    advance: Callable[[int], None],
) -> None:
    architecture = gguf_architecture(folder.config, str(folder.path))
    tensors = plan_tensors(folder, architecture, file_type)
    with contextlib.closing(GGUFWriter(path, architecture)) as writer:
        try:
            rows = {each.name: each.source.shape for each in tensors}["token_embd.weight"][0]
            if architecture == "bert":
                bert.describe(writer, folder)
                bert_tokenizer.add_tokenizer(writer, folder, rows)
            else:
                add_hyperparameters(writer, folder)
                add_tokenizer(writer, folder, vocabulary, rows)
        except KeyError as missing:
            raise unconvertible(str(folder.path), f"it has no {missing}") from None
        if (divisors := rope_divisors(folder.text_config)) is not None:
            writer.add_tensor_info(
                "rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes
            )
        _write_header(writer, file_type, tensors)
        if divisors is not None:
            writer.write_tensor_data(divisors)
        _write_tensors(writer, tensors, advance)


def _write_speech_model(
    folder: ModelFolder, path: Path, file_type: str, advance: Callable[[int], None]
) -> None:
    tensors = whisper.plan_tensors(folder, file_type)
    with contextlib.closing(GGUFWriter(path, WHISPER)) as writer:
        whisper.describe(writer, folder)
        filters = whisper.mel_filters(folder.config["num_mel_bins"])
        writer.add_tensor_info(MEL_FILTERS, filters.shape, filters.dtype, filters.nbytes)
        _write_header(writer, file_type, tensors)
        writer.write_tensor_data(filters)
        _write_tensors(writer, tensors, advance)


def _write_projector(
    folder: ModelFolder, path: Path, file_type: str, advance: Callable[[int], None]
) -> None:
    tensors = projector.plan_tensors(folder, file_type)
    with contextlib.closing(GGUFWriter(path, "clip")) as writer:
        projector.describe(writer, folder)
        _write_header(writer, file_type, tensors)
        _write_tensors(writer, tensors, advance)


def _write_header(writer: GGUFWriter, file_type: str, tensors: list[TensorConversion]) -> None:
    writer.add_file_type(FILE_TYPES[file_type])
    writer.add_quantization_version(GGML_QUANT_VERSION)
    for tensor in tensors:
        shape = tensor.byte_shape
        writer.add_tensor_info(tensor.name, shape, np.uint8, math.prod(shape), tensor.format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()


def _write_tensors(
    writer: GGUFWriter, tensors: list[TensorConversion], advance: Callable[[int], None]
) -> None:
    for tensor in tensors:
        advance(tensor.source.size)
        writer.write_tensor_data(tensor.data())


def _quantise(source: Path, target: Path, quantisation: str) -> None:
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = FILE_TYPES[quantisation]
    params.nthread = cores.thread_count()
    params.max_buf_size = _QUANTISER_BUFFER_BYTES
    # On Windows the quantiser can write only to a path in the legacy code page.
    with contextlib.chdir(target.parent):
        failed = llama_cpp.llama_model_quantize(os.fsencode(source), b"out", ctypes.byref(params))
    if failed:
        raise HomespunError(
            "engine",
            f"llama.cpp could not quantise this model to {quantisation}.",
            "Check that the disk has room, or use Q8_0.",
            "\n".join(library.errors),
        )
    target.with_name("out").replace(target)
