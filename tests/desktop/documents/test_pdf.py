import io

import pytest
from PIL import Image

from tests.support.files import pdf
from tests.support.pdfs import made, picture, rule, text
from tests.support.reading import INPUTS, read, text_of


def test_a_pdfs_scanned_pages_are_named_and_rendered():
    reading = read("a.pdf", pdf("First page", None, None, "Fourth page", None))
    assert [(each.place, each.text) for each in reading.sections] == [
        ("page 1", "[Page 1]\nFirst page\n\n"),
        ("page 4", "[Page 4]\nFourth page\n\n"),
    ]
    assert reading.left_out == ["Scanned, with no text to read: pages 2–3, 5."]
    assert [place for place, _ in reading.images] == ["page 2", "page 3", "page 5"]
    assert Image.open(io.BytesIO(reading.images[0][1])).getpixel((99, 99))[2] > 200


def page_text(*pages, **options):
    return text_of("a.pdf", made(*pages, **options)).removeprefix("[Page 1]\n").strip()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("superscript", "The sample held 10^(6) cells in 5 m^(2).\nThe fee is 40^(1) crowns."),
        ("sparse-table", "3 May | Transfer 81 | 250.00 |\n4 May | Transfer 82 |  | 90.00"),
        ("annotations", "Locker number: ____________ B-417"),
        ("arabic-ligatures", "السلام على الأولاد في الإدارة.\nلا توجد حافلات بعد الساعة 10 ليلا."),
        ("hyphen-search", "may claim reim-\nbursement within"),
    ],
)
def test_a_pdf_reads_as_it_looks(name, expected):
    reading = read("a.pdf", (INPUTS / f"pdf-{name}-a.pdf").read_bytes())
    assert expected in "".join(section.text for section in reading.sections)
    assert reading.left_out == []


@pytest.mark.parametrize("producer", ["chrome", "libreoffice"])
def test_real_programs_pdfs_read_alike(producer):
    reading = read("a.pdf", (INPUTS / f"pdf-mixed-{producer}.pdf").read_bytes())
    assert reading.sections[0].text.splitlines()[1:-1] == [
        "لا توجد حافلات (بعد الساعة 10:30) في Harbour Mill اليوم.",
        "המחיר הוא 1,250.75 שקל.",
        "He said שלום עולם to me.",
        "10^(6) of H_(2)O, ~~900 crowns~~ 450, un~~der~~lined here.",
        "[ ] Nuts [x] Fish",
        "Region | Item | In | Out",
        "North | Rope | 12 |",
        "North | Tar and pitch |  | 7",
        "A line of prose stands between these two tables.",
        "Date | Detail | Paid in | Paid out",
        "3 May | Transfer 81 | 250.00 |",
        "4 May | Transfer 82 |  | 90.00",
    ]
    assert reading.left_out == ["Hidden text on page 1."]


TEN = text(50, 500, "10")
STRUCK = text(50, 500, "900 450")
LOOKS = {
    "raised by text rise": ("BT /F 10 Tf 50 500 Td (10) Tj 4 Ts (6) Tj ET", "10^(6)"),
    "lowered": (text(50, 500, "H") + text(57.2, 498, "2", 7) + text(61.1, 500, "O"), "H_(2)O"),
    "raised, drawn last": (TEN + text(50, 480, "Next") + text(61, 504, "6", 7), "10^(6)\nNext"),
    "a footnote's number": (text(50, 504, "1", 7) + text(54, 500, "40 paid"), "^(1)40 paid"),
    "small, but level": (TEN + text(61.2, 500, "6", 7), "106"),
    "a drop cap": (text(50, 488, "O", 32) + text(75, 500, "nce upon"), "Once upon"),
    "a fraction": (
        text(50, 500, "Add")
        + text(72, 504, "1", 7)
        + text(72, 496, "2", 7)
        + rule(72, 502.5, 76, 502.5),
        "Add 1/2",
    ),
    "struck": (STRUCK + rule(50, 503, 67, 503), "~~900~~ 450"),
    "struck by a thin box": (STRUCK + "50 503 17 0.5 re f", "~~900~~ 450"),
    "underlined": (STRUCK + rule(50, 498.5, 67, 498.5), "900 450"),
    "on a chart's grid": (STRUCK + rule(10, 503, 400, 503), "900 450"),
    "an empty box": (text(50, 500, b"o", font="Z") + text(65, 500, "Tea"), "[ ] Tea"),
    "a tick on a box": (
        text(50, 500, b"o", font="Z") + text(65, 500, "Tea") + text(50, 500, b"4", font="Z"),
        "[x] Tea",
    ),
    "drawn boxes": (
        "50 499 9 9 re S 150 499 9 9 re S 50 499 m 59 508 l 50 508 m 59 499 l S "
        + text(65, 500, "Tea")
        + text(165, 500, "Milk"),
        "[x] Tea [ ] Milk",
    ),
    "a chart's key": ("q 1 0 0 rg 50 499 9 9 re B Q " + text(65, 500, "Tea"), "Tea"),
}


@pytest.mark.parametrize("name", LOOKS)
def test_what_the_look_of_text_means_is_kept(name):
    content, expected = LOOKS[name]
    assert page_text(content) == expected


@pytest.mark.parametrize(("code", "box"), [("\uf0fe", "[x]"), ("þ", "[x]"), ("\uf0a8", "[ ]")])
def test_a_wingdings_box_is_read(code, box):
    content = text(50, 500, "A", font="W") + text(65, 500, "Tea")
    assert page_text(content, glyphs=[code]) == f"{box} Tea"


@pytest.mark.parametrize(
    ("font", "code", "sign"),
    [("S", "m", "μ"), ("S", "\uf06d", "μ"), ("O", "m", "m"), ("O", "\uf0fe", "[x]")],
)
def test_a_symbol_fonts_untranslated_code_is_read_as_its_sign(font, code, sign):
    content = text(50, 500, "A", font=font) + text(65, 500, "Tea")
    assert page_text(content, glyphs=[code]) == f"{sign} Tea"


def test_a_letter_between_two_of_symbols_brackets_stays_latin():
    content = text(50, 500, "A", font="S") + text(55, 500, "x") + text(60, 500, "B", font="S")
    assert page_text(content, glyphs=["(", ")"]) == "(x)"


TURNS = {90: "0 1 -1 0 600 0", 180: "-1 0 0 -1 600 600", 270: "0 -1 1 0 0 600"}


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("is_shown_upright", [True, False])
def test_a_turned_page_reads_as_an_upright_one(turn, is_shown_upright):
    content = STRUCK + rule(50, 503, 67, 503) + text(86.2, 504, "2", 7) + text(50, 480, "Next line")
    content += text(50, 460, "secret", state="1 g")
    found = page_text(f"{TURNS[turn]} cm {content}", page=f"/Rotate {turn * is_shown_upright}")
    assert found == "~~900~~ 450^(2)\nNext line"


@pytest.mark.parametrize(
    ("first", "second", "elsewhere", "expected"),
    [
        ("claim reim\xad", "bursement now", "", "claim reimbursement now"),
        ("claim reim-", "bursement now", "Reimbursement", "claim reimbursement now"),
        ("please re-", "sign it", "", "please re-\nsign it"),
        ("please re-", "sign it", "resign or re-sign", "please re-\nsign it"),
        ("a well\xad", "known fact", "on 2020\xad01", "a well-\nknown fact"),
    ],
)
def test_a_broken_word_is_joined_only_where_that_is_safe(first, second, elsewhere, expected):
    glyphs = sorted(set(first + second + elsewhere))

    def line(y, words):
        return text(50, y, bytes(65 + glyphs.index(each) for each in words), font="G")

    found = page_text(line(500, first) + line(488, second), line(500, elsewhere), glyphs=glyphs)
    assert found.split("\n\n")[0] == expected


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (["ﺪ", "ﺟ", "ﻮ", "ﺗ", " ", "ﻻ"], "لا توجد"),
        (["د", "ج", "و", "ت", " ", "لا"], "لا توجد"),
        (["%", "1", "5", " ", "في"], "في 15%"),
        (["ב", " ", "1", ".", "5", " ", "א"], "א 1.5 ב"),
    ],
)
def test_right_to_left_glyphs_are_put_in_reading_order(shown, expected):
    assert (
        page_text(text(50, 500, bytes(range(65, 65 + len(shown))), font="G"), glyphs=shown)
        == expected
    )


SECRET = text(50, 400, "secret")
HIDDEN = {
    "invisible": text(50, 400, "secret", state="3 Tr"),
    "white": text(50, 400, "secret", state="1 g"),
    "white, over other text": text(50, 500, "secret", state="1 g"),
    "black on black": "40 390 90 30 re f " + SECRET,
    "covered": SECRET + "q 1 g 40 390 90 30 re f Q",
    "off the page": text(700, 400, "secret"),
    "tiny": text(50, 400, "secret", 1),
    "in a layer that is off": f"/OC /Layer BDC {SECRET} EMC",
    "invisible, over a blank picture": picture(40, 390, 90, 30)
    + text(50, 400, "secret", state="3 Tr"),
}


def test_a_line_that_runs_over_the_edge_is_read_whole():
    line = "Hold the green button for nine seconds. " * 6
    reading = read("a.pdf", made(text(50, 500, line.strip())))
    assert (reading.sections[0].text, reading.left_out) == (f"[Page 1]\n{line.strip()}\n\n", [])


@pytest.mark.parametrize("name", HIDDEN)
def test_hidden_text_is_left_out_and_named(name):
    layers = "/OCProperties<</OCGs[10 0 R]/D<</OFF[10 0 R]>>>>"
    content = HIDDEN[name] + " " + text(50, 500, "Plain to see")
    reading = read("a.pdf", made(content, catalog=layers, objects=["<</Type/OCG/Name(Notes)>>"]))
    assert reading.sections[0].text == "[Page 1]\nPlain to see\n\n"
    assert reading.left_out == ["Hidden text on page 1."]


RECOGNISED = "These words were recognised in a scan. " * 4
SEEN = {
    "white on dark": "10 390 580 30 re f " + text(20, 400, RECOGNISED, 7, state="1 g"),
    "over a scan": picture(0, 0, 600, 600) + text(20, 400, RECOGNISED, 7, state="3 Tr"),
    "under a scan": text(20, 400, RECOGNISED, 7) + picture(0, 0, 600, 600),
    "in a frame drawn later": text(20, 400, RECOGNISED, 7) + "5 5 590 590 re 9 9 582 582 re f*",
}


@pytest.mark.parametrize("name", SEEN)
def test_text_that_only_seems_hidden_is_read(name):
    reading = read("a.pdf", made(SEEN[name]))
    assert (reading.sections[0].text, reading.left_out) == (
        f"[Page 1]\n{RECOGNISED.strip()}\n\n",
        [],
    )
