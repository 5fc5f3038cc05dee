"""Constrained decoding with llguidance, to a schema or a tool call. Reasoning is unconstrained."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from backends.engines.base import Vocabulary
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Tool
from backends.protocol.requests import Generate
from backends.runtime.calls import properties_of, types_of
from backends.runtime.prompt import Prompt
from backends.runtime.special_tokens import SpecialTokenEscaper, unused_separator
from backends.runtime.tool_call_formats import NAME, ToolCallFormat
from backends.sampling import schemas

_SPECIAL = b"\xff"  # how llguidance marks a token that no text can match
_RECENT_BYTES = 256
_MOST_DIGITS = 24  # in one number. Left alone, a model can write 1.000… until the context is full.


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

    def for_reply(self, request: Generate, prompt: Prompt) -> "Grammar":
        if not self.vocabulary.end_tokens:
            raise schemas.refusal("this model has no token that ends a reply")
        rules = _Rules(self._special)
        ways = []
        if request.constraint.schema and not request.constraint.must_call:
            answer = rules.add(schemas.as_rule(msgspec.json.decode(request.constraint.schema)))
            ways.append(f"{rules.literal(prompt.answer_header)} {answer}")
        for tool in request.tools:
            if prompt.call_format and tool.name in (request.constraint.must_call or [tool.name]):
                ways.append(rules.call(prompt.call_format, tool))
        lead = ""
        if prompt.reasoning_open:
            lead = rules.literal(prompt.reasoning_format.next_header) or r"/\n{1,2}/?"
        text = "\n".join([f"start: {lead} ({' | '.join(ways)})", *rules.lines])
        matcher = LLMatcher(self.tokenizer, text, log_level=0)
        if matcher.is_error():
            raise schemas.refusal(matcher.get_error())
        return Grammar(
            self, matcher, prompt.reasoning_format.closes if prompt.reasoning_open else ()
        )


class Grammar:
    """For one reply."""

    def __init__(self, grammars: Grammars, matcher: LLMatcher, waits_for: tuple[str, ...]) -> None:
        self._vocabulary, self._tokenizer = grammars.vocabulary, grammars.tokenizer
        self._grammars, self._matcher = grammars, matcher
        self._waits_for = [marker.encode() for marker in waits_for]
        self._recent = b""
        self._ends = np.zeros(self._vocabulary.size, np.bool_)
        self._ends[list(self._vocabulary.end_tokens)] = True

    def accept(self, token: int) -> None:
        self._recent = self._recent[-_RECENT_BYTES:] + self._vocabulary.token_bytes(token)
        if not self._waits_for:
            self._matcher.consume_token(token)
        elif marker := next((each for each in self._waits_for if each in self._recent), None):
            self._waits_for = []
            if rest := self._recent.partition(marker)[2].strip():  # it ended inside a token
                self._matcher.consume_tokens(self._tokenizer.tokenize_bytes(rest))

    def forbidden(self) -> NDArray[np.bool_]:
        if self._waits_for:
            return self._ends  # or the turn could end with no answer
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise HomespunError(
                "input",
                "The reply could not be held to its schema.",
                "Simplify the schema, or start the reply afresh.",
                self._matcher.get_error(),
            )
        mask = np.unpackbits(~bits, count=self._vocabulary.size, bitorder="little").view(np.bool_)
        is_long = len(self._recent) >= _MOST_DIGITS and self._recent[-_MOST_DIGITS:].isdigit()
        if is_long and mask[self._tokenizer.tokenize_bytes(b"q")[0]]:  # so it is not in a text
            ended: NDArray[np.bool_] = mask | self._grammars.digits
            return mask if ended.all() else ended
        return mask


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


class _Rules:
    """Writes llguidance's kind of Lark grammar."""

    def __init__(self, special: dict[str, int]) -> None:
        self._special = special
        self.lines: list[str] = []

    def add(self, rule: str, option: str = "") -> str:
        name = f"rule_{len(self.lines)}"
        self.lines.append(f"{name}{option}: {rule}")
        return name

    def literal(self, text: str) -> str:
        return " ".join(
            f"<[{self._special[piece]}]>" if piece in self._special else _quoted(piece)
            for piece in self._pieces(text)
        )

    def _pieces(self, text: str) -> list[str]:
        markers = sorted((each for each in self._special if each in text), key=len, reverse=True)
        pattern = "|".join(map(re.escape, markers)) or "(?!)"
        return list(filter(None, re.split(f"({pattern})", text)))

    def call(self, call_format: ToolCallFormat, tool: Tool) -> str:
        if call_format.field:
            arguments = self._in_order(
                list(self._fields(call_format, call_format.field, tool)), call_format
            )
        else:
            arguments = self._json(tool.parameters | {"type": "object"}, {"type": "object"})
        head = self.literal(call_format.head.replace(NAME, tool.name))
        return self.add(f"{head} {arguments} {self.literal(call_format.tail)}")

    def _json(self, schema: object, otherwise: object = None) -> str:
        """A call is validated once it is written, so an unsupported schema can be relaxed here."""
        rule = schemas.as_rule(schema, lenient=True)
        is_usable = not schemas.problem_with(f"start: {rule}")
        return self.add(rule if is_usable else schemas.as_rule(otherwise))

    def _fields(
        self, call_format: ToolCallFormat, around: tuple[str, str], tool: Tool
    ) -> Iterator[tuple[str, bool]]:
        root = tool.parameters
        required = root["required"] if isinstance(root.get("required"), list) else []
        shared = {key: root[key] for key in ("$defs", "definitions") if key in root}
        for key, schema in properties_of(tool).items():
            before, after = around[0].replace(NAME, key), around[1]
            schema = schema if isinstance(schema, dict) else {}
            if "string" in types_of(schema, root):
                before, rest = (
                    before + call_format.quote,
                    self._text(schema, call_format.quote + after),
                )
            else:
                rest = f"{self._json(shared | schema)} {self.literal(after)}"
            yield self.add(f"{self.literal(before)} {rest}"), key in required

    def _text(self, schema: dict[str, Any], after: str) -> str:
        if isinstance(choices := schema.get("enum"), list) and choices:
            return f"({' | '.join(_quoted(str(each)) for each in choices)}) {self.literal(after)}"
        if self._pieces(after.lstrip())[0] in self._special:
            return f"/(?s:.+)/? {self.literal(after.lstrip())}"
        first = self._pieces(after)[0]
        text = self.add(f"/(?s:.*)/ {_quoted(first)}", "[lazy]")
        return f"{text} {self.literal(after.removeprefix(first))}"

    def _in_order(self, fields: list[tuple[str, bool]], call_format: ToolCallFormat) -> str:
        """Any of the fields that leaves no required one out."""
        between = self.literal(call_format.between_fields)
        first = later = '""'
        for field, required in reversed(fields):
            first = self.add(f"{field} {later}" + f" | {first}" * (not required))
            later = self.add(f"({between} {field}){'?' * (not required)} {later}")
        return first


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
