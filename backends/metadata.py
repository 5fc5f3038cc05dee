"""What a model's header says: its shape, for planning memory, and its maker's settings."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backends.failure import HomespunError
from backends.gguf_header import FETCH_AGAIN, read_header, shard_names
from backends.model_folder import ModelFolder
from backends.sampling import usable_values

MAX_LAYERS = 4096
END_TOKENS_KEY = "homespun.end_token_ids"  # GGUF's own keys hold three; a config may name more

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
# Every nth layer sees the whole context. llama.cpp knows these; their files do not say.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4}
_CACHE_VALUE_BYTES = 2
_STATE_VALUE_BYTES = 4


@dataclass(frozen=True)
class Layer:
    weight_bytes: int
    token_bytes: int  # attention cache, for each token held
    window: int = 0  # how many tokens it holds; 0 is all of them
    state_bytes: int = 0  # recurrent state, for each slot


@dataclass(frozen=True)
class ModelFacts:
    architecture: str
    quantisation: str
    trained_context: int
    width: int
    vocabulary_size: int
    layers: tuple[Layer, ...]
    other_bytes: int  # embeddings and the output layer
    template: str | None
    sampling: dict[str, float]
    end_tokens: tuple[int, ...]

    @property
    def weight_bytes(self) -> int:
        return self.other_bytes + sum(layer.weight_bytes for layer in self.layers)


def read_facts(path: Path) -> ModelFacts:
    """Also the check that `path` is a whole chat model, before an engine can crash on it."""
    if not path.exists():
        raise HomespunError(
            "not_found", f"There is no model at {path}.", "Check the path, or choose another model."
        )
    try:
        return _folder_facts(ModelFolder(path)) if path.is_dir() else _gguf_facts(path)
    except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise HomespunError(
            "bad_model",
            f"{path} does not describe a chat model that Homespun knows.",
            "Choose another model.",
            repr(error),
        ) from None


def _gguf_facts(path: Path) -> ModelFacts:
    shards = [path.with_name(name) for name in shard_names(path.name)]
    if missing := [shard for shard in shards if not shard.is_file()]:
        message = f"{missing[0]} is missing, and this model comes in {len(shards)} parts."
        raise HomespunError("bad_model", message, FETCH_AGAIN)
    headers = [read_header(shard) for shard in shards]
    values = headers[0].values
    tensors = {name: size for header in headers for name, size in header.tensor_bytes.items()}
    architecture = values["general.architecture"]
    own = {key.removeprefix(f"{architecture}."): value for key, value in values.items()}
    _require_chat_model(path, own, tensors)

    weights = _bytes_by_layer(tensors, r"blk\.(\d+)\.")
    layers = tuple(
        _gguf_layer(own, index, weights[index], tensors)
        for index in _layer_range(own["block_count"])
    )
    sampling = {name: values.get(key) for name, key in GGUF_SAMPLING_KEYS.items()}
    type_names = {number: name for name, number in FILE_TYPES.items()}
    return ModelFacts(
        architecture=architecture,
        quantisation=type_names.get(values.get("general.file_type", -1), ""),
        trained_context=int(own.get("context_length") or 4096),
        width=int(own["embedding_length"]),
        vocabulary_size=len(values["tokenizer.ggml.tokens"]),
        layers=layers,
        other_bytes=sum(tensors.values()) - weights.total(),
        template=values.get("tokenizer.chat_template"),
        # float32 turns 0.95 into 0.949999988.
        sampling={name: round(value, 6) for name, value in usable_values(sampling).items()},
        end_tokens=tuple(values.get(END_TOKENS_KEY, ())),
    )


def _require_chat_model(path: Path, own: dict[str, Any], tensors: dict[str, int]) -> None:
    if own["general.architecture"] == "clip":
        what = "the image part (mmproj) of a model"
    elif own.get("general.type") == "adapter":
        what = "a LoRA adapter"
    elif own.get("attention.causal") is False:
        what = "an embedding model"
    elif not tensors:
        what = "a header with no weights"
    else:
        return
    raise HomespunError(
        "bad_model", f"{path} is {what}, and cannot chat.", "Choose a chat model's main .gguf file."
    )


def _gguf_layer(own: dict[str, Any], index: int, weights: int, tensors: dict[str, int]) -> Layer:
    def value(key: str, default: int = 0) -> int:
        found = own.get(key, default)
        return int(found[index] if isinstance(found, list) else found)

    state = 0
    recurrent = f"blk.{index}.ssm_conv1d.weight" in tensors
    if recurrent:
        inner, size = value("ssm.inner_size"), value("ssm.state_size")
        convolution = (value("ssm.conv_kernel") - 1) * (inner + 2 * value("ssm.group_count") * size)
        state = (convolution + inner * size) * _STATE_VALUE_BYTES
    borrows_cache = index >= own["block_count"] - value("attention.shared_kv_layers")
    if borrows_cache or (recurrent and f"blk.{index}.attn_k.weight" not in tensors):
        return Layer(weights, 0, state_bytes=state)

    pattern = own.get(
        "attention.sliding_window_pattern", _WINDOW_PERIODS.get(own["general.architecture"], 1)
    )
    slides = pattern[index] if isinstance(pattern, list) else not pattern or (index + 1) % pattern
    heads = value("attention.head_count")
    widths = [
        value(f"attention.{part}_length", value("embedding_length") // max(1, heads))
        for part in ("key", "value")
    ]
    if slides:
        widths = [
            value(f"attention.{part}_length_swa", width)
            for part, width in zip(("key", "value"), widths, strict=True)
        ]
    token_bytes = value("attention.head_count_kv", heads) * sum(widths) * _CACHE_VALUE_BYTES
    return Layer(weights, token_bytes, value("attention.sliding_window") if slides else 0, state)


def _folder_facts(folder: ModelFolder) -> ModelFacts:
    config = folder.text_config
    folder.require("tokenizer.json")
    tensors = {name: tensor.size for name, tensor in folder.tensors.items()}
    weights = _bytes_by_layer(tensors, r"^(?!.*vis).*layers\.(\d+)\.")
    layers = tuple(
        _folder_layer(config, index, weights[index])
        for index in _layer_range(config.get("num_hidden_layers") or config["n_layer"])
    )
    largest = max(folder.tensors.values(), key=lambda tensor: tensor.size)
    bits = (folder.config.get("quantization") or {}).get("bits")
    return ModelFacts(
        architecture=folder.config["model_type"],
        quantisation=f"{bits}-bit" if bits else largest.dtype,
        trained_context=int(config.get("max_position_embeddings") or 4096),
        width=_width(config),
        vocabulary_size=int(config.get("vocab_size") or 262144),
        layers=layers,
        other_bytes=sum(tensors.values()) - weights.total(),
        template=folder.template(),
        sampling=usable_values(folder.generation_config),
        end_tokens=tuple(folder.token_ids("eos_token_id")),
    )


def _folder_layer(config: dict[str, Any], index: int, weights: int) -> Layer:
    kind = config["layer_types"][index] if config.get("layer_types") else "full_attention"
    if kind == "linear_attention" and "linear_num_value_heads" in config:
        values = config["linear_num_value_heads"] * config["linear_value_head_dim"]
        keys = config["linear_num_key_heads"] * config["linear_key_head_dim"]
        convolution = (config["linear_conv_kernel_dim"] - 1) * (values + 2 * keys)
        state = convolution + values * config["linear_key_head_dim"]
        return Layer(weights, 0, state_bytes=state * _STATE_VALUE_BYTES)
    heads = config.get("num_attention_heads") or config.get("n_head") or 1
    head_width = config.get("head_dim") or _width(config) // heads
    token_bytes = (config.get("num_key_value_heads") or heads) * 2 * head_width * _CACHE_VALUE_BYTES
    window = config["sliding_window"] if kind == "sliding_attention" else 0
    return Layer(weights, int(token_bytes), int(window))


def _width(config: dict[str, Any]) -> int:
    return int(config.get("hidden_size") or config["n_embd"])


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
