"""What the contenders are asked. Each round's first words differ, so that no cache has them."""

import random

from benchmarks.peers.contenders import Work

QUESTION = "What did the keeper do on the third day"
_PEOPLE = ("The keeper", "Her brother", "The pilot", "A fisherman", "The inspector", "The cook")
_DEEDS = ("mended", "painted", "counted", "carried up", "lost", "sold", "dried", "oiled")
_THINGS = ("the lamp", "two nets", "the old boat", "a box of wicks", "the fog bell", "the stairs")
_CODE = """def load_orders(path):
    orders = []
    with open(path, encoding="utf-8") as file:
        for line in file:
            name, count, price = line.strip().split(",")
            orders.append({"name": name, "count": int(count), "price": float(price)})
    return orders


def total(orders, tax=0.2):
    amount = sum(order["count"] * order["price"] for order in orders)
    return round(amount * (1 + tax), 2)


def largest(orders):
    if not orders:
        raise ValueError("there are no orders")
    return max(orders, key=lambda order: order["count"] * order["price"])


def report(path):
    orders = load_orders(path)
    print(f"{len(orders)} orders, worth {total(orders)}")
    print(f"The largest is from {largest(orders)['name']}")
"""


def _asked(turn: int, question: str, most_tokens: int, **more: float) -> Work:
    system = f"Session {turn}. You are a helpful assistant."
    return Work((("system", system), ("user", question)), most_tokens, turn, **more)


def pasted(turn: int, lines: int = 147) -> str:
    """By default about 2,000 tokens."""
    pick = random.Random(turn).choice
    days = (f"Day {n + 1}: {pick(_PEOPLE)} {pick(_DEEDS)} {pick(_THINGS)}." for n in range(lines))
    return "\n".join(days) + "\n\n"


def prose(turn: int, most_tokens: int = 96) -> Work:
    return _asked(turn, "Write a long story about a lighthouse keeper.", most_tokens)


def long_prompt(turn: int) -> Work:
    return _asked(turn, f"{pasted(turn)}{QUESTION}?", 24)


def at_depth(turn: int, tokens: int, most_tokens: int) -> Work:
    """A prompt of about that many of SmolLM2's tokens, and a greedy reply."""
    lines = round((tokens - 35) / (12.9 if tokens < 1000 else 13.5 if tokens < 4000 else 13.8))
    question = f"{pasted(turn, lines)}Write a long story about the pilot."
    return _asked(turn, question, most_tokens, temperature=0)


def edit(turn: int) -> Work:
    question = (
        f"```python\n{_CODE}```\n\nRepeat this code in full, with tax=0.25 in place of tax=0.2."
    )
    return _asked(turn, question, 220, temperature=0)
