"""A client's history as messages. However broken it is, it makes a chat that a model can answer."""

import contextlib
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from backends.protocol.messages import (
    CallPart,
    ImagePart,
    Message,
    Part,
    ResultPart,
    Role,
    TextPart,
)
from desktop.api.body import decode
from desktop.api.errors import ApiError
from desktop.api.images import IncidentalImage

# Claude Code's. It changes with each request, so the prompt cache would never hit.
_BILLING_HEADER = re.compile(
    r"^x-anthropic-billing-header:(?:(?: *[\w.-]+=[^;\n]*(?:;|$))+|.*) *\n*", re.MULTILINE
)
_numbers = itertools.count()


def content_of(pieces: Iterable[str | ImagePart]) -> list[Part]:
    """Adjacent texts are joined with a newline."""
    parts: list[Part] = []
    for is_image, run in itertools.groupby(pieces, lambda piece: isinstance(piece, ImagePart)):
        group: list[Any] = list(run)
        parts += group if is_image else [TextPart("\n".join(group))]
    return parts or [TextPart("")]


def history_call(call_id: str | None, name: str, arguments: object) -> CallPart:
    """Its id is unique, and ends in the client's. The model sees broken arguments as they were."""
    value = arguments
    for _ in range(2):  # some clients encode them twice
        if isinstance(value, str):
            with contextlib.suppress(ApiError):
                value, _text = decode(value.strip().encode() or b"{}")
    if not isinstance(value, dict | None):
        value = {"invalid_json": arguments}
    return CallPart(f"{next(_numbers)} {call_id or ''}", name, value or {})


def _without_billing_header(part: Part) -> Part:
    if isinstance(part, TextPart) and "x-anthropic-billing-header:" in part.text:
        return TextPart(_BILLING_HEADER.sub("", part.text))
    return part


def _client_id(call: CallPart) -> str:
    return call.id.partition(" ")[2]


@dataclass(slots=True)
class _Round:
    """A message, or the part of an assistant's message that ends in calls."""

    role: Role
    words: list[Part]
    calls: list[CallPart] = field(default_factory=list)
    is_answered: bool = False


class HistoryBuilder:
    """Tool calls, their results and the text after them become one assistant message."""

    def __init__(self, earlier: Iterable[Message] = ()) -> None:
        self._rounds: list[_Round] = []
        self._calling = _Round("assistant", [])  # the last round that has calls
        self._results: dict[str, str] = {}
        # Clients leave ids out or repeat them, so a key leads to the latest round that has it.
        self._waiting: dict[tuple[str, str], tuple[_Round, deque[CallPart]]] = {}
        self._answered: dict[str, str] = {}  # the last result for each of the client's ids
        self._orphans: dict[str, tuple[_Round, str]] = {}
        for message in earlier:
            self.add(message.role, message.parts)

    def add(self, role: Role, parts: Iterable[Part], joins: bool = False) -> None:
        """`joins` is for a dialect in which one assistant turn comes as several items."""
        parts = list(parts)
        if role == "system":
            parts = list(map(_without_billing_header, parts))
        calls = [part for part in parts if isinstance(part, CallPart)]
        last = self._rounds[-1] if self._rounds else None
        is_open = last and last.role == role == "assistant" and not last.is_answered
        if not (last and is_open and (joins or (calls and last.calls))):
            self._rounds.append(last := _Round(role, []))
        last.words += [part for part in parts if not isinstance(part, CallPart)]
        for call in calls:
            self._calling = last
            last.calls.append(call)
            for key in (("id", _client_id(call)), ("name", call.name), ("any", "")):
                if key not in self._waiting or self._waiting[key][0] is not last:
                    self._waiting[key] = last, deque()
                self._waiting[key][1].append(call)

    def add_result(
        self, call_id: str | None, parts: Sequence[Part], name: str | None = None
    ) -> None:
        text = Message("user", tuple(parts)).text
        keys = [("id", call_id), ("id", "")] if call_id else [("name", name or ""), ("any", "")]
        if call := next(filter(None, map(self._unanswered, keys)), None):
            self._results[call.id] = text
        elif call_id and self._answered.get(call_id) == text:
            return
        else:
            which = f" of {name}" if name else f" ({call_id})" if call_id else ""
            note = TextPart(f"[The result of an earlier tool call{which}]\n{text}")
            self._rounds.append(orphan := _Round("user", [note]))
            if call_id and call_id not in self._answered:
                self._orphans[call_id] = orphan, text
        if call_id:
            self._answered[call_id] = text
        # Templates take only text as a result, so images go in a user message.
        if images := [IncidentalImage(p.data) for p in parts if isinstance(p, ImagePart)]:
            self.add("user", images)

    def _unanswered(self, key: tuple[str, str]) -> CallPart | None:
        """Only an id reaches back past the last round of calls."""
        if key not in self._waiting:
            return None
        made_in, calls = self._waiting[key]
        while calls and (made_in is self._calling or (key[0] == "id" and key[1])):
            if (call := calls.popleft()).id not in self._results:
                made_in.is_answered = True
                return call
        return None

    @property
    def messages(self) -> tuple[Message, ...]:
        return self._messages(self._rounds)

    def split_prefix(self) -> tuple[tuple[Message, ...], Message | None]:
        """The messages, and a last one from the assistant for the reply to carry on."""
        if not self._rounds or (last := self._rounds[-1]).role != "assistant" or last.calls:
            return self.messages, None
        begun = Message("assistant", tuple(p for p in last.words if not isinstance(p, ImagePart)))
        messages = self._messages(self._rounds[:-1]) or (Message.of("user", ""),)
        return messages, begun if begun.text or begun.reasoning else None

    def _messages(self, rounds: list[_Round]) -> tuple[Message, ...]:
        for call in (call for each in rounds for call in each.calls):
            if call.id not in self._results and _client_id(call) in self._orphans:
                orphan, text = self._orphans.pop(_client_id(call))  # it came before its call
                orphan.words, self._results[call.id] = [], text
        merged: list[tuple[Role, list[Part]]] = []
        follows_calls = False
        for each in rounds:
            if not (each.words or each.calls):
                continue
            if not (follows_calls and each.role == "assistant"):
                merged.append((each.role, []))
            merged[-1][1].extend((*each.words, *each.calls, *self._results_of(each)))
            follows_calls = bool(each.calls)
        return tuple(Message(role, tuple(parts)) for role, parts in merged)

    def _results_of(self, calling: _Round) -> Iterator[ResultPart]:
        for call in calling.calls:
            if call.id in self._results:
                yield ResultPart(call.id, self._results[call.id])
