"""Text on its way in."""

import pytest

from backends.protocol.failure import HomespunError
from desktop.common.text_input import decode_text, parse_number, parse_whole_number, well_formed


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_as_people_save_it(encoding, line_end):
    text, guessed = decode_text(f"Genève{line_end}5 €".encode(encoding), "It")
    assert (text, bool(guessed)) == ("Genève\n5 €", encoding == "cp1252")


@pytest.mark.parametrize(
    ("data", "said"),
    [(b"\x89PNG\0\0\0\r", "not text"), (b"a" * 2**24, "16 MB")],
    ids=["binary", "huge"],
)
def test_what_is_not_a_message_is_refused(data, said):
    with pytest.raises(HomespunError, match=said):
        decode_text(data, "It")


def test_numbers_in_any_locale():
    assert [parse_number(text) for text in ("0,6", " 0.6", ",6", "6e-1")] == [0.6] * 4
    assert [parse_whole_number(text) for text in ("4096", "4.096", "4,096", "4 096")] == [4096] * 4
    for text in ("", "nan", "1,2,3", "1_0"):
        with pytest.raises(ValueError):
            parse_number(text)


def test_a_lone_surrogate_is_replaced():
    assert well_formed("a\udcff🦦") == "a\ufffd🦦"
