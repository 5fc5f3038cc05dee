"""How each model family marks its reasoning. A new family is a new row."""

from dataclasses import dataclass
from typing import NamedTuple


class Split(NamedTuple):
    reasoning: str
    answer: str
    is_marked: bool = False  # the text had a block of reasoning, if only an empty one
    is_closed: bool = False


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

    def written(self, reasoning: str, text: str, is_open: bool, closes: bool = False) -> str:
        """An unfinished reply as the model would have written it."""
        if not reasoning and not is_open:
            return text
        thoughts = ("" if is_open else f"{self.opens[0]}\n") + reasoning
        return f"{thoughts}\n{self.closing()}{text}" if text or closes else thoughts

    def closing(self, to_answer: bool = True) -> str:
        """What ends reasoning. Going straight to the answer may rule a call out."""
        return self.closes[0] + (self.next_header + self.skip_thought * to_answer or "\n\n")

    def split(self, text: str, is_open: bool = False) -> Split:
        """A whole reply as the model wrote it, markers and all."""
        rest = self._unframed(text)
        opening = next((each for each in self.opens if rest.startswith(each)), "")
        if not opening and not is_open:
            return Split("", text)
        thoughts, closing, answer = rest.removeprefix(opening).partition(self.closes[0])
        answer = self._unframed(answer)
        while framing := next((f for f in self.framing if answer.rstrip().endswith(f)), None):
            answer = answer.rstrip().removesuffix(framing)
        return Split(
            thoughts.strip() if closing else thoughts.lstrip(), answer, True, bool(closing)
        )

    def _unframed(self, text: str) -> str:
        while framing := next((f for f in self.framing if text.lstrip().startswith(f)), None):
            text = text.lstrip().removeprefix(framing)
        return text.lstrip()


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
_STARTS = tuple({each for row in REASONING_FORMATS for each in row.opens + row.framing})


def reasoning_format_of(template_text: str) -> ReasoningFormat:
    """Plain think tags are the default: fine-tunes use them whatever their template says."""
    return next((row for row in REASONING_FORMATS if row.signature in template_text), THINK_TAGS)


def split_inline(text: str, own: ReasoningFormat) -> Split:
    """Clients send a reply back with its reasoning inline, and it may be another model's."""
    if text.lstrip().startswith(_STARTS):
        for row in (own, THINK_TAGS, *REASONING_FORMATS):
            if row.opens and (found := row.split(text)).is_marked:
                return found
    # Where the prompt opened the block, a client has only seen it close.
    for row in (own, THINK_TAGS):
        if row.opens and row.opens[0] not in text and _is_closed(text, row.closes[0]):
            return row.split(text, is_open=True)
    return Split("", text)


def _is_closed(text: str, marker: str) -> bool:
    """Unlike a marker that a sentence or a code sample only names."""
    before, found, after = text.partition(marker)
    is_named = before.count("`") % 2 or before.endswith((" ", '"', "'")) or after.startswith(" ")
    return bool(found) and not is_named
