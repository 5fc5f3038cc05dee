import random

import pytest

from backends.protocol.failure import HomespunError
from tests.support.reading import read, text_of

FONTS = (
    r"{\fonttbl{\f0 Arial;}{\f1\fcharset128 Mincho;}{\f2\fcharset2 Wingdings;}{\f3\fcharset0 A;}}"
)


def rtf(body):
    return rf"{{\rtf1\ansi\ansicpg1251\deff0{FONTS}{body}}}".encode("latin-1")


def form(kind, settings):
    return rf"{{\field{{\*\fldinst {kind} {{\*\formfield{{{settings}}}}}}}{{\fldrslt }}}}"


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (r"\'cc\'e8\'f0 {\f3 caf\'e9} {\f1 \'95\\\'93\'94}", "Мир café 表灯"),
        (r"\loch\f0\dbch\af1 \'93\'94", "灯"),
        (r"\u8364?5 {\uc2\u28783\'93\'94}\uc0\u-10179\u-8704 !", "€5 灯😀!"),
        ("a\\{b\\}\r\nc\\\nd", "a{b}c\n\nd"),
        (r"{\strike 900} {\striked1 800\striked0  450}{\deleted  0}", "~~900~~ ~~800~~ 450"),
        (r"10\super 6\nosupersub  H{\dn6 2}O", "10^(6) H_(2)O"),
        (r"{\f2 \'fe} " + form("FORMCHECKBOX", r"\fftype1\ffres0\ffdefres1"), "[x] [ ]"),
        (form("FORMCHECKBOX", r"\fftype1\ffres25\ffdefres1"), "[x]"),
        (form("FORMDROPDOWN", r"\fftype2\ffres1{\*\ffl first}{\*\ffl second}"), "second"),
        (r"{\field{\*\fldinst MERGEFIELD Rent}{\fldrslt 750}}", "750"),
        (r"a{\super\chftn{\footnote\pard\chftn  b}}", "a[^1]\n\n[^1]: b"),
        (r"a{\shp{\*\shpinst{\shptxt box\par}}{\shprslt box}}", "a\n\nbox"),
        (r"{\info{\title no}}{\*\unknown no}{\upr{no}{\*\ud{yes}}}", "yes"),
        (r"{\listtext\f2 \'a7\tab}a\par{\pntext 4.2\tab}b\par", "- a\n4.2 b"),
        (r"{\mmath{\*\moMath{\mnary{\mnaryPr{\mchr \u8721 ?}}{\me{\i{\mr x}}}}}}", "∑ x"),
    ],
)
def test_text_and_its_marks(body, text):
    assert text_of("a.rtf", rtf(body)) == text + "\n\n"


def test_cells_are_placed_by_their_edges():
    body = r"\trowd\clvmgf\cellx1000\cellx2000\cellx3000\intbl North\cell a\par b\cell c\cell\row"
    body += r"\trowd\clvmrg\cellx1010\cellx3000\intbl\cell wide\cell\row"
    body += r"\trowd\trleft2000\cellx3000\pard\intbl\itap2 p\nestcell q\nestcell"
    body += r"{\*\nesttableprops\trowd\cellx500\cellx900\nestrow}{\nonesttables\par}"
    body += r"\pard\intbl\cell\row\pard After"
    assert text_of("a.rtf", rtf(body)) == "North | a b | c\nNorth | wide |\n |  | p, q\n\nAfter\n\n"


def test_what_is_left_out_is_named():
    body = r"Seen{\v  unseen}{\*\shppict{\pict\bin3 }}{}}{\nonshppict{\pict 00}}"
    body += r"{\object{\*\objclass Word.Document.12}{\*\objdata 00}{\result{\pict 00}}}"
    reading = read("a.rtf", rtf(body))
    assert [section.text for section in reading.sections] == ["Seen\n\n"]
    assert reading.left_out == [
        "1 picture or drawing inside it.",
        "Its hidden text.",
        "Embedded in it: 1 Word file.",
    ]


@pytest.mark.parametrize(
    ("data", "problem"), [(rtf("{" * 300 + "}" * 300), "256 levels"), (rtf("{cut")[:-1], "damaged")]
)
def test_refusals(data, problem):
    with pytest.raises(HomespunError, match=problem):
        read("a.rtf", data)


def test_any_text_survives_escapes_and_groups():
    chance = random.Random(1)
    for _ in range(100):
        text = "".join(chance.choices("ab1{}\\'?éЖ灯😀", k=chance.randint(1, 20)))
        units = memoryview(text.encode("utf-16")[2:]).cast("h")
        forms = (r"\uc1\u%d?", r"{\uc0\u%d}", r"{\b\uc2\u%d\'3f?}", "\\uc1\\u%d\r\n?")
        body = "".join(chance.choice(forms) % unit for unit in units)
        assert text_of("a.rtf", rtf(body)) == text + "\n\n"
