"""Idefics3's image encoder as a projector (mmproj) file: its settings and tensor names."""

import re

from gguf import GGUFWriter

from backends.convert.tensors import TensorConversion, stored_format
from backends.formats import idefics3
from backends.formats.convertible import unconvertible
from backends.formats.model_folder import ModelFolder

_NAME = re.compile(
    r"(?:model\.)?(?:vision_model|connector)\.(?:encoder\.layers\.(?P<layer>\d+)\.)?"
    r"(?P<part>.+)\.(?P<kind>weight|bias)"
)
_TOP_NAMES = {
    "embeddings.patch_embedding": "v.patch_embd",
    "embeddings.position_embedding": "v.position_embd",
    "post_layernorm": "v.post_ln",
    "modality_projection.proj": "mm.model.fc",
}
_LAYER_NAMES = {
    "layer_norm1": "ln1",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.out_proj": "attn_out",
    "layer_norm2": "ln2",
    "mlp.fc1": "ffn_up",
    "mlp.fc2": "ffn_down",
}


def plan_tensors(folder: ModelFolder, matrix_format: str) -> list[TensorConversion]:
    conversions = []
    for name, tensor in folder.tensors.items():
        if not idefics3.is_vision_tensor(name):
            continue
        match = _NAME.fullmatch(name)
        part = match and (_LAYER_NAMES if match["layer"] else _TOP_NAMES).get(match["part"])
        if not match or not part:
            raise unconvertible(str(folder.path), f"it has an unexpected tensor, {name}")
        is_multiplied = len(tensor.shape) == 2 and part != "v.position_embd"
        number_format = stored_format(folder, name, matrix_format if is_multiplied else "F32")
        layer = f"v.blk.{match['layer']}." if match["layer"] else ""
        conversions.append(
            TensorConversion(f"{layer}{part}.{match['kind']}", tensor, number_format)
        )
    _require_all(folder, {conversion.name for conversion in conversions})
    return conversions


def _require_all(folder: ModelFolder, present: set[str]) -> None:
    """mtmd takes most tensors as optional, and would compute without them."""
    layers = range(idefics3.vision_config(folder.config)["num_hidden_layers"])
    inner = (f"v.blk.{layer}.{part}" for layer in layers for part in _LAYER_NAMES.values())
    for part in (*_TOP_NAMES.values(), *inner):
        if f"{part}.weight" not in present:
            raise unconvertible(str(folder.path), f"its image encoder has no {part}")


def describe(writer: GGUFWriter, folder: ModelFolder) -> None:
    vision, preprocessing = idefics3.vision_config(folder.config), folder.preprocessing()
    writer.add_type("mmproj")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_block_count(vision["num_hidden_layers"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(vision["intermediate_size"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
    writer.add_vision_use_gelu(True)
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_projector_scale_factor(vision["scale_factor"])
    writer.add_vision_projection_dim(folder.text_config["hidden_size"])
    writer.add_vision_image_size(preprocessing.tile)
    writer.add_vision_preproc_image_size(preprocessing.longest_edge)
    writer.add_vision_image_mean(preprocessing.mean)
    writer.add_vision_image_std(preprocessing.deviation)
