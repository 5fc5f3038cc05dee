"""Rolling summaries of the turns that no longer fit the context.

The model is asked for notes in the chat itself, straight after those turns, so they are in the KV
cache already. New notes are added under the old, because a small model that rewrites a summary
loses its facts. Only a summary that has outgrown its room is condensed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Listener, Progress
from backends.protocol.messages import CallPart, ImagePart, Message, ResultPart, TextPart
from backends.protocol.requests import (
    ChatPrompt,
    Constraint,
    CountPart,
    CountPrompt,
    Generate,
    Outputs,
    reply_room,
)
from backends.protocol.sampling_params import Sampling
from desktop.chat.reply_writer import ReplyWriter
from desktop.inference.chat_runner import ChatRunner
from desktop.store.settings import Setting

SUMMARISES = Setting("chat.summarises", bool, True)

MOST_PARTS = 4  # at a time, or one message to a vast imported chat would wait for hours
_LONGEST, _SHORTEST = 1024, 48  # tokens of summary
_AROUND_A_CALL = 40  # tokens, roughly
_SAMPLING = Sampling(temperature=0.2)  # greedy sampling makes small models loop
_ASK = (
    "Stop here, and write notes on our conversation above, in its language, as a list of short "
    "sentences. Begin with the facts that I told you, with their exact names, numbers and dates, "
    "and what was decided. End with the topics that we covered. Add nothing that was not said."
)
_CONDENSE = (
    "{}\n\nAbove are notes on a conversation. Rewrite them as a shorter list, in their language. "
    "Keep every name, number, date and decision, and leave out the rest."
)
_START = "Notes:\n-"  # or a small model goes on with the chat instead
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_FIGURE = re.compile(r"\d[\d.,]*\d")
_LONGEST_TYPED = 400  # characters. A longer message was probably pasted.


@dataclass(frozen=True)
class _Piece:
    message: Message
    tokens: int
    end: int  # how many turns' messages are whole with it


def overflows(runner: ChatRunner, request: Generate, more: int, cancel: CancelToken) -> bool:
    """Whether, with `more` tokens, the engine would drop messages to leave room for the reply."""
    count = runner.process.run(CountPrompt(request), lambda _: None, cancel)
    return count + more + _reply_room(runner, request) > runner.info.context


def _reply_room(runner: ChatRunner, request: Generate) -> int:
    return min(request.max_tokens or runner.info.context, reply_room(runner.info.context))


class Summariser:
    """For one request that overflows. Positions count its messages after the system's."""

    def __init__(
        self,
        runner: ChatRunner,
        request: Generate,
        more: int,
        summary: str,
        listener: Listener,
        cancel: CancelToken,
    ) -> None:
        assert isinstance(request.prompt, ChatPrompt)
        self._runner, self._request, self._prompt = runner, request, request.prompt
        self._summary, self._listener, self._cancel = summary, listener, cancel
        self._system = list(takewhile(lambda each: each.role == "system", request.prompt.messages))
        self.turns = request.prompt.messages[len(self._system) :]
        self._opening = self._count_prompt(Message.of("user", "."))
        exchange = (Message.of(role, ".") for role in ("user", "assistant", "user"))
        self._around = (self._count_prompt(*exchange) - self._opening + 1) // 2  # a message
        self._sizes = [self._size(each) for each in self.turns]
        # For the summary and the turns that stay.
        self._free = runner.info.context - _reply_room(runner, request) - more
        self._free -= self._opening - self._count(summary)
        self._longest = max(_SHORTEST, min(_LONGEST, self._free // 4))
        self._done = self._steps = 0

    @property
    def question_fits(self) -> bool:
        """With the summary as it is, and with no other turn."""
        return self._opening + self._sizes[-1] < self._runner.info.context

    def cut(self) -> int:
        """Where the turns that stay begin. It frees much, so the next cut is many turns away."""
        starts = [at for at, each in enumerate(self.turns) if at and each.role == "user"]
        if not starts or self._free < 2 * _SHORTEST:
            return 0
        before = [0, *accumulate(self._sizes)]
        # "Make that shorter" needs the last reply word for word, so that may take more.
        rooms = dict.fromkeys(starts, self._free // 3)
        rooms |= dict.fromkeys(starts[-2:], self._free - self._longest)
        return next((at for at in starts if before[-1] - before[at] <= rooms[at]), starts[-1])

    def run(self, cut: int, verbatim: str, keep: Callable[[int, str], object]) -> None:
        """`keep` is given each summary with how many messages it covers, so Stop loses little.

        `verbatim` is what the person wrote of the summary so far.
        """
        parts, text = self._parts(cut), self._summary
        skipped = parts[1 : max(1, len(parts) - MOST_PARTS + 1)]
        parts = [parts[0], *parts[1 + len(skipped) :]]
        self._steps = len(parts)
        for self._done, part in enumerate(parts):
            if self._done == 1 and skipped:
                count = skipped[-1][-1].end - parts[0][-1].end
                text += f"\n- [{count:,} messages here were not summarised.]"
            asked = [*(piece.message for piece in part), Message.of("user", _ASK)]
            if not (
                notes := self._write(_without_project(self._with(asked)), self._notes_length(part))
            ):
                return
            lines, known = [*notes.splitlines(), *self._quotes(part, notes)], text.splitlines()
            new = [line for line in dict.fromkeys(lines) if line not in known]
            text = self._within_room("\n".join([text, *new]).strip(), verbatim)
            if (end := part[-1].end) and self.turns[end].role == "user":
                keep(end, text)

    def _quotes(self, part: list[_Piece], notes: str) -> Iterator[str]:
        """The person's own sentences with figures that the notes lack: small models lose codes."""
        asked = (piece.message for piece in part if piece.message.role == "user")
        typed = (Message("user", each.parts[-1:]).text for each in asked)
        short = (text for text in typed if len(text) <= _LONGEST_TYPED)
        room = self._longest // 4
        for sentence in (each.strip() for text in short for each in _SENTENCE_END.split(text)):
            is_lost = any(figure not in notes for figure in _FIGURE.findall(sentence))
            if is_lost and not sentence.endswith(("?", "？")):
                quote = f"- The user said: {sentence}"
                if (size := self._count(quote)) <= room:
                    room -= size
                    yield quote

    def _notes_length(self, part: list[_Piece]) -> int:
        """It follows what was said, without the passages and files that came with it."""
        messages = (piece.message for piece in part)
        said = (Message(m.role, m.parts[-1:]) if m.role == "user" else m for m in messages)
        return min(self._longest // 2, _SHORTEST + sum(map(self._size, said)) // 3)

    def _within_room(self, text: str, verbatim: str) -> str:
        rest = text.removeprefix(verbatim).strip()
        room = max(self._longest - self._count(verbatim), self._longest // 2)
        if self._count(rest) <= room:
            return text
        asked = Message.of("user", _CONDENSE.format(rest))
        prompt = ChatPrompt((asked,), self._prompt.think and False, self._prompt.template)
        return f"{verbatim}\n{self._write(prompt, room * 2 // 3) or rest}".strip()

    def _parts(self, cut: int) -> list[list[_Piece]]:
        """Each fits the context. It ends with a reply, unless one turn is longer than that."""
        asking = self._opening + self._count(_ASK + _START) + 2 * self._around
        room = max(self._runner.info.context - asking - self._longest // 2, _SHORTEST)
        parts: list[list[_Piece]] = [[]]
        used = 0
        for piece in self._pieces(cut, room):
            if parts[-1] and used + piece.tokens > room:
                last = parts[-1][-1]
                moves = parts[-1][1:] and last.message.role == "user"
                parts.append(
                    [parts[-1].pop()] if moves and last.tokens + piece.tokens <= room else []
                )
                used = sum(each.tokens for each in parts[-1])
            parts[-1].append(piece)
            used += piece.tokens
        return parts

    def _pieces(self, cut: int, room: int) -> Iterator[_Piece]:
        for at, (message, size) in enumerate(zip(self.turns[:cut], self._sizes, strict=False)):
            if size <= room:
                yield _Piece(message, size, at + 1)
                continue
            words = _words(message) or "…"
            step = max(1, len(words) * room * 3 // 4 // size)  # its density may vary
            for start in range(0, len(words), step):
                is_last = start + step >= len(words)
                piece = Message.of(message.role, words[start : start + step])
                yield _Piece(piece, self._size(piece), at + is_last)

    def _with(self, turns: Sequence[Message]) -> ChatPrompt:
        think = self._prompt.think and False  # None stays, for a model that cannot think
        return replace(self._prompt, messages=(*self._system, *turns), think=think)

    def _write(self, prompt: ChatPrompt, most_tokens: int) -> str:
        request = replace(
            self._request,
            prompt=replace(prompt, drops_messages=False),
            sampling=_SAMPLING,
            seed=0,
            repeatable=False,
            max_tokens=most_tokens,
            stop=(),
            prefix=Message.of("assistant", _START),
            constraint=Constraint(),
            outputs=Outputs(),
            prefix_cache=None,
        )
        writer, furthest = ReplyWriter(self._runner, request), 0.0

        def follow(event: Event) -> None:
            """Prefill is the first half of a step. Four characters make about a token."""
            nonlocal furthest
            if isinstance(event, Progress) and event.total:
                furthest = max(furthest, event.done / event.total / 2)
            elif isinstance(event, Delta) and writer.text != _START:
                furthest = max(furthest, min(0.99, 0.5 + len(writer.text) / most_tokens / 8))
            done = int(100 * (self._done + furthest))
            self._listener(Progress("summary", done, 100 * self._steps))

        done = writer.run(follow, self._cancel)
        self._cancel.check()  # a reply that is stopped ends with what it has
        lines = [line.rstrip() for line in writer.text.splitlines()[1:] if line.strip(" -")]
        return "\n".join(lines[:-1] if done.finish_reason == "length" and lines[1:] else lines)

    def _size(self, message: Message) -> int:
        images = (self._measure(part) for part in message.parts if isinstance(part, ImagePart))
        around = self._around + _AROUND_A_CALL * len(message.calls)
        return self._count(_words(message)) + sum(images) + around

    def _count_prompt(self, *turns: Message) -> int:
        request = replace(self._request, prompt=self._with(turns))
        return self._runner.process.run(CountPrompt(request), lambda _: None, self._cancel)

    def _count(self, text: str) -> int:
        return self._measure(TextPart(text)) if text else 0

    def _measure(self, part: TextPart | ImagePart) -> int:
        return self._runner.process.run(CountPart(part), lambda _: None, self._cancel)


def _without_project(prompt: ChatPrompt) -> ChatPrompt:
    """It costs a second prefill, but a small model would take its notes from the files."""
    if not prompt.shared_parts:
        return prompt
    system, *turns = prompt.messages
    own = system.parts[prompt.shared_parts :]
    return replace(prompt, messages=(*[Message("system", own)] * bool(own), *turns), shared_parts=0)


def _words(message: Message) -> str:
    return "\n".join(
        f"{part.name}({part.arguments})" if isinstance(part, CallPart) else part.text
        for part in message.parts
        if isinstance(part, TextPart | CallPart | ResultPart)
    )
