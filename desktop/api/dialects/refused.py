"""Fields of other servers that would change the answer, and that we do not offer."""

from collections.abc import Callable
from typing import Any

from backends.sampling.sampler import REPETITION_WINDOW
from desktop.api.dialect import Json
from desktop.api.errors import ApiError


def _off(value: Any) -> bool:
    return not value


def _among(*values: object) -> Callable[[Any], bool]:
    return lambda value: value in values


def _at_most_zero(value: Any) -> bool:
    return isinstance(value, int | float) and value <= 0


def _without(key: str, *values: object) -> Callable[[Any], bool]:
    return lambda value: not (isinstance(value, dict) and value.get(key) in values)


def _edits_only_thinking(value: Any) -> bool:
    """Claude Code always asks for that edit. What past reasoning stays is up to the template."""
    edits = value.get("edits") or [] if isinstance(value, dict) else value
    return isinstance(edits, list) and all(
        isinstance(each, dict) and str(each.get("type")).startswith("clear_thinking")
        for each in edits
    )


# For each, whether a value changes nothing. A route that declares a field is not judged here.
_IS_NEUTRAL: dict[str, Callable[[Any], bool]] = {
    # OpenAI and Anthropic
    **dict.fromkeys(("audio", "moderation", "conversation", "compaction"), _off),
    **dict.fromkeys(("background", "previous_response_id", "instructions", "system"), _off),
    **dict.fromkeys(("tools", "functions", "echo", "suffix"), _off),
    "prompt": lambda value: not isinstance(value, dict),  # a template that the cloud has stored
    "n": _among(1),
    "best_of": _among(1),
    "modalities": _among([], ["text"]),
    "prompt_cache_options": _without("prewarm", True),
    "thread": _without("type", "continue"),
    "context_management": _edits_only_thinking,
    # llama.cpp, and the front ends that were made for it
    **dict.fromkeys(("typical_p", "typ_p", "typical", "tfs_z", "tfs"), _among(1)),
    **dict.fromkeys(("mirostat", "mirostat_mode", "dynatemp_range", "dynamic_temperature"), _off),
    **dict.fromkeys(("dry_multiplier", "xtc_probability", "top_a", "smoothing_factor"), _off),
    **dict.fromkeys(("n_probs", "n_indent", "lora", "grammar_lazy"), _off),
    **dict.fromkeys(("top_n_sigma", "adaptive_target", "t_max_predict_ms"), _at_most_zero),
    "n_cmpl": _among(1),
    "min_keep": _among(0, 1),
    "reasoning_format": _among("auto", "deepseek", "parsed"),
    # vLLM and transformers
    **dict.fromkeys(("use_beam_search", "min_tokens", "no_repeat_ngram_size"), _off),
    **dict.fromkeys(("stop_token_ids", "include_stop_str_in_output", "bad_words"), _off),
    **dict.fromkeys(("allowed_token_ids", "logits_processors", "truncate_prompt_tokens"), _off),
    **dict.fromkeys(("guided_regex", "structural_tag", "chat_template", "documents"), _off),
    **dict.fromkeys(("prompt_embeds", "mm_processor_kwargs", "vllm_xargs"), _off),
    "prompt_logprobs": _among(False),
    "num_beams": _among(1),
    "skip_special_tokens": _among(True),
}
_WINDOWS = ("repeat_last_n", "repetition_penalty_range", "repetition_context_size")


def refuse_unsupported(extra: Json, repetition_penalty: float | None) -> None:
    for name, is_neutral in _IS_NEUTRAL.items():
        if (value := extra.get(name)) is not None and not is_neutral(value):
            raise refusal(name)
    for name in _WINDOWS if repetition_penalty not in (None, 1) else ():
        if extra.get(name) not in (None, REPETITION_WINDOW):
            raise refusal(name)


def refusal(name: str) -> ApiError:
    message = f"{name} is not supported here, and its value would change the answer. Leave it out."
    return ApiError(message, code="unsupported_parameter", param=name)
