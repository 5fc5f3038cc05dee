"""How each model family marks its reasoning. A new family is a new row."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReasoningFormat:
    signature: str  # text by which its template, or a prompt from it, is recognised
    opens: tuple[str, ...]
    closes: tuple[str, ...]
    framing: tuple[str, ...] = ()  # wrapping that is never shown
    skip_thought: str = ""  # starts the answer at once, for templates that have no switch

    @property
    def markers(self) -> tuple[str, ...]:
        return self.opens + self.closes + self.framing

    @property
    def next_header(self) -> str:
        """What follows reasoning, in a family for which that is a message of its own."""
        return self.framing[0] if self.skip_thought else ""

    def is_open(self, prompt: str) -> bool:
        """Whether the prompt leaves the model in the middle of its reasoning."""
        return prompt.rstrip().endswith(self.opens)

    def written(self, reasoning: str, text: str, is_open: bool) -> str:
        """An unfinished reply as the model would have written it."""
        if not reasoning and not is_open:
            return text
        thoughts = ("" if is_open else f"{self.opens[0]}\n") + reasoning
        if not text:
            return thoughts
        answer_header = self.next_header + self.skip_thought or "\n\n"
        return f"{thoughts}\n{self.closes[0]}{answer_header}{text}"


def _tags(name: str) -> ReasoningFormat:
    return ReasoningFormat(f"<{name}>", (f"<{name}>",), (f"</{name}>",))


THINK_TAGS = _tags("think")
UNMARKED = ReasoningFormat("", (), ())

REASONING_FORMATS = (
    ReasoningFormat(  # gpt-oss
        "<|channel|>",
        ("<|channel|>analysis<|message|>",),
        ("<|end|>",),
        (
            "<|start|>assistant",
            "<|channel|>final<|message|>",
            "<|channel|>commentary<|message|>",
            "<|end|>",
        ),
        skip_thought="<|channel|>final<|message|>",
    ),
    ReasoningFormat("<|channel>", ("<|channel>thought",), ("<channel|>",)),  # Gemma 4
    ReasoningFormat("[THINK]", ("[THINK]",), ("[/THINK]",)),  # Mistral
    ReasoningFormat(  # Cohere
        "<|START_THINKING|>",
        ("<|START_THINKING|>",),
        ("<|END_THINKING|>",),
        ("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"),
    ),
    ReasoningFormat("<|inner_prefix|>", ("<|inner_prefix|>",), ("<|inner_suffix|>",)),  # Apertus
    ReasoningFormat(  # Apriel
        "[BEGIN FINAL RESPONSE]",
        ("Here are my reasoning steps:",),
        ("[BEGIN FINAL RESPONSE]",),
        ("[END FINAL RESPONSE]",),
    ),
    ReasoningFormat(  # Kimi K3
        "<|open|>",
        ("<|open|>think<|sep|>",),
        ("<|close|>think<|sep|>",),
        ("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
    ),
    ReasoningFormat(  # Muse
        "to=self<|message|>",
        ("to=self<|message|>",),
        ("<|eom|>",),
        ("<|start|>assistant", "to=user<|message|>"),
        skip_thought=" to=user<|message|>",
    ),
    ReasoningFormat(  # Inkling
        "<|content_thinking|>",
        ("<|content_thinking|>",),
        ("<|end_message|>",),
        ("<|message_model|>", "<|content_text|>", "<|end_message|>"),
    ),
    ReasoningFormat(  # Solar
        "<|begin|>assistant",
        ("<|think|>",),
        ("<|end|>",),
        ("<|begin|>assistant", "<|content|>", "<|end|>"),
        skip_thought="<|content|>",
    ),
    ReasoningFormat(
        "<response></response>", ("<think>",), ("</think>",), ("<response>", "</response>")
    ),
    _tags("seed:think"),
    _tags("mm:think"),
    _tags("ifm|think"),
    _tags("think:opensource"),
)


def reasoning_format_of(template_text: str) -> ReasoningFormat:
    """Plain think tags are the default: fine-tunes use them whatever their template says."""
    return next((row for row in REASONING_FORMATS if row.signature in template_text), THINK_TAGS)
