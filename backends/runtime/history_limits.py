"""Finds, without rendering or tokenizing it, how much of a huge history cannot possibly fit."""

from collections.abc import Sequence

from backends.protocol.messages import CallPart, Message, ResultPart, TextPart

MOST_TURNS = 4_096  # in a prompt. Some templates take time that grows with its square.
MAX_CHARACTERS_PER_TOKEN = 24
TOKENS_AROUND_A_TURN = 4
_FEWEST_TOKENS_IN_A_TURN = 2


def turns_in(message: Message) -> int:
    """A call and its result are a turn each."""
    return max(1, 2 * sum(type(part) is CallPart for part in message.parts))


def words_in(message: Message) -> str:
    return "".join(
        str(part.arguments) if isinstance(part, CallPart) else part.text
        for part in message.parts
        if isinstance(part, TextPart | CallPart | ResultPart)
    )


def first_that_may_fit(messages: Sequence[Message], context: int) -> int:
    """With any earlier message, the rest would surely be too long."""
    turns = tokens = 0
    for at in reversed(range(len(messages))):
        turns += (more := turns_in(messages[at]))
        tokens += len(words_in(messages[at])) // MAX_CHARACTERS_PER_TOKEN
        tokens += more * _FEWEST_TOKENS_IN_A_TURN
        if turns > MOST_TURNS or tokens > context:
            return at + 1
    return 0
