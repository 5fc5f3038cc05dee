"""Writes the GGUF file. The caller owns the target's folder, and cleans up after a failure."""

import contextlib
import ctypes
import math
import os
from pathlib import Path

import llama_cpp
import numpy as np
from gguf import GGML_QUANT_VERSION, GGUFWriter

from backends.convert import bert
from backends.convert.hyperparameters import add_hyperparameters, rope_divisors
from backends.convert.tensors import TensorConversion, plan_tensors
from backends.convert.tokenizer import add_tokenizer, check_tokenizer
from backends.engines.folder_vocabulary import FolderVocabulary
from backends.engines.llama import library
from backends.formats.convertible import (
    checked_quantisation,
    gguf_architecture,
    is_embedding,
    unconvertible,
)
from backends.formats.metadata import FILE_TYPES
from backends.formats.model_folder import ModelFolder
from backends.hardware import cores
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Convert

_WRITTEN_DIRECTLY = ("F32", "F16", "BF16", "Q8_0")  # the rest need llama.cpp's quantiser
_QUANTISER_BUFFER_BYTES = 512 << 20


def convert(request: Convert, emit: Listener) -> None:
    folder, target = ModelFolder(Path(request.source)), Path(request.target)
    quantisation = checked_quantisation(request.quantisation)
    vocabulary = FolderVocabulary(folder)
    if quantisation in _WRITTEN_DIRECTLY:
        _write(folder, vocabulary, target, quantisation, emit)
    else:
        unquantised = target.with_name(f"{target.name}.f16")
        _write(folder, vocabulary, unquantised, "F16", emit)
        emit(Progress("convert", note=f"quantising to {quantisation}"))
        _quantise(unquantised, target, quantisation)
        unquantised.unlink()
    if is_embedding(folder.config):
        bert.check_tokenizer(target, folder)
    else:
        check_tokenizer(target, folder, vocabulary)
    with target.open("rb+") as file:
        os.fsync(file.fileno())


def _write(
    folder: ModelFolder, vocabulary: FolderVocabulary, path: Path, file_type: str, emit: Listener
) -> None:
    architecture = gguf_architecture(folder.config, str(folder.path))
    tensors = plan_tensors(folder, architecture, file_type)
    writer = GGUFWriter(path, architecture)
    try:
        writer.add_file_type(FILE_TYPES[file_type])
        writer.add_quantization_version(GGML_QUANT_VERSION)
        _describe(writer, folder, vocabulary, tensors)
        if (divisors := rope_divisors(folder.config)) is not None:
            writer.add_tensor_info(
                "rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        done, total = 0, sum(tensor.source.size for tensor in tensors)
        for tensor in tensors:
            emit(Progress("convert", done, total))
            writer.write_tensor_data(tensor.data())
            done += tensor.source.size
        if divisors is not None:
            writer.write_tensor_data(divisors)
    finally:
        writer.close()


def _describe(
    writer: GGUFWriter,
    folder: ModelFolder,
    vocabulary: FolderVocabulary,
    tensors: list[TensorConversion],
) -> None:
    try:
        rows = {tensor.name: tensor.source.shape for tensor in tensors}["token_embd.weight"][0]
        if is_embedding(folder.config):
            bert.describe(writer, folder, rows)
        else:
            add_hyperparameters(writer, folder)
            add_tokenizer(writer, folder, vocabulary, rows)
    except KeyError as missing:
        raise unconvertible(str(folder.path), f"it has no {missing}") from None
    for tensor in tensors:
        shape = tensor.byte_shape
        writer.add_tensor_info(tensor.name, shape, np.uint8, math.prod(shape), tensor.format)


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
