"""A person's own text, and which way a text runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from desktop.markdown.blocks import GrowingMarkdown, split_blocks
from desktop.markdown.direction import is_right_to_left
from desktop.markdown.literal import inline_code, spans_of, thirds
from desktop.markdown.parser import to_html


def parts(text):
    return [(text[start:end], caption) for start, end, caption in spans_of(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\n\n```py\nx\n\n```\n\nb", [("a", None), ("x\n", "py"), ("b", None)]),
        ("````\n```\nx\n```\n````", [("```\nx\n```", "")]),
        ("see\n```sh\nls", [("see", None), ("ls", "sh")]),
        ("~~~js\nx\n~~~", [("x", "js")]),
    ],
)
def test_fenced_code_is_told_from_prose(text, expected):
    assert parts(text) == expected


@pytest.mark.parametrize(
    "text", ["# a *b*\n    c\n", "Title\n~~~~~\nx\n\nNext\n~~~~~\n", "```x``` y", "```\n```", "```"]
)
def test_all_else_stays_as_it_was_typed(text):
    assert parts(text) == [(text, None)]


def test_inline_code_needs_its_closing_backticks_on_the_same_line():
    text = "`a` ``b`c`` it`s\nnot` code"
    assert [text[start:end] for start, end, _ in inline_code(text)] == ["`a`", "``b`c``"]


@given(
    st.lists(st.sampled_from(["x", " ", "\n", "\n", "```", "~~~", "```py", "\r\n"])).map("".join)
)
def test_only_fences_and_blank_lines_are_left_out(text):
    shown = "".join(f"{caption or ''}{piece}" for piece, caption in parts(text))
    assert [each for each in shown if each.isalpha()] == [each for each in text if each.isalpha()]


@given(st.text("ab \n", min_size=1, max_size=40), st.integers(1, 400))
def test_a_fold_keeps_both_ends_short_and_loses_nothing(unit, times):
    text = unit * times
    if len(found := thirds(text)) == 1:
        assert (found, len(text) <= 2400) == ([(0, len(text))], True)
        return
    (start, a), (b, c), (d, end) = found
    assert (start, end, a <= b < c <= d) == (0, len(text), True)
    assert {text[a:b], text[c:d]} <= {"", "\n"}
    assert max(a, end - d) <= 700


@pytest.mark.parametrize(
    ("text", "flips"),
    [
        ("Python هي لغة برمجة", True),
        ("שלום means peace", False),
        ("استخدم `pip install some package`", True),
        ("1. 東京", False),
    ],
)
def test_most_words_decide_the_direction(text, flips):
    assert is_right_to_left(text) == flips


def test_a_list_keeps_its_side_also_while_it_grows():
    text, growing = "- مرحبا\n- NumPy\n- 12\n- pandas\n- Qt\n\nThe end", GrowingMarkdown()
    for end in range(len(text) + 1):
        blocks = growing.update(text[:end])
    assert blocks == split_blocks(text)
    assert [block.right_to_left for block in blocks] == [True] * 5 + [False]


def test_a_web_page_has_the_same_directions():
    page = to_html("| ID | الاسم | العمر |\n|-|-|-|\n| 1 | x | 2 |\n\n> - [x] שלום\n\nhello")
    for markup in ('<table dir="rtl">', '<blockquote dir="rtl">', '"rtl">☑', "<p>hello"):
        assert markup in page
