"""Whisper's tensors under whisper.cpp's names, and the rest of what it needs."""

import re
from dataclasses import replace

import numpy as np
from gguf import GGUFWriter
from numpy.typing import NDArray

from backends.convert.tensors import TensorConversion, stored_format
from backends.formats import whisper
from backends.formats.convertible import unconvertible
from backends.formats.model_folder import ModelFolder
from backends.protocol.speech import SAMPLE_RATE

_FFT = 400
# Applied in order.
_RENAMED = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    r"^encoder\.layer_norm": "encoder.ln_post",
    r"^decoder\.layer_norm": "decoder.ln",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def plan_tensors(folder: ModelFolder, file_type: str) -> list[TensorConversion]:
    planned = []
    for original, tensor in folder.tensors.items():
        if (name := original) == "proj_out.weight":  # the same as the token embedding
            continue
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        wanted = file_type
        if len(tensor.shape) == 1 or name.endswith("positional_embedding"):
            wanted = "F32"
        elif ".conv" in name and file_type != "F32":
            wanted = "F16"
        if ".conv" in name and len(tensor.shape) == 1:
            tensor = replace(tensor, shape=(*tensor.shape, 1))
        planned.append(TensorConversion(name, tensor, stored_format(folder, original, wanted)))
    return planned


def describe(writer: GGUFWriter, folder: ModelFolder) -> None:
    try:
        for key, original in whisper.SIZES.items():
            writer.add_uint32(f"whisper.{key}", folder.config[original])
    except KeyError as missing:
        raise unconvertible(str(folder.path), f"it has no {missing}") from None
    writer.add_array(whisper.SUPPRESSED, folder.token_ids("suppress_tokens"))
    writer.add_string(whisper.TOKENIZER, folder.require("tokenizer.json").read_text("utf-8"))


def mel_filters(count: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale: linear to 1 kHz, which is 15, then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    bins = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)
    triangles = np.minimum((bins - low) / (centre - low), (high - bins) / (high - centre))
    return np.asarray(triangles.clip(0) * 2 / (high - low), np.float32)
