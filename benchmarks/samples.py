"""Made-up replies and chats, the same on every run."""

import random

from backends.protocol.messages import Message
from desktop.store.chats import Chats
from desktop.store.merge import merge
from desktop.store.records import Chat, ReplyDetails, SavedMessage, WholeChat

QUERIES = ("the", "ba", "kunta", "the of", '"to the"', "varzi", "bobobo dudu", "absent")
_COMMON = "the of and to a in is that it for on with as was be by at this from or have".split()  # noqa: SIM905
_SYLLABLES = [start + end for start in "bdfgklmnprstvz" for end in ("a", "e", "i", "o", "un", "är")]


def words(count: int, chance: random.Random) -> str:
    return " ".join(
        chance.choice(_COMMON)
        if chance.random() < 0.5
        else "".join(chance.choices(_SYLLABLES, k=chance.randint(1, 3)))
        for _ in range(count)
    )


def mixed_reply(word_count: int, seed: int = 0) -> str:
    """Sections of about 130 words, each with a heading, prose, a list, code and a table."""
    chance = random.Random(seed)
    return "".join(
        f"## {words(4, chance)}\n\n"
        + f"{words(40, chance)} **{words(3, chance)}** {words(30, chance)}.\n\n"
        + "".join(f"- {words(8, chance)}\n" for _ in range(3))
        + f"\n```python\ndef step_{n}(x):\n    return x * {n}  # {words(4, chance)}\n```\n\n"
        + f"| Name | Value |\n|---|--:|\n| {words(2, chance)} | {n} |\n\n"
        for n in range(max(1, word_count // 130))
    )


def code_reply(lines: int) -> str:
    body = (
        f'def step_{n}(x: int) -> str:\n    return f"{{x}} of {n}"  # a note\n\n'
        for n in range(lines // 3)
    )
    return f"```python\n{''.join(body)}```\n"


def add_chat(chats: Chats, name: str, length: int, seed: int = 0) -> str:
    chance, messages = random.Random(seed), []
    for n in range(length):
        is_reply = n % 2
        text = (
            f"{words(50, chance)}.\n\n- {words(8, chance)}\n- {words(8, chance)}"
            if is_reply
            else words(14, chance)
        )
        details = (
            ReplyDetails("sample", finish_reason="stop", tokens=90, tokens_per_s=50)
            if is_reply
            else None
        )
        message = Message.of("assistant" if is_reply else "user", text)
        messages.append(
            SavedMessage(
                f"{name}x{n}", f"{name}x{n - 1}" if n else None, message, details, 1.7e9 + seed
            )
        )
    merge(
        chats, WholeChat(Chat(name, words(4, chance), "", "", None, 1.7e9, 1.7e9 + seed), messages)
    )
    return name
