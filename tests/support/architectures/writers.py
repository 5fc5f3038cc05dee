"""Writes a `RandomModel` as llama.cpp's converter would, or as mlx-community's folders are."""

import json
import shutil

import gguf
import numpy as np
from safetensors.numpy import save_file

from tests.support.data import HYBRID, HYBRID_GGUF, PROJECTOR, WINDOW, WINDOW_GGUF, edit_json

_GGUF_OF = {HYBRID: HYBRID_GGUF, WINDOW: WINDOW_GGUF}
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
)
_KEPT_IN_F32 = ("ssm_conv1d", "ffn_gate_inp", ".bias")
_VISION_KEYS = (
    "vision_config",
    "image_token_id",
    "video_token_id",
    "vision_start_token_id",
    "vision_end_token_id",
)


def write_gguf(model, path, quantised):
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_type("model")
    writer.add_name(path.stem)
    types = gguf.LlamaFileType
    writer.add_file_type(types.MOSTLY_Q4_0 if quantised else types.MOSTLY_F16)
    adders = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in model.keys.items():
        adders[type(value)](f"{model.architecture}.{key}", value)
    for name, field in gguf.GGUFReader(_GGUF_OF[model.tokenizer]).fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    if suppressed := model.config.get("suppress_tokens"):
        writer.add_array("tokenizer.ggml.suppress_tokens", suppressed)
    for name, values in model.gguf.items():
        kind = _tensor_type(model, name, values, quantised)
        stored = gguf.quantize(np.ascontiguousarray(values, np.float32), kind)
        writer.add_tensor(name, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    if model.has_vision:
        shutil.copy(PROJECTOR, path.with_name("mmproj-F16.gguf"))


def _tensor_type(model, name, values, quantised):
    types = gguf.GGMLQuantizationType
    if values.ndim == 1 or any(part in name for part in _KEPT_IN_F32):
        return types.F32
    if not quantised:
        return types.F16
    return types.MXFP4 if model.architecture == "gpt-oss" and "_exps" in name else types.Q4_0


def write_folder(model, folder, quantised):
    for name in _TOKENIZER_FILES:
        shutil.copy(model.tokenizer / name, folder)
    if suppressed := model.config.pop("suppress_tokens", None):
        edit_json(folder / "generation_config.json", suppress_tokens=suppressed)
    config = model.wrapper | {"text_config": model.config} if model.wrapper else dict(model.config)
    tensors = {name: values.astype(np.float16) for name, values in model.mlx.items()}
    if quantised:
        config["quantization"] = {"group_size": 32, "bits": 4}
        tensors = dict(_quantised(tensors, config["quantization"]))
    if model.has_vision:
        lender = json.loads((HYBRID / "config.json").read_text())
        config |= {key: lender[key] for key in _VISION_KEYS}
        config["vision_config"]["model_type"] = config["model_type"]
        tensors |= _vision_tower()
        shutil.copy(HYBRID / "preprocessor_config.json", folder)
    (folder / "config.json").write_text(json.dumps(config, indent=1))
    save_file(tensors, folder / "model.safetensors", {"format": "mlx"})


def _quantised(tensors, settings):
    import mlx.core as mx

    for name, values in tensors.items():
        if values.ndim == 1 or "conv1d" in name or not name.endswith(".weight"):
            yield name, values
            continue
        parts = mx.quantize(mx.array(values), **settings)
        for suffix, part in zip(("weight", "scales", "biases"), parts, strict=True):
            yield name.removesuffix("weight") + suffix, np.array(part)


def _vision_tower():
    import mlx.core as mx

    tower = {
        name.replace("model.visual", "vision_tower"): np.array(values.astype(mx.float16))
        for name, values in mx.load(str(HYBRID / "model.safetensors")).items()
        if name.startswith("model.visual")
    }
    patches = "vision_tower.patch_embed.proj.weight"  # MLX has a kernel's channels last
    return tower | {patches: np.ascontiguousarray(np.moveaxis(tower[patches], 1, -1))}
