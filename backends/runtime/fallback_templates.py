"""Built-in templates, for a model whose own is missing or broken."""

from collections.abc import Collection
from typing import NamedTuple

from backends.protocol.options import TemplateName
from backends.runtime.template import ChatTemplate


class _Format(NamedTuple):
    turn: str  # a Jinja expression of the message `m`
    generation_prompt: str
    stop: str  # as text too, in case the vocabulary has no such token
    has_system_role: bool = True


_FORMATS: dict[TemplateName, _Format] = {
    "chatml": _Format(
        r"'<|im_start|>' ~ m.role ~ '\n' ~ m.content ~ '<|im_end|>\n'",
        r"<|im_start|>assistant\n",
        "<|im_end|>",
    ),
    "llama3": _Format(
        r"'<|start_header_id|>' ~ m.role ~ '<|end_header_id|>\n\n' ~ m.content ~ '<|eot_id|>'",
        r"<|start_header_id|>assistant<|end_header_id|>\n\n",
        "<|eot_id|>",
    ),
    "gemma": _Format(
        r"'<start_of_turn>' ~ ('user' if m.role == 'user' else 'model') ~ '\n' ~ m.content"
        r" ~ '<end_of_turn>\n'",
        r"<start_of_turn>model\n",
        "<end_of_turn>",
        has_system_role=False,
    ),
    "mistral": _Format(
        "'[INST] ' ~ m.content ~ ' [/INST]' if m.role == 'user' else ' ' ~ m.content ~ eos_token",
        "",
        "[INST]",
        has_system_role=False,
    ),
    "plain": _Format(r"m.role | capitalize ~ ': ' ~ m.content ~ '\n\n'", "Assistant:", "\nUser:"),
}


def fallback_template(name: TemplateName, eos: str) -> ChatTemplate:
    turn, generation_prompt, stop, has_system_role = _FORMATS[name]
    shown = "" if has_system_role else " if m.role != 'system'"
    source = (
        f"{{% for m in messages{shown} %}}{{{{ {turn} }}}}{{% endfor %}}"
        f"{{{{ '{generation_prompt}' if add_generation_prompt }}}}"
    )
    return ChatTemplate(source, eos=eos, stops=[stop])


def likeliest_name(added_tokens: Collection[str]) -> TemplateName:
    """The format whose markers are in the model's vocabulary."""
    return next((name for name, row in _FORMATS.items() if row.stop in added_tokens), "plain")
