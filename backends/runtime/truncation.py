"""Where a history that outgrows the context is cut. What cannot possibly fit is never rendered."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from backends.protocol.messages import CallPart, Message, ResultPart, TextPart

MOST_TURNS = 4_096  # in a prompt. Some templates take time that grows with its square.
MAX_CHARACTERS_PER_TOKEN = 24
_TOKENS_AROUND_A_TURN, _TOKENS_AROUND_A_CALL = 4, 40  # roughly
_FEWEST_TOKENS_IN_A_TURN = 2


def turns_in(message: Message) -> int:
    """A call and its result are a turn each."""
    return max(1, 2 * sum(type(part) is CallPart for part in message.parts))


def tokens_around(message: Message) -> int:
    return _TOKENS_AROUND_A_TURN + _TOKENS_AROUND_A_CALL * (turns_in(message) // 2)


def words_in(message: Message) -> str:
    return "".join(
        str(part.arguments) if isinstance(part, CallPart) else part.text
        for part in message.parts
        if isinstance(part, TextPart | CallPart | ResultPart)
    )


def _first_that_may_fit(messages: Sequence[Message], context: int) -> int:
    """With any earlier message, the rest would surely be too long."""
    turns = tokens = 0
    for at in reversed(range(len(messages))):
        turns += (more := turns_in(messages[at]))
        tokens += len(words_in(messages[at])) // MAX_CHARACTERS_PER_TOKEN
        tokens += more * _FEWEST_TOKENS_IN_A_TURN
        if turns > MOST_TURNS or tokens > context:
            return at + 1
    return 0


class Truncation:
    def __init__(self, context: int, size: Callable[[Message], int]) -> None:
        self._context, self._size = context, size

    def candidates(
        self, history: Sequence[Message], drops_turns: bool, drops_rounds: bool
    ) -> Iterator[tuple[int, Sequence[Message]]]:
        """How many old messages are left out, and what is kept. The longest comes first."""
        turns = [
            at for at, each in enumerate(history) if at and each.role == "user" and drops_turns
        ]
        for cut in self._cuts(history, turns):
            yield cut, history[cut:]
        if drops_turns and drops_rounds:  # an agent's whole work may be one turn
            last = turns[-1] if turns else 0
            task = [each for each in history[last : last + 1] if each.role == "user"]
            rounds = [r for each in history[last + len(task) :] for r in each.rounds if r.parts]
            for cut in filter(None, self._cuts(rounds, range(1, len(rounds)))):
                yield last, [*task, *rounds[cut:]]

    def _cuts(self, messages: Sequence[Message], starts: Sequence[int]) -> Iterator[int]:
        """Cuts fall a third of the context apart, and depend only on the messages before them.

        So the next turns cut at the same place, and the cache stays useful.
        """
        hopeless, last = _first_that_may_fit(messages, self._context), max(starts, default=0)
        if hopeless <= 0 < last:
            yield 0
        if hopeless < last:
            last_cut = base = hopeless - hopeless % MOST_TURNS  # which seldom moves
            sizes = [0, *accumulate(map(self._size, messages[base:]))]
            turns = [0, *accumulate(map(turns_in, messages[base:]))]
            for start in (at for at in starts if base < at < last):
                here, before = start - base, last_cut - base
                if (
                    sizes[here] - sizes[before] >= self._context // 3
                    or turns[here] - turns[before] >= MOST_TURNS // 3
                ):
                    last_cut = start
                    # Skip cuts that plainly leave too much, or a long chat is rendered for each.
                    if start >= hopeless and sizes[-1] - sizes[here] < 1.5 * self._context:
                        yield start
        if hopeless <= last or sum(map(turns_in, messages[last:])) == 1:
            yield last
