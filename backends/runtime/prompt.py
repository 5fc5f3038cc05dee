"""From messages to tokens: the template, BOS, what fits the context, and where to checkpoint."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from backends.engines.base import Vocabulary
from backends.failure import HomespunError
from backends.messages import Message
from backends.requests import Generate, TemplateName
from backends.runtime.plain_text import PlainText, unused_seam
from backends.runtime.slots import shared_length
from backends.runtime.stand_in_templates import likeliest_name, stand_in
from backends.runtime.template import ChatTemplate

_LARGEST_REPLY_ROOM = 4096
_SMALLEST_REPLY_ROOM = 8
_CHARACTERS_PER_TOKEN_AT_MOST = 24  # longer text is refused from a sample, not tokenized whole
_SAMPLE_LENGTH = 20_000
_LONGEST_WORD = 16  # characters; some scripts have no spaces
_SENTENCE_ENDS = tuple(".?!。？！")


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    dropped_messages: int
    checkpoints: tuple[int, ...]  # lengths that a later prompt is likely to share with this one
    template: ChatTemplate
    reasoning_open: bool
    start: list[int]  # the reply's first tokens, when they are given
    landmarks: tuple[int, ...]  # the checkpoints that lie between messages


class PromptBuilder:
    def __init__(self, vocabulary: Vocabulary, template_source: str | None, context: int) -> None:
        self._vocabulary = vocabulary
        self._context = context
        self.plain_text = PlainText(vocabulary)
        self._eos = vocabulary.token_text(vocabulary.eos)
        self.stand_in_name: TemplateName | None = None
        self.template_problem = "This model has no chat template."
        if template_source:
            try:
                bos = vocabulary.token_text(vocabulary.bos)
                self.template = ChatTemplate(template_source, bos, self._eos)
                return
            except HomespunError as error:
                self.template_problem = error.failure.message
        self.stand_in_name = likeliest_name(self.plain_text.markers)
        self.template = stand_in(self.stand_in_name, self._eos)

    def build(self, request: Generate) -> Prompt:
        template = stand_in(request.template, self._eos) if request.template else self.template
        messages = request.messages
        begun = [request.start] if isinstance(request.start, Message) else []
        seam = unused_seam(part.text for message in [*messages, *begun] for part in message.parts)
        first = next((i for i, m in enumerate(messages) if m.role != "system"), len(messages))
        system, history = messages[:first], messages[first:]
        reply_room = min(
            request.max_tokens or self._context, self._context // 4, _LARGEST_REPLY_ROOM
        )

        for dropped in self._cuts(history):
            kept = [self._guarded(m, seam) for m in template.adapt([*system, *history[dropped:]])]
            text = template.render(kept, request.think)
            if len(text) > self._context * _CHARACTERS_PER_TOKEN_AT_MOST:
                tokens, length = [], self._estimate(text)
            else:
                tokens = self._with_bos(self.plain_text.encode(text, seam))
                length = len(tokens)
            is_open = template.dialect.is_open(text)
            start = self._start_tokens(request.start, template, is_open, seam)
            if tokens and length + len(start) + reply_room <= self._context:
                break
        else:
            if not tokens or length + min(reply_room, _SMALLEST_REPLY_ROOM) > self._context:
                raise self._too_long(length, exact=bool(tokens))
            if length + len(start) >= self._context:
                message = f"This reply fills the context of {self._context:,} tokens."
                raise HomespunError("too_long", message, "Use a larger context to go on with it.")

        shared = self._shared_prefixes(template, kept, text, request.think)
        checkpoints = self._token_offsets(tokens, [text[n:].replace(seam, "") for n in shared])
        landmarks = checkpoints
        if request.reads_ahead:
            settled = self._settled_length(template, kept, text, request.think)
            (end,) = self._token_offsets(tokens, [text[settled:].replace(seam, "")]) or (0,)
            # What ends like a sentence is likely to be sent as it is, so that is read to the end.
            if not messages[-1].text.rstrip().endswith(_SENTENCE_ENDS):
                tokens = tokens[: end + 1]
            landmarks = tuple(at for at in checkpoints if at <= end)
            checkpoints = tuple(sorted({at for at in (*checkpoints, end) if 0 < at < len(tokens)}))
        return Prompt(tokens, dropped, checkpoints, template, is_open, start, landmarks)

    def _settled_length(
        self, template: ChatTemplate, messages: list[Message], text: str, think: bool | None
    ) -> int:
        """How much of `text` more typing will not change: all before the draft's last word."""
        draft = messages[-1].text.rstrip()
        last_word = re.split(r"\s", draft[-_LONGEST_WORD:])[-1]
        settled = Message.of("user", draft.removesuffix(last_word).rstrip() + "\x7f")
        return shared_length(text, template.render([*messages[:-1], settled], think))

    def _start_tokens(
        self, start: list[int] | Message | None, template: ChatTemplate, is_open: bool, seam: str
    ) -> list[int]:
        if not isinstance(start, Message):
            return start or []
        begun = self._guarded(start, seam)
        return self.plain_text.encode(
            template.dialect.written(begun.reasoning, begun.text, is_open), seam
        )

    def _cuts(self, history: Sequence[Message]) -> Iterator[int]:
        """How many old messages to leave out, fewest first.

        Cuts fall on whole turns, a third of the context apart, and depend only on the messages
        before them. So the next turns cut at the same place, and the cache stays useful.
        """
        yield 0
        turns = [i for i, message in enumerate(history) if i and message.role == "user"]
        sizes = [0, *accumulate(self._estimate(message.text) + 4 for message in history)]
        last_cut = 0
        for start in turns:
            if start == turns[-1] or sizes[start] - sizes[last_cut] >= self._context // 3:
                last_cut = start
                # Skip cuts that plainly leave too much, or a long chat is rendered once for each.
                if start == turns[-1] or sizes[-1] - sizes[start] < 1.5 * self._context:
                    yield start

    def _estimate(self, text: str) -> int:
        sample = text[:_SAMPLE_LENGTH]
        return len(self._vocabulary.encode(sample)) * len(text) // max(1, len(sample))

    def _guarded(self, message: Message, seam: str) -> Message:
        guard = self.plain_text.guard
        return Message.of(message.role, guard(message.text, seam), guard(message.reasoning, seam))

    def _with_bos(self, tokens: list[int]) -> list[int]:
        bos = self._vocabulary.bos
        if bos is not None and self._vocabulary.wants_bos and tokens[:1] != [bos]:
            return [bos, *tokens]
        return tokens

    def _shared_prefixes(
        self, template: ChatTemplate, messages: list[Message], text: str, think: bool | None
    ) -> Iterator[int]:
        """How much of `text` survives a new chat, an edit of the last message, and a next turn."""
        other = Message.of("user", "\x7f")
        system = messages[:1] if messages and messages[0].role == "system" else []
        variants = [([*system, other], True), ([*messages[:-1], other], True), (messages, False)]
        for variant, reply_header in variants:
            try:
                yield shared_length(text, template.render(variant, think, reply_header))
            except HomespunError:
                continue

    def _token_offsets(self, tokens: list[int], tails: list[str]) -> tuple[int, ...]:
        """Where each tail of the prompt starts. Near enough will do for a checkpoint."""
        lengths = (len(self._vocabulary.token_bytes(token)) for token in reversed(tokens))
        from_end = [0, *accumulate(lengths)]
        offsets = {len(tokens) - bisect_left(from_end, len(tail.encode())) for tail in tails}
        return tuple(sorted({min(offset, len(tokens) - 1) for offset in offsets if offset > 0}))

    def _too_long(self, length: int, exact: bool) -> HomespunError:
        return HomespunError(
            "too_long",
            f"This message is too long: with the system prompt it takes "
            f"{'' if exact else 'about '}{length:,} tokens, and the context holds "
            f"{self._context:,}, reply included.",
            "Shorten it or send it in parts, or use a larger context.",
        )
