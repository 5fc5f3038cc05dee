"""From messages to tokens: the template, BOS, what fits the context, and where to checkpoint."""

import re
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from backends.engines.base import Vocabulary
from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, TextPart
from backends.protocol.options import TemplateName
from backends.protocol.requests import ChatPrompt, Generate, Priority, RawPrompt, reply_room
from backends.runtime.chat_text import ChatText, no_vision_error
from backends.runtime.fallback_templates import fallback_template, likeliest_name
from backends.runtime.images import ImageTokens
from backends.runtime.reasoning_formats import UNMARKED, ReasoningFormat, split_inline
from backends.runtime.slots import common_prefix_length
from backends.runtime.special_tokens import SpecialTokenEscaper
from backends.runtime.template import ChatTemplate
from backends.runtime.tool_call_formats import ToolCallFormat
from backends.runtime.truncation import (
    MAX_CHARACTERS_PER_TOKEN,
    MOST_TURNS,
    Truncation,
    tokens_around,
    turns_in,
    words_in,
)

_SMALLEST_REPLY_ROOM = 8
_SAMPLE_LENGTH = 20_000
_TURN_HEADERS = 32  # tokens, at most, between a system prompt and the first question
_LONGEST_WORD = 16  # characters; some scripts have no spaces
_SENTENCE_ENDS = tuple(".?!。？！")
_FIM_TOKENS = (  # before the prefix, the suffix and the middle
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),
    ("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"),
)


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    dropped_messages: int
    checkpoints: tuple[int, ...]  # lengths that a later prompt is likely to share with this one
    boundaries: tuple[int, ...] = ()  # the checkpoints that lie between messages
    prefix: list[int] = field(default_factory=list)  # the start that the reply goes on from
    reasoning_format: ReasoningFormat = UNMARKED
    reasoning_open: bool = False
    answer_header: str = ""  # what the model has yet to write before an answer
    call_format: ToolCallFormat | None = None
    stops: tuple[str, ...] = ()
    drops_leading_space: bool = False
    images: Sequence[bytes] = ()
    preamble: int = 0  # how many tokens the system prompt and the tools alone decide
    shared: int = 0  # how many tokens all of a project's chats begin with
    first_turn: int = 0  # a checksum of the messages after them, up to the first reply
    reasoning_ends: Sequence[list[int]] = ()  # for a thinking budget: at first, and then for good


class PromptBuilder:
    def __init__(
        self,
        vocabulary: Vocabulary,
        template_source: str | None,
        context: int,
        images: ImageTokens | None = None,
    ) -> None:
        self._images = images if images and images.supports_vision else None
        self._vocabulary = vocabulary
        self._context = context
        self.escaper = SpecialTokenEscaper(vocabulary)
        self._eos = vocabulary.token_text(vocabulary.eos)
        self.fallback_name: TemplateName | None = None
        self.template_problem = "This model has no chat template."
        if template_source:
            try:
                bos = vocabulary.token_text(vocabulary.bos)
                self.template = ChatTemplate(template_source, bos, self._eos)
                return
            except HomespunError as error:
                self.template_problem = error.failure.message
        self.fallback_name = likeliest_name(self.escaper.markers)
        self.template = fallback_template(self.fallback_name, self._eos)

    def count(self, request: Generate) -> int:
        chat = self._chat(request)
        if sum(map(turns_in, chat.messages)) > MOST_TURNS:
            return self._rough_length(chat.messages)
        return self._encode(chat, chat.laid_out(chat.messages)[1])[1]

    def _rough_length(self, messages: Sequence[Message]) -> int:
        around = sum(map(tokens_around, messages))
        return self._estimate("\n".join(map(words_in, messages))) + around

    def measure(self, part: TextPart | ImagePart) -> int:
        if isinstance(part, TextPart):
            return len(self._vocabulary.encode(part.text))
        if not self._images:
            raise no_vision_error()
        return len(self._images.tokens(part.data))

    def _chat(self, request: Generate) -> ChatText:
        name = request.prompt.template if isinstance(request.prompt, ChatPrompt) else None
        template = fallback_template(name, self._eos) if name else self.template
        return ChatText(request, template, self.escaper, self._images)

    def _encode(self, chat: ChatText, text: str) -> tuple[list[int], int]:
        """Its tokens, and their count with images expanded. A huge text's count is estimated."""
        if len(text) > self._context * MAX_CHARACTERS_PER_TOKEN:
            return [], self._estimate(text)
        tokens = self._with_bos(chat.encode(text))
        return tokens, len(chat.expand_images(tokens))

    def build(self, request: Generate, prefill_only: bool = False) -> Prompt:
        chat = self._chat(request)
        if isinstance(request.prompt, RawPrompt):
            return self._build_raw(chat, request.prompt)
        messages, reasoning_format = chat.messages, chat.template.reasoning_format
        first = next((i for i, m in enumerate(messages) if m.role != "system"), len(messages))
        system, history = messages[:first], messages[first:]
        room = min(request.max_tokens or self._context, reply_room(self._context))

        drops = request.prompt.drops_messages
        truncation = Truncation(self._context, lambda message: self._size(chat, message))
        # The window marks what was left out by whole messages, so it keeps a turn's rounds.
        candidates = truncation.candidates(history, drops, request.priority == Priority.API)
        tokens: list[int] = []
        length = 0
        for dropped, rest in candidates if len(system) <= MOST_TURNS else ():  # noqa: B007
            kept, text = chat.laid_out([*system, *rest])
            tokens, length = self._encode(chat, text)
            is_open = reasoning_format.is_open(text)
            header = "" if text.endswith(skip := reasoning_format.skip_thought) else skip
            start = self._prefix_tokens(chat, request.prefix, is_open, header)
            if tokens and length + len(start) + room <= self._context:
                break
        else:
            if not length:
                raise self._too_long(self._rough_length(messages), False, is_one_message=False)
            if not tokens or length + min(room, _SMALLEST_REPLY_ROOM) > self._context:
                raise self._too_long(length, bool(tokens), drops)
            if length + len(start) >= self._context:
                message = f"This reply fills the context of {self._context:,} tokens."
                raise HomespunError("too_long", message, "Use a larger context to go on with it.")

        tails = [text[n:] for n in self._shared_prefixes(chat, kept, text)]
        preamble = self._preamble(chat, system, tokens)
        shared = project_end = self._project_end(chat, system, request.prompt.shared_parts, tokens)
        # Tools may come next. They are shared too, if nothing of the chat's own is before them.
        is_alone = [len(each.parts) for each in system] == [request.prompt.shared_parts]
        if shared and is_alone and preamble > shared + _TURN_HEADERS:
            shared = preamble
        offsets = self._token_offsets(chat, tokens, tails)
        checkpoints = tuple(sorted({project_end, preamble, *offsets} - {0}))
        boundaries = checkpoints
        if prefill_only:
            settled = self._settled_length(chat, kept, text)
            (end,) = self._token_offsets(chat, tokens, [text[settled:]]) or (0,)
            end = max(end, preamble, shared)
            # A finished sentence is likely to be sent as it is, so all of it is prefilled.
            if not messages[-1].text.rstrip().endswith(_SENTENCE_ENDS):
                tokens = tokens[: end + 1]
            boundaries = tuple(at for at in checkpoints if at <= end)
            checkpoints = tuple(sorted({at for at in (*checkpoints, end) if 0 < at < len(tokens)}))
        unanswered = takewhile(lambda message: message.role != "assistant", history)
        opening = "\0".join(words_in(message) for message in unanswered if message.role == "user")
        return Prompt(
            chat.expand_images(tokens),
            dropped,
            tuple(len(chat.expand_images(tokens[:at])) for at in checkpoints),
            tuple(len(chat.expand_images(tokens[:at])) for at in boundaries),
            start,
            reasoning_format,
            is_open,
            answer_header=header,
            call_format=chat.template.call_format if request.tools else None,
            stops=chat.template.stops,
            drops_leading_space=self.escaper.adds_space or chat.template.spaces_reply,
            images=chat.images,
            preamble=preamble,
            shared=len(chat.expand_images(tokens[:shared])),
            first_turn=zlib.crc32(opening.encode()),
            reasoning_ends=self._reasoning_ends(chat, request),
        )

    def _preamble(self, chat: ChatText, system: Sequence[Message], tokens: list[int]) -> int:
        """The tokens that it shares with a prompt made of the system messages and tools alone."""
        try:
            one, other = chat.openings(system)
        except HomespunError:
            return 0
        shared = one[: common_prefix_length(one, other)].partition(chat.mark)[0]
        alone = self._with_bos(chat.encode(shared))
        return min(common_prefix_length(alone, tokens), len(tokens) - 1)

    def _project_end(
        self, chat: ChatText, system: Sequence[Message], count: int, tokens: list[int]
    ) -> int:
        """The tokens that `count` parts of the system message decide, whatever follows them."""
        if not (count and system):
            return 0
        parts = system[0].parts[:count]
        variants = (Message("system", (*parts, TextPart(more))) for more in ("", "\n\n\x7f"))
        try:
            one, other = (chat.opening([each], "0") for each in variants)
        except HomespunError:
            return 0
        alone = self._with_bos(chat.encode(one[: common_prefix_length(one, other)]))
        # Its last token may merge with what follows.
        return common_prefix_length(alone[:-1], tokens)

    def _reasoning_ends(self, chat: ChatText, request: Generate) -> list[list[int]]:
        if request.thinking_budget is None:
            return []
        form = chat.template.reasoning_format
        ends = [form.closing(to_answer=not request.tools), form.closing()]
        if request.constraint.needs_grammar:  # which knows what comes next
            ends = [form.closes[0]]
        return [chat.encode(f"{chat.separator}\n{end}") for end in ends]

    def _build_raw(self, chat: ChatText, raw: RawPrompt) -> Prompt:
        if isinstance(raw.start, list):
            tokens, length = raw.start, len(raw.start)
        else:
            text = self._fim_prompt(raw.start, raw.suffix) if raw.suffix else raw.start
            tokens, length = self._encode(chat, text)
        if not length or not all(0 <= token < self._vocabulary.size for token in tokens):
            remedy = f"Give some text, or token ids from 0 to {self._vocabulary.size - 1}."
            raise HomespunError("usage", "The prompt is empty, or has an unknown token.", remedy)
        if not tokens or length >= self._context:
            raise self._too_long(length, bool(tokens), is_one_message=False)
        return Prompt(tokens, 0, (length - 1,) if length > 1 else ())

    def _fim_prompt(self, before: str, after: str) -> str:
        for prefix, suffix, middle in _FIM_TOKENS:
            if {prefix, suffix, middle} <= self.escaper.markers:
                return f"{prefix}{before}{suffix}{after}{middle}"
        remedy = "Leave the suffix out, or use a model that was made for code."
        raise HomespunError("usage", "This model cannot fill in the middle of a text.", remedy)

    def _settled_length(self, chat: ChatText, messages: list[Message], text: str) -> int:
        """How much of `text` more typing will not change: all before the last typed word."""
        typed = messages[-1].text.rstrip()
        last_word = re.split(rf"[\s{chat.mark}]", typed[-_LONGEST_WORD:])[-1]
        settled = Message.of("user", typed.removesuffix(last_word).rstrip() + "\x7f")
        return common_prefix_length(text, chat.render([*messages[:-1], settled]))

    def _prefix_tokens(
        self, chat: ChatText, start: list[int] | Message | None, is_open: bool, header: str
    ) -> list[int]:
        if not isinstance(start, Message):
            return start or []
        form, begun = chat.template.reasoning_format, start.rounds[-1]
        inline = split_inline(begun.text, form)
        words = (inline.reasoning or begun.reasoning, inline.answer)
        reasoning, answer = self.escaper.escape_all(words, chat.separator)
        syntax = chat.template.call_format.syntax if chat.tools else ""
        for marker in (each for each in self.escaper.markers if each in syntax):  # a call is begun
            answer = answer.replace(self.escaper.escape(marker, chat.separator), marker)
        if is_open or reasoning or inline.is_marked:
            text = "" if is_open else f"{form.opens[0]}\n"
            text += form.written(reasoning, answer, True, inline.is_closed)
        else:
            text = answer and header + answer
        if text and chat.template.spaces_reply and not self.escaper.adds_space:
            text = f" {text}"
        return self.escaper.encode(text, chat.separator)

    def _size(self, chat: ChatText, message: Message) -> int:
        numbers = message.text.split(chat.mark)[1::2]
        cells = chat.expand_images([-1 - int(number) for number in numbers])
        return self._estimate(words_in(message)) + len(cells) + tokens_around(message)

    def _estimate(self, text: str) -> int:
        sample = text[:_SAMPLE_LENGTH]
        return len(self._vocabulary.encode(sample)) * len(text) // max(1, len(sample))

    def _with_bos(self, tokens: list[int]) -> list[int]:
        bos = self._vocabulary.bos
        if bos is not None and self._vocabulary.wants_bos and tokens[:1] != [bos]:
            return [bos, *tokens]
        return tokens

    def _shared_prefixes(self, chat: ChatText, messages: list[Message], text: str) -> Iterator[int]:
        """How much of `text` survives an edit of the last message, and a next turn."""
        other = Message.of("user", "\x7f")
        variants = [([*messages[:-1], other], True), (messages, False)]
        for variant, generation_prompt in variants:
            try:
                yield common_prefix_length(text, chat.render(variant, generation_prompt))
            except HomespunError:
                yield 0

    def _token_offsets(
        self, chat: ChatText, tokens: list[int], tails: list[str]
    ) -> tuple[int, ...]:
        """Where each tail of the prompt starts. Near enough will do for a checkpoint."""
        spelt = self._vocabulary.token_bytes
        lengths = (
            len(spelt(token) if token >= 0 else chat.mark_of(-1 - token).encode())
            for token in reversed(tokens)
        )
        tails = [tail.replace(chat.separator, "") for tail in tails]
        longest = max((len(tail.encode()) for tail in tails), default=0)
        from_end = [0, *takewhile(lambda total: total < longest, accumulate(lengths))]
        offsets = {len(tokens) - bisect_left(from_end, len(tail.encode())) for tail in tails}
        return tuple(sorted({min(offset, len(tokens) - 1) for offset in offsets if offset > 0}))

    def _too_long(self, length: int, exact: bool, is_one_message: bool) -> HomespunError:
        if not exact and length <= self._context:
            message = f"The prompt has over {MOST_TURNS:,} messages, calls and results."
            remedy = "Leave out or summarise the older ones."
            sizes = {"prompt_tokens": length, "context": self._context}
            return HomespunError("too_long", message, remedy, "", "context_overflow", **sizes)
        what = "This message is too long: with the system prompt"
        return HomespunError(
            "too_long",
            f"{what if is_one_message else 'The prompt is too long:'} it takes "
            f"{'' if exact else 'about '}{length:,} tokens, and the context holds "
            f"{self._context:,}, reply included.",
            "Shorten it or send it in parts, or use a larger context.",
            code="context_overflow",
            prompt_tokens=length,
            context=self._context,
        )
