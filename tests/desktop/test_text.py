"""Text on its way in."""

import pytest

from backends.protocol.failure import HomespunError
from desktop.common.text_input import (
    ENCODINGS,
    decode_text,
    parse_number,
    parse_tokens,
    parse_whole_number,
    well_formed,
)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_as_people_save_it(encoding, line_end):
    text, guessed = decode_text(f"Réunion à Genève{line_end}5 €".encode(encoding), "It")
    assert (text, bool(guessed)) == ("Réunion à Genève\n5 €", encoding == "cp1252")


@pytest.mark.parametrize(
    ("note", "encoding", "reported"),
    [
        ("Le cœur a ses raisons. Où est passé l'été ? Déjà Noël.", "cp1252", "windows-1252"),
        ("你好，世界。今天天气很好。", "gbk", "gb18030"),
        ("我們明天上午十點開會，請大家準時參加。", "big5", "cp950"),
        ("Встреча завтра в десять часов утра.", "koi8-r", "koi8_r"),
        ("Zażółć gęślą jaźń", "iso8859-2", "iso8859_2"),
        ("Un café à emporter", "mac-roman", "mac_roman"),
        ("a line\n" * 100_000 + "Réunion à Genève", "cp1252", "windows-1252"),
        ("\x1b[31mred\x1b[0m +AGE-", "ascii", None),
        ('Write <meta charset="koi8-r"> for Привет', "utf-8", None),
        ("東京\n", "utf-16", None),
        ("", "utf-8", None),
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_a_note_is_read_rightly_and_a_guess_has_its_name_in_the_menu(note, encoding, reported):
    assert decode_text(note.encode(encoding), "It") == (note, reported)
    assert reported in (None, *ENCODINGS)


def test_padding_is_dropped():
    assert decode_text(b"old words\x1a\0\0\0", "It") == ("old words", None)


def test_a_chosen_encoding_must_fit_but_utf8_may_be_damaged():
    assert decode_text(b"K\xc3\xb6ln \xff", "It", "UTF-8")[0] == "Köln \ufffd"
    for encoding in ("ascii", "no-such"):
        with pytest.raises(HomespunError, match=f"cannot be read as {encoding}"):
            decode_text(b"\xff", "It", encoding)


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


def test_a_context_is_read_as_it_is_shown():
    typed = ("16k", " 16 K", "16,384", "1.5k", "1,5k", "1M")
    assert [parse_tokens(text) for text in typed] == [16384, 16384, 16384, 1536, 1536, 2**20]
    for text in ("k", "16kb", "-4k", "1e9k", "16,384k"):
        with pytest.raises(ValueError):
            parse_tokens(text)


def test_a_lone_surrogate_is_replaced():
    assert well_formed("a\udcff🦦") == "a\ufffd🦦"
