"""Constrained decoding with llguidance, to a schema, a grammar or a call. Reasoning stays free."""

import contextlib
import random
import re
from functools import cached_property

import msgspec
import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from backends.engines.base import Vocabulary
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message, Tool
from backends.protocol.requests import Generate
from backends.runtime.call_rules import Rules
from backends.runtime.prompt import Prompt
from backends.runtime.special_tokens import SpecialTokenEscaper, unused_separator
from backends.runtime.tool_call_formats import NAME, ToolCallFormat
from backends.sampling import gbnf, schema_parts, schemas

Mask = NDArray[np.bool_]

_SPECIAL = b"\xff"  # how llguidance marks a token that no text can match
_RECENT_BYTES = 256
_MOST_DIGITS = 24  # in one number. Left alone, a model can write 1.000… until the context is full.
_REHEARSED_TOKENS, _REHEARSED_PATTERNS = 24, 32
_GAP = r"/\n{1,2}/?"


def _limits(times: int) -> LLParserLimits:
    return LLParserLimits(
        max_items_in_row=times * 12_000,  # four for each optional property
        step_max_items=times * 500_000,
        step_lexer_fuel=times * 1_000_000,
        max_lexer_states=times * 50_000,
        verbose_errors=False,
    )


# llguidance meets its limits only step by step. So a grammar is rehearsed under tight ones before
# the reply starts, and then has twenty times the room.
_REHEARSAL, _REPLY = _limits(1), _limits(20)


class Grammars:
    """For one model."""

    def __init__(self, vocabulary: Vocabulary, escaper: SpecialTokenEscaper) -> None:
        self.vocabulary, self._escaper = vocabulary, escaper
        self._special = {
            text: token
            for token in vocabulary.added_tokens
            if (text := vocabulary.token_text(token)) in escaper.markers
        }

    @cached_property
    def tokenizer(self) -> LLTokenizer:
        special = {*self._special.values(), *self.vocabulary.end_tokens}
        source = _TokenSource(self.vocabulary, self._escaper, special)
        return LLTokenizer(TokenizerWrapper(source), eos_token=sorted(self.vocabulary.end_tokens))

    @cached_property
    def digits(self) -> NDArray[np.bool_]:
        pieces = map(self.vocabulary.token_bytes, range(self.vocabulary.size))
        return np.array([piece[:1].isdigit() for piece in pieces])

    def for_reply(self, request: Generate, prompt: Prompt) -> "Grammar | StrictCalls":
        """Raises if it cannot be enforced, or the reply's given start cannot lead to it."""
        constraint, reasoning = request.constraint, prompt.reasoning_format
        if not constraint.needs_grammar and prompt.call_format:
            return StrictCalls(self, prompt.call_format, [t for t in request.tools if t.strict])
        if not self.vocabulary.end_tokens:
            raise schemas.refusal("this model has no token that ends a reply")
        if constraint.schema and constraint.grammar:
            message = "A reply cannot be held to both a schema and a grammar."
            raise HomespunError("usage", message, "Leave one of them out.")
        begun = b"".join(map(self.vocabulary.token_bytes, prompt.prefix)).decode(errors="replace")
        thinks = prompt.reasoning_open or begun.lstrip().startswith(reasoning.opens)
        lead = (Rules(self._special).literal(reasoning.next_header) or _GAP) if thinks else ""
        text = self._source(request, prompt, lead, prompt.answer_header)
        self._rehearse(request, text)

        def made(text: str, skips: int = 0) -> Grammar:
            waits_for = reasoning.closes if thinks and not skips else ()
            return Grammar(self, self.matcher(text), waits_for, skips, not constraint.grammar)

        if not isinstance(request.prefix, Message) or made(text).takes(prompt.prefix):
            return made(text)
        text = self._source(request, prompt, f"{lead} /[ \\n]{{1,8}}/?", prompt.answer_header, True)
        if made(text).takes(prompt.prefix):
            return made(text)
        answer = reasoning.split(begun, prompt.reasoning_open).answer
        if constraint.schema and not constraint.must_call and answer.lstrip()[:1] in ("{", "["):
            message = "The start that was given for the reply does not fit the schema."
            raise HomespunError("input", message, "Change it, or leave it out.")
        # They are words of introduction, and the grammar holds what comes after them.
        return made(
            self._source(request, prompt, _GAP * bool(constraint.must_call)), len(prompt.prefix)
        )

    def _source(
        self, request: Generate, prompt: Prompt, lead: str, header: str = "", loose: bool = False
    ) -> str:
        constraint, rules, ways = request.constraint, self.rules(loose), []
        if constraint.schema and not constraint.must_call:
            schema = msgspec.json.decode(constraint.schema)
            answer = rules.add(schemas.as_rule(schema, any_layout=loose))
            ways.append(f"{rules.literal(header)} {answer}")
        elif constraint.grammar and not constraint.must_call:
            rules.lines.append(gbnf.as_rules(constraint.grammar))
            ways.append(f"{rules.literal(header)} {gbnf.ROOT}")
        for tool in request.tools:
            if prompt.call_format and tool.name in (constraint.must_call or [tool.name]):
                ways.append(rules.call(prompt.call_format, tool))
        return "\n".join([f"start: {lead} ({' | '.join(ways)})", *rules.lines])

    def rules(self, any_layout: bool = False) -> Rules:
        return Rules(self._special, any_layout)

    def matcher(self, text: str, limits: LLParserLimits = _REPLY) -> LLMatcher:
        return LLMatcher(self.tokenizer, text, log_level=0, limits=limits)

    def _rehearse(self, request: Generate, text: str) -> None:
        """Walk at random through the whole, and through each pattern, which may lie far in."""
        constraint = request.constraint
        texts: dict[str, None] = {}
        given = msgspec.json.decode(constraint.schema or "{}")
        for part in schema_parts.subschemas(given):
            if isinstance(part.get("pattern"), str):
                kept = {k: part[k] for k in ("pattern", "minLength", "maxLength") if k in part}
                texts[f"start: {schemas.as_rule(kept | {'type': 'string'})}"] = None
        for each in [text, *list(texts)[:_REHEARSED_PATTERNS]]:
            matcher, dice = self.matcher(each, _REHEARSAL), random.Random(0)
            for _ in range(_REHEARSED_TOKENS):
                if matcher.is_stopped() or not len(allowed := (~self.mask(matcher)).nonzero()[0]):
                    break
                matcher.consume_token(int(dice.choice(allowed)))
            if matcher.is_error() and (each is text or "nsatisfiable" not in matcher.get_error()):
                raise (gbnf if constraint.grammar else schemas).refusal(matcher.get_error())

    def mask(self, matcher: LLMatcher) -> Mask:
        bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        return np.unpackbits(~bits, count=self.vocabulary.size, bitorder="little").view(np.bool_)


class Grammar:
    """For one reply."""

    def __init__(
        self,
        grammars: Grammars,
        matcher: LLMatcher,
        waits_for: tuple[str, ...] = (),
        skips: int = 0,
        ends_numbers: bool = True,
    ) -> None:
        self._vocabulary, self._tokenizer = grammars.vocabulary, grammars.tokenizer
        self._grammars, self.matcher = grammars, matcher
        self._waits_for = [marker.encode() for marker in waits_for]
        self._skips, self._ends_numbers = skips, ends_numbers
        self._recent = b""
        self._ends = np.zeros(self._vocabulary.size, np.bool_)
        self._ends[list(self._vocabulary.end_tokens)] = True

    def takes(self, tokens: list[int]) -> bool:
        for token in tokens:
            self.accept(token)
        return not self.matcher.is_error()

    def accept(self, token: int, open_call: str = "") -> None:
        self._recent = self._recent[-_RECENT_BYTES:] + self._vocabulary.token_bytes(token)
        if self._skips:
            self._skips -= 1
        elif not self._waits_for:
            self.matcher.consume_token(token)
        elif marker := next((each for each in self._waits_for if each in self._recent), None):
            self._waits_for = []
            if rest := self._recent.partition(marker)[2].strip():  # it ended inside a token
                self.matcher.consume_tokens(self._tokenizer.tokenize_bytes(rest))

    def forbidden(self) -> Mask:
        if self._waits_for:
            return self._ends  # or the turn could end with no answer
        mask = self._grammars.mask(self.matcher)
        if self.matcher.is_error():
            raise HomespunError(
                "input",
                "The reply could not be held to its schema.",
                "Simplify the schema, or start the reply afresh.",
                self.matcher.get_error(),
            )
        is_long = len(self._recent) >= _MOST_DIGITS and self._recent[-_MOST_DIGITS:].isdigit()
        if is_long and self._ends_numbers and mask[self._tokenizer.tokenize_bytes(b"q")[0]]:
            ended: Mask = mask | self._grammars.digits  # a letter is forbidden, so it is no text
            return mask if ended.all() else ended
        return mask


class StrictCalls:
    """Leaves a reply free, but holds a call to its schema once it has named a strict tool.

    A call that cannot be held is left alone, and is still checked when it is whole.
    """

    def __init__(self, grammars: Grammars, form: ToolCallFormat, tools: list[Tool]) -> None:
        self._grammars, self._form = grammars, form
        self._tools = {tool.name: tool for tool in tools}
        self._held: Grammar | None = None
        self._seen = 0  # characters of the open call that start no other
        head, self._tail = form.inner
        before, after = head.split(NAME)
        last = re.search(r"(<[^<>]+>|\[\w+\]|\S)\s*$", after)
        self._arguments_start = re.compile(
            (rf"(?:\A|{_loosely(self._tail)})" if self._tail else r"\A")
            + rf"[\s,\[]*{_loosely(before)}({'|'.join(map(re.escape, self._tools))})(?![\w.-])"
            + (rf"[^{{}}]{{0,60}}?{re.escape(last[1])}" if last else r"(?=[\s<])")
        )

    def accept(self, token: int, open_call: str) -> None:
        if self._held:
            self._held.accept(token)
        elif not open_call:
            self._seen = 0
        elif found := self._arguments_start.search(open_call, self._seen):
            self._seen = found.end()
            with contextlib.suppress(HomespunError):
                self._hold(self._tools[found[1]], token, open_call[found.end() :].encode())
        else:
            self._seen = max(self._seen, len(open_call) - 2 * _RECENT_BYTES)
        if self._held and self._held.matcher.is_stopped():
            self._held = None

    def _hold(self, tool: Tool, token: int, written: bytes) -> None:
        grammars, form = self._grammars, self._form
        rules = grammars.rules(any_layout=True)
        end = rules.literal(self._tail or (form.tail if form.field else ""))
        gap = r"/[ \n]{1,2}/?"
        start = f"start: {gap} {rules.arguments(form, tool)} {gap * bool(end)} {end}"
        self._held = Grammar(grammars, grammars.matcher("\n".join([start, *rules.lines])))
        is_token = written == grammars.vocabulary.token_bytes(token)
        self._held.takes([token] if is_token else grammars.tokenizer.tokenize_bytes(written))

    def forbidden(self) -> Mask | None:
        try:
            return self._held.forbidden() if self._held else None
        except HomespunError:
            self._held = None
            return None


def _loosely(text: str) -> str:
    """A pattern for it, however it is spaced."""
    return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", text)))


class _TokenSource:
    """What llguidance asks of a tokenizer."""

    bos_token_id = None

    def __init__(
        self, vocabulary: Vocabulary, escaper: SpecialTokenEscaper, special: set[int]
    ) -> None:
        self._escaper = escaper
        self.eos_token_id = min(vocabulary.end_tokens)
        self.special_token_ids = sorted(special)
        self.tokens = [vocabulary.token_bytes(token) for token in range(vocabulary.size)]
        for token in special:
            self.tokens[token] = _SPECIAL + self.tokens[token]
        self._by_byte = {piece[0]: n for n, piece in enumerate(self.tokens) if len(piece) == 1}

    def __call__(self, data: bytes) -> list[int]:
        text = data.decode(errors="replace")
        separator = unused_separator([text])
        tokens = self._escaper.encode(separator + self._escaper.escape(text, separator), separator)
        if b"".join(self.tokens[token] for token in tokens) == data:
            return tokens
        return [self._by_byte[byte] for byte in data if byte in self._by_byte]  # it normalises
