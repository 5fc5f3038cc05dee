"""Which orders of messages a template takes, and any chat put in such an order."""

from collections.abc import Iterable
from typing import NamedTuple

from backends.protocol.messages import Message, Role

_GREETING, _GO_ON, _NO_WORDS = "Hello.", "Go on.", "…"


class ChatShape(NamedTuple):
    system: bool = False
    late_system: bool = False
    repeats: bool = False  # two turns of one role
    greeting: bool = False  # the assistant speaks first
    no_user: bool = False
    last_reply: bool = False  # the assistant answers its own last turn

    def fitted(self, messages: Iterable[Message]) -> list[Message]:
        """A turn is added where one is missing, and turns that may not stand apart are merged."""
        turns: list[tuple[Role, list[Message]]] = []

        def add(role: Role, text: str) -> None:
            turns.append((role, [Message.of(role, text)]))

        said = [m for m in messages if m.role == "user" or m.text.strip() or m.calls]
        greets = self.greeting and (self.no_user or any(m.role == "user" for m in said))
        opening = True
        for message in said:
            role, folded = message.role, False
            if role == "system" and not (self.late_system if turns else self.system):
                role, folded = ("system" if opening and turns else "user"), True
            if role == "assistant" and opening and (not greets or message.calls):
                add("user", _GO_ON if message.calls else _GREETING)
            opening &= role == "system"
            last_role, last_calls = (turns[-1][0], turns[-1][1][-1].calls) if turns else (None, [])
            if last_calls and role == "user" and not self.repeats:
                add("assistant", _NO_WORDS)  # results must be answered
            merges = folded or not (self.repeats and self.system)
            if last_role != role or not merges or last_calls:
                turns.append((role, [message]))
            elif not message.calls:
                turns[-1][1].append(message)
            else:  # many templates leave out the words beside a call
                add("user", _GO_ON)
                turns.append((role, [message]))
        is_answered = turns and turns[-1][0] == "assistant" and not turns[-1][1][-1].calls
        if not turns or (opening and not self.no_user) or (is_answered and not self.last_reply):
            add("user", _GO_ON)
        return [_merged(role, group) for role, group in turns]


def _merged(role: Role, group: list[Message]) -> Message:
    if len(group) == 1:
        return Message(role, group[0].parts)
    return Message.of(role, "\n\n".join(message.text for message in group))
