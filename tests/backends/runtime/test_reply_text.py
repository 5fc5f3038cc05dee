import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.runtime.reasoning_formats import REASONING_FORMATS, THINK_TAGS, reasoning_format_of
from backends.runtime.reply_text import ReplyText


def stream(pieces, stops=(), reasoning_open=False, reasoning_format=THINK_TAGS):
    """Each (answer, reasoning) that would be shown."""
    reply, shown = ReplyText(reasoning_format, reasoning_open, stops), []
    for piece in pieces:
        reply.add(piece if isinstance(piece, bytes) else piece.encode())
        shown.append(reply.take())
        if reply.stopped:
            break
    reply.finish()
    return [*shown, reply.take()]


def joined(*arguments, **options):
    return tuple("".join(part) for part in zip(*stream(*arguments, **options), strict=True))


def bytewise(text):
    return [bytes([byte]) for byte in text.encode()]


def test_characters_split_across_tokens_arrive_whole():
    assert joined(bytewise("Grüße 🦦 鱻")) == ("Grüße 🦦 鱻", "")


def test_half_a_character_at_the_limit_is_dropped():
    assert joined(bytewise("ok 🦦")[:-1]) == ("ok ", "")


def test_no_part_of_a_stop_is_ever_shown():
    shown = stream(["go HA", "LT N", "OW please"], ["HALT NOW"])
    assert [answer for answer, _ in shown] == ["go ", "", "", ""]


def test_held_text_is_released_once():
    assert [answer for answer, _ in stream(["The ", "end"], ["endgame"])] == ["The ", "", "end"]


def test_a_tag_split_in_the_middle_closes_reasoning():
    assert joined(["hm</th", "ink>42"], reasoning_open=True) == ("42", "hm")


@pytest.mark.parametrize(
    "text",
    ["find . -name a", "    indented\n\n", "<thin air", "Use <think> and </think> tags.", " "],
)
def test_an_answer_survives_as_it_is(text):
    assert joined(bytewise(text)) == (text, "")


def test_gaps_around_reasoning_go_but_an_indent_stays():
    assert joined(["\n<think>\n a\n\nb \n</think>\n\n    code"]) == ("    code", "a\n\nb")


def test_a_stop_string_does_not_cut_reasoning():
    assert joined(["<think>a.b</think>c.d"], ["."]) == ("c", "a.b")


@pytest.mark.parametrize(
    "output",
    [
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>42",
        "<|channel>thought\nhm<channel|>42",
        "[THINK]hm[/THINK]42",
        "<|START_THINKING|>hm<|END_THINKING|><|START_RESPONSE|>42<|END_RESPONSE|>",
        "Here are my reasoning steps:\nhm\n[BEGIN FINAL RESPONSE]\n42[END FINAL RESPONSE]",
        " to=self<|message|>hm<|eom|><|start|>assistant to=user<|message|>42",
        "<|think|>hm<|end|><|begin|>assistant<|content|>42",
        "<seed:think>hm</seed:think>\n42",
    ],
)
def test_each_familys_markers(output):
    assert joined(bytewise(output), reasoning_format=reasoning_format_of(output)) == ("42", "hm")


FRAGMENTS = st.sampled_from(["<think>", "</think>", "<", "/", "a", "ab", "b", " ", "\n", "é", "🦦"])
TEXTS = st.lists(FRAGMENTS, max_size=12).map("".join)


@given(TEXTS, st.lists(st.sampled_from(["ab", "aab", "b<", "\n\n", "a", "🦦 "])), st.booleans())
def test_how_text_is_cut_into_tokens_does_not_matter(text, stops, reasoning_open):
    assert joined(bytewise(text), stops, reasoning_open) == joined([text], stops, reasoning_open)


@given(st.text("abc ", max_size=20), st.lists(st.text("abc ", min_size=1, max_size=4), max_size=3))
def test_the_answer_ends_at_the_earliest_stop(text, stops):
    end = min([text.find(stop) for stop in stops if stop in text], default=len(text))
    assert joined(bytewise(text), stops)[0] == text[:end]


@pytest.mark.parametrize(
    "reasoning_format", REASONING_FORMATS, ids=lambda reasoning_format: reasoning_format.signature
)
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("parts", [("hm", "42"), ("hm", ""), ("", "42")])
def test_a_reply_that_is_written_out_again_splits_as_it_did(reasoning_format, is_open, parts):
    splitter = ReplyText(reasoning_format, is_open)
    splitter.add(reasoning_format.written(*parts, is_open).encode())
    splitter.finish()
    assert splitter.take() == parts[::-1]
