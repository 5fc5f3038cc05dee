"""Reads a `ModelConfig` from a model's header, which also checks that it is a whole chat model."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from backends.common import plugins
from backends.common.files import file_size
from backends.formats import whisper
from backends.formats.folder_layers import folder_layer, layer_count, width_of, with_defaults
from backends.formats.gguf_header import FETCH_AGAIN, GgufHeader, read_header, shard_names
from backends.formats.image_input import image_input
from backends.formats.model_config import CACHE_VALUE_BYTES, STATE_VALUE_BYTES, Layer, ModelConfig
from backends.formats.model_folder import ModelFolder, Tensor
from backends.formats.projectors import projector_for
from backends.protocol.failure import HomespunError
from backends.protocol.options import ModelKind
from backends.protocol.sampling_params import usable_values

MAX_LAYERS = 4096
KIND_NAMES: dict[ModelKind, str] = {
    "chat": "a chat model",
    "embedding": "an embedding model",
    "reranking": "a reranking model",
    "speech": "a speech model",
}
_RANK_POOLING = 4
END_TOKENS_KEY = "homespun.end_token_ids"  # GGUF's own keys hold three; a config may name more
EXPERT_TENSORS = r"\.ffn_(up|down|gate|gate_up)_(ch)?exps"

GGUF_SAMPLING_KEYS = {
    "temperature": "general.sampling.temp",
    "top_p": "general.sampling.top_p",
    "min_p": "general.sampling.min_p",
    "top_k": "general.sampling.top_k",
    "repetition_penalty": "general.sampling.penalty_repeat",
}
# llama.cpp's `llama_ftype`.
FILE_TYPES = {
    "F32": 0, "F16": 1, "Q4_0": 2, "Q4_1": 3, "Q8_0": 7, "Q5_0": 8, "Q5_1": 9, "Q2_K": 10,
    "Q3_K_S": 11, "Q3_K_M": 12, "Q3_K_L": 13, "Q4_K_S": 14, "Q4_K_M": 15, "Q5_K_S": 16,
    "Q5_K_M": 17, "Q6_K": 18, "IQ4_NL": 25, "IQ4_XS": 30, "BF16": 32, "MXFP4": 38,
}  # fmt: skip
_HEAD_COUNTS = (
    "num_attention_heads",
    "num_key_value_heads",
    "linear_num_key_heads",
    "linear_num_value_heads",
)
# Every nth layer has full attention. llama.cpp knows these periods; the files do not say.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4}
_GGUF_LAYER = r"blk\.(\d+)"
_FOLDER_LAYER = r"(?!.*(?:vis|audio|mtp)).*layers\.(\d+)"


def read_config(path: Path, named_projector: str | None = None) -> ModelConfig:
    if not path.exists():
        raise HomespunError(
            "not_found", f"There is no model at {path}.", "Check the path, or choose another model."
        )
    if engine := plugins.engine_for(path):
        return cast(ModelConfig, plugins.module_of(engine).read_config(path))
    if path.is_dir():
        with _understood(path):
            folder = ModelFolder(path)
            folder.require("tokenizer.json")
            return folder_config(folder, folder.tensors, path)
    shards = [path.with_name(name) for name in shard_names(path.name)]
    if missing := [shard for shard in shards if not shard.is_file()]:
        message = f"{missing[0]} is missing, and this model comes in {len(shards)} parts."
        raise HomespunError("bad_model", message, FETCH_AGAIN)
    config = gguf_config([read_header(shard) for shard in shards], path)
    if not (projector := projector_for(path, config.width, named_projector)):
        return config
    batch = image_input(projector).batch
    return replace(config, projector_bytes=file_size(projector), picture_batch=batch)


@contextlib.contextmanager
def _understood(source: Path | str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        message = f"{source} does not describe a chat model that Homespun knows."
        raise HomespunError("bad_model", message, "Choose another model.", repr(error)) from None


def gguf_kind(header: GgufHeader) -> ModelKind | None:
    """None for a file that is only a part of a model: a projector, an adapter or an imatrix. After
    a peek, a reranker may pass for an embedding model, since some show only by their tensors."""
    values = header.values
    architecture = values.get("general.architecture")
    if architecture == "clip" or values.get("general.type") in ("adapter", "imatrix"):
        return None
    if architecture == whisper.ARCHITECTURE:
        return "speech"
    pooling = pooling_of(header)
    is_causal = values.get(f"{architecture}.attention.causal") is not False
    has_head = not header.tensors.keys().isdisjoint(("cls.weight", "cls.output.weight"))
    if pooling == _RANK_POOLING or (has_head and not is_causal):
        return "reranking"
    return "chat" if is_causal and pooling not in (1, 2, 3) else "embedding"


def pooling_of(header: GgufHeader) -> object:
    return header.values.get(f"{header.values.get('general.architecture')}.pooling_type")


def kind_of(path: Path) -> ModelKind | None:
    is_gguf = path.is_file() and not plugins.engine_for(path)
    return gguf_kind(read_header(path)) if is_gguf else "chat"


def _not_for_chat(source: Path | str, header: GgufHeader) -> HomespunError:
    if kind := gguf_kind(header):
        what = "a header with no weights" if kind == "chat" else KIND_NAMES[kind]
    elif header.values.get("general.architecture") == "clip":
        what = "the image part (mmproj) of a model"
    else:
        what = "a LoRA adapter or other companion of a model"
    message, remedy = (
        f"{source} is {what}, and cannot chat.",
        "Choose a chat model's main .gguf file.",
    )
    kind = None if kind == "chat" else kind
    return HomespunError(
        "bad_model", message, remedy, code="not_a_chat_model", model_kind=kind or ""
    )


def gguf_config(headers: Sequence[GgufHeader], source: Path | str) -> ModelConfig:
    values = headers[0].values
    tensors = {name: tensor for header in headers for name, tensor in header.tensors.items()}
    if gguf_kind(headers[0]) != "chat" or not tensors:
        raise _not_for_chat(source, headers[0])
    sizes = {name: tensor.size for name, tensor in tensors.items()}
    formats: Counter[str] = Counter()
    for tensor in tensors.values():
        formats[f"ggml-{tensor.ggml_type}"] += tensor.size
    lookups = ["per_layer_token_embd.weight", "token_embd.weight" * ("output.weight" in sizes)]

    with _understood(source):
        architecture = values["general.architecture"]
        own = {key.removeprefix(f"{architecture}."): value for key, value in values.items()}
        weights = _bytes_by_layer(sizes, rf"{_GGUF_LAYER}\.")
        experts = _bytes_by_layer(sizes, _GGUF_LAYER + EXPERT_TENSORS)
        # The last layers of some files only predict drafts.
        count = own["block_count"] - own.get("nextn_predict_layers", 0)
        head = None
        if own["block_count"] == count + 1 and f"blk.{count}.nextn.eh_proj.weight" in sizes:
            with contextlib.suppress(IndexError):  # values for each layer may leave it out
                head = _gguf_layer(own, count, weights[count], experts[count], sizes)
        sampling = {name: values.get(key) for name, key in GGUF_SAMPLING_KEYS.items()}
        type_names = {number: name for name, number in FILE_TYPES.items()}
        template = values.get("tokenizer.chat_template")
        return ModelConfig(
            architecture=str(architecture),
            quantisation=type_names.get(values.get("general.file_type", -1), ""),
            trained_context=max(16, int(own.get("context_length") or 4096)),
            width=int(own["embedding_length"]),
            vocabulary_size=len(values["tokenizer.ggml.tokens"]),
            layers=tuple(
                _gguf_layer(own, index, weights[index], experts[index], sizes)
                for index in _layer_range(count)
            ),
            other_bytes=sum(sizes.values()) - weights.total(),
            template=template if isinstance(template, str) else None,
            # float32 turns 0.95 into 0.949999988.
            sampling={name: round(value, 6) for name, value in usable_values(sampling).items()},
            end_tokens=tuple(values.get(END_TOKENS_KEY, ())),
            parameters=sum(tensor.values for tensor in tensors.values()),
            lookup_bytes=sum(sizes.get(name, 0) for name in lookups),
            expert_share=(own.get("expert_used_count") or 1) / (own.get("expert_count") or 1),
            formats={name: size / formats.total() for name, size in formats.items()},
            prediction_layers=own["block_count"] - count,
            head=head,
        )


def _gguf_layer(
    own: dict[str, Any], index: int, weights: int, experts: int, tensors: dict[str, int]
) -> Layer:
    def value(key: str, default: int = 0) -> int:
        found = own.get(key, default)
        return int(found[index] if isinstance(found, list) else found)

    state = 0
    if f"blk.{index}.ssm_conv1d.weight" in tensors:
        inner, size = value("ssm.inner_size"), value("ssm.state_size")
        convolution = (value("ssm.conv_kernel") - 1) * (inner + 2 * value("ssm.group_count") * size)
        state = (convolution + inner * size) * STATE_VALUE_BYTES
        if f"blk.{index}.attn_k.weight" not in tensors:
            return Layer(weights, 0, 0, state, experts)

    pattern = own.get(
        "attention.sliding_window_pattern", _WINDOW_PERIODS.get(own["general.architecture"], 1)
    )
    slides = pattern[index] if isinstance(pattern, list) else not pattern or (index + 1) % pattern
    heads = value("attention.head_count")
    widths = []
    for part in ("key", "value"):
        width = value(f"attention.{part}_length", value("embedding_length") // max(1, heads))
        widths.append(value(f"attention.{part}_length_swa", width) if slides else width)
    # Latent attention keeps one vector that serves as both key and value.
    kept = widths[0] if "attention.key_length_mla" in own else sum(widths)
    shares_kv = index >= own["block_count"] - value("attention.shared_kv_layers")
    kv_heads = 0 if shares_kv else value("attention.head_count_kv", heads)
    window = value("attention.sliding_window") if slides else 0
    attended = heads * sum(widths) if kv_heads or shares_kv else 0
    return Layer(weights, kv_heads * kept * CACHE_VALUE_BYTES, window, state, experts, attended)


def folder_config(
    folder: ModelFolder, tensors: Mapping[str, Tensor], source: Path | str
) -> ModelConfig:
    with _understood(source):
        hf_config = with_defaults(str(folder.config["model_type"]), folder.text_config)
        # MLX leaves the parts for sound and for drafts on the disk, and reads pictures' on demand.
        seeing = {
            name for name in tensors if re.search("vision|visual|multi_modal|connector", name)
        }
        used = {
            n: t for n, t in tensors.items() if n not in seeing and not re.search(r"audio|mtp\.", n)
        }
        sizes = {name: tensor.size for name, tensor in used.items()}
        weights = _bytes_by_layer(sizes, rf"{_FOLDER_LAYER}\.")
        experts = _bytes_by_layer(sizes, rf"{_FOLDER_LAYER}.*\.(experts|switch_\w+)\.")
        dtype = max(used.values(), key=lambda tensor: tensor.size).dtype
        bits = (folder.config.get("quantization") or {}).get("bits")
        has_output = any("lm_head" in name for name in sizes)
        expert_count = hf_config.get("num_experts") or hf_config.get("num_local_experts") or 1
        experts_used = hf_config.get("num_experts_per_tok") or hf_config.get("top_k_experts") or 1
        return ModelConfig(
            architecture=str(folder.config["model_type"]),
            quantisation=f"{bits}-bit" if bits else dtype,
            trained_context=max(16, int(hf_config.get("max_position_embeddings") or 4096)),
            width=width_of(hf_config),
            vocabulary_size=int(hf_config.get("vocab_size") or 262144),
            layers=tuple(
                folder_layer(hf_config, index, weights[index], experts[index])
                for index in _layer_range(layer_count(hf_config))
            ),
            other_bytes=sum(sizes.values()) - weights.total(),
            template=folder.template(),
            sampling=usable_values(folder.generation_config),
            end_tokens=tuple(folder.token_ids("eos_token_id")),
            parameters=sum(
                math.prod(tensor.shape) * 32 // (bits if bits and tensor.dtype == "U32" else 32)
                for name, tensor in used.items()
                if not name.endswith((".scales", ".biases"))
            ),
            lookup_bytes=sum(n for name, n in sizes.items() if _is_lookup(name, has_output)),
            expert_share=min(
                1.0, experts_used / (hf_config.get("n_routed_experts") or expert_count)
            ),
            formats={f"mlx-{int(bits or (32 if dtype == 'F32' else 16))}": 1.0},
            has_vision="vision_config" in folder.config,
            head_divisor=math.gcd(*(int(hf_config.get(key) or 0) for key in _HEAD_COUNTS)) or 1,
            projector_bytes=sum(tensors[name].size for name in seeing),
            limits_mlx_cache=bool(hf_config.get("num_kv_shared_layers"))
            or any(name.endswith(".sinks") for name in sizes),
        )


def _is_lookup(name: str, has_output: bool) -> bool:
    return "embed_tokens_per_layer" in name or (has_output and "embed_tok" in name)


def _layer_range(count: int) -> range:
    if not 0 < count <= MAX_LAYERS:
        raise ValueError(f"{count} layers")
    return range(count)


def _bytes_by_layer(tensors: dict[str, int], pattern: str) -> Counter[int]:
    sizes: Counter[int] = Counter()
    for name, size in tensors.items():
        if match := re.match(pattern, name):
            sizes[int(match[1])] += size
    return sizes
