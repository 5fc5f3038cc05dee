"""What is spoken of a reply."""

import pytest

from desktop.speech.sentences import sentences

SPOKEN = {
    "# Plan\n\nIt is **very** easy. Ask Dr. Lee, e.g. at 3.5 p.m. today! Why?": [
        "Plan",
        "It is very easy.",
        "Ask Dr. Lee, e.g. at 3.5 p.m. today!",
        "Why?",
    ],
    "Run this:\n\n```python\nprint('Hi. There')\n```\n\nThen `ls` it.": [
        "Run this:",
        "Code block.",
        "Then ls it.",
    ],
    "1. One 😀\n2. See [the docs](https://a.test/x) or https://www.b.test/y?z=1.\n\n---": [
        "One",
        "See the docs or b.test.",
    ],
    "| Name | Kg |\n|---|---|\n| Cat | 4 |": ["Name, Kg", "Cat, 4"],
    "So $x$ is $\\frac{a}{b}$.\n\n$$\ne^x\n$$\n\n> ~~900~~ 450, or 2 * 3": [
        "So x is formula.",
        "Formula.",
        "450, or 2 * 3",
    ],
    "**First one. Second one.** Third.": ["First one.", "Second one.", "Third."],
    "你好。今天好吗？很好": ["你好。", "今天好吗？", "很好"],
}


@pytest.mark.parametrize("markdown", SPOKEN)
def test_markup_is_not_spoken_and_nothing_said_early_is_taken_back(markdown):
    assert sentences(markdown) == (spoken := SPOKEN[markdown])
    for end in range(len(markdown) + 1):
        early = sentences(markdown[:end], is_whole=False)
        assert early == spoken[: len(early)], markdown[:end]
    assert len(early) == len(spoken) - 1
