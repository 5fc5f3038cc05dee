import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.samples import code_reply, mixed_reply
from desktop.chat.repetition import is_looping
from desktop.chat.titles import usable_title


@given(st.text(min_size=1, max_size=300), st.integers(0, 300))
def test_any_passage_repeated_is_a_loop(passage, cut):
    text = mixed_reply(130) + passage * (5 + 800 // len(passage))
    assert is_looping(text[: len(text) - cut % len(passage)])


def test_ordinary_replies_are_no_loop():
    table = "".join(f"| {n} | yes | no | yes |\n" for n in range(300))
    song = "".join(
        f"Verse {n} goes here.\nLa la la, this is the chorus of the song.\n" for n in range(9)
    )
    for text in (mixed_reply(1000), code_reply(300), table, song, "-" * 120):
        assert not any(is_looping(text[:end]) for end in range(0, len(text), 37))


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ('Title: "Sea Otter Habits".', "Sea Otter Habits"),
        ("Title: **海獭的习性**", "海獭的习性"),
        ("Title: I do not know.", None),
        ("Title:", None),
        ("Title: Otters are small mammals that live in rivers and seas", None),
    ],
)
def test_only_a_short_title_that_is_about_the_message_is_taken(written, title):
    assert usable_title(written, "Tell me about sea otters (海獭)") == title
