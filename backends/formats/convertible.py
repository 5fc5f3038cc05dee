"""Which safetensors models can become GGUF. Judged from small files, before any weights."""

from typing import Any

from backends.formats import idefics3, whisper
from backends.protocol.failure import HomespunError
from backends.protocol.options import ModelKind

DEFAULT_QUANTISATION = "Q8_0"
POOLING_FILE = "1_Pooling/config.json"
QUANTISATIONS = (
    "F32", "F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_0",
    "Q3_K_M", "Q2_K",
)  # fmt: skip

_ARCHITECTURES = {"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3"}
_ENCODERS = ("bert", "roberta", "xlm-roberta")
_ROPE_TYPES = ("default", "linear", "llama3", "yarn")

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+"
_REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
# A pre-tokenizer's steps, and llama.cpp's name for them (`tokenizer.ggml.pre`).
_SPLITTING_RULES: dict[tuple[str, ...], str] = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (rf"{_CONTRACTIONS}|{_WORDS}|\p{{N}}|{_REST}",): "qwen2",
    (rf"{_CONTRACTIONS}|{_WORDS}|\p{{N}}{{1,3}}|{_REST}",): "llama-bpe",
    (rf"{_CASED_WORDS}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",): "tekken",
}


def checked_quantisation(wanted: str | None, kind: ModelKind = "chat") -> str:
    name = (wanted or DEFAULT_QUANTISATION).upper()
    if name not in (known := whisper.QUANTISATIONS if kind == "speech" else QUANTISATIONS):
        message = f"Homespun cannot convert a {'speech ' * (kind == 'speech')}model to {wanted}."
        raise HomespunError("usage", message, f"Use one of {', '.join(known)}.")
    return name


def kind_after(config: dict[str, Any]) -> ModelKind:
    """What a convertible model is for."""
    if config.get("model_type") == whisper.ARCHITECTURE:
        return "speech"
    if config.get("model_type") not in _ENCODERS:
        return "chat"
    is_classifier = "ForSequenceClassification" in str(config.get("architectures"))
    return "reranking" if is_classifier else "embedding"


def projector_format(config: dict[str, Any], quantisation: str) -> str | None:
    """The number format of the projector that is written beside the model, if it has one."""
    if not idefics3.is_idefics3(config):
        return None
    return quantisation if quantisation in ("F32", "BF16") else "F16"


def gguf_architecture(config: dict[str, Any], model: str) -> str:
    if idefics3.is_idefics3(config):
        if not all(isinstance(config.get(f"{part}_config"), dict) for part in ("text", "vision")):
            raise unconvertible(model, "its config does not describe both of its parts")
        vision, config = idefics3.vision_config(config), idefics3.text_config(config)
        if (vision["hidden_act"], config["model_type"]) != ("gelu_pytorch_tanh", "llama"):
            raise unconvertible(model, "it departs from the standard layers of its family")
    kind = config.get("model_type")
    if kind == whisper.ARCHITECTURE and not config.get("quantization"):
        return whisper.ARCHITECTURE
    if kind in _ENCODERS:
        if kind_after(config) == "reranking" and len(config.get("id2label") or ()) != 1:
            raise unconvertible(model, "it sorts texts into classes, and gives no single score")
        layers = config.get("hidden_act", "gelu"), config.get("position_embedding_type", "absolute")
        if layers != ("gelu", "absolute"):
            raise unconvertible(model, "it departs from the standard layers of its family")
        return "bert"
    if not isinstance(kind, str) or kind not in _ARCHITECTURES:
        known = "Llama, Qwen2, Qwen3, SmolVLM, BERT, RoBERTa or Whisper"
        raise unconvertible(model, f"its architecture is {kind}, not {known}")
    if config.get("quantization") or config.get("quantization_config"):
        raise unconvertible(model, "it is already quantised for another engine")
    if (rope := rope_settings(config)["rope_type"]) not in _ROPE_TYPES:
        raise unconvertible(model, f"it uses {rope} position scaling")
    if config.get("hidden_act", "silu") != "silu" or config.get("use_sliding_window"):
        raise unconvertible(model, "it departs from the standard layers of its family")
    return _ARCHITECTURES[kind]


def architecture_after(model_type: str) -> str:
    """llama.cpp's name for a convertible model's architecture."""
    return (
        "llama"
        if model_type in idefics3.ARCHITECTURES
        else _ARCHITECTURES.get(model_type, model_type)
    )


def rope_settings(config: dict[str, Any]) -> dict[str, Any]:
    """One form for the three that transformers has written over the years."""
    given = (config.get("rope_scaling") or {}) | (config.get("rope_parameters") or {})
    return {
        "rope_theta": config.get("rope_theta", 10000.0),
        "rope_type": given.get("type", "default"),
        **given,
    }


def splitting_rule(tokenizer: dict[str, Any], model: str) -> str:
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = splitter.get("pretokenizers", [splitter])
    byte_level = any(step.get("type") == "ByteLevel" for step in steps)
    if not byte_level or "merges" not in tokenizer.get("model", {}):
        raise unconvertible(model, "its tokenizer is not byte-level BPE")
    rule = tuple(
        step.get("pattern", {}).get("Regex", step["type"])
        for step in steps
        if step.get("use_regex", True)
    )
    if rule not in _SPLITTING_RULES:
        raise unconvertible(
            model, "its tokenizer splits text by a rule that Homespun does not know"
        )
    return _SPLITTING_RULES[rule]


def unconvertible(model: str, reason: str) -> HomespunError:
    name = model.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return HomespunError(
        "unsupported",
        f"{model} cannot be converted for llama.cpp: {reason}.",
        f"Use a GGUF repository instead: look for {name}-GGUF on huggingface.co, such as "
        f"unsloth/{name}-GGUF.",
    )
