import io

import pytest
from PIL import Image, ImageOps

from backends.protocol.failure import HomespunError
from desktop.documents.formats import pdf_page
from tests.support.pdfs import made, text
from tests.support.reading import INPUTS, text_of

LINES = (
    text(50, 500, "The first line") + text(50, 480, "may claim reim-") + text(50, 460, "bursement")
)


def ink(page, box=None):
    return ImageOps.invert(Image.open(io.BytesIO(page.png)).convert("L")).crop(box).getbbox()


@pytest.mark.parametrize("entries", ["", "/Rotate 90", "/Rotate 270/CropBox[20 300 400 580]"])
@pytest.mark.parametrize("turn", ["", "0 1 -1 0 600 300 cm "])
def test_a_box_surrounds_the_passage(entries, turn):
    page = pdf_page.render(made(turn + text(50, 500, "Harbour"), page=entries), 1, "Harbour", 600)
    [box] = page.boxes
    assert all(abs(edge - inked) < 10 for edge, inked in zip(box, ink(page), strict=True))


def test_each_line_of_a_passage_has_a_box():
    page = pdf_page.render(made("", LINES), 2, "[Page 2]\nclaim reimbursement\n\n", 600)
    assert page.pages == 2
    assert [(round(left, -1), round(bottom, -1)) for left, _, _, bottom in page.boxes] == [
        (70, 120),
        (50, 140),
    ]


@pytest.mark.parametrize(
    "passage", ["", "[Page 1]", "Nothing like the first thing is on this page"]
)
def test_a_passage_that_is_not_there_has_no_boxes(passage):
    assert pdf_page.render(made(LINES), 1, passage, 100).boxes == []


@pytest.mark.parametrize(
    ("name", "count"),
    [("superscript", 3), ("sparse-table", 3), ("annotations", 2), ("arabic-ligatures", 2)],
)
def test_the_readers_own_text_is_found(name, count):
    data = (INPUTS / f"pdf-{name}-a.pdf").read_bytes()
    page = pdf_page.render(data, 1, text_of("a.pdf", data), 300)
    assert len(page.boxes) == count
    assert all(ink(page, box) for box in page.boxes)


def test_a_fields_value_is_drawn():
    field = "<</Subtype/Widget/FT/Tx/T(a)/Rect[50 400 150 420]/V(Bergen)/DA(/Helv 12 Tf 0 g)>>"
    form = "/AcroForm<</Fields[10 0 R]/NeedAppearances true>>"
    page = pdf_page.render(
        made("", page="/Annots[10 0 R]", catalog=form, objects=[field]), 1, "", 600
    )
    assert ink(page, (50, 180, 150, 200))


def test_the_picture_is_as_wide_as_asked_within_a_limit(monkeypatch):
    monkeypatch.setattr(pdf_page, "LONGEST_SIDE", 400)
    pages = (pdf_page.render(made(LINES), 1, "", width) for width in (333, 10**9))
    assert [Image.open(io.BytesIO(page.png)).width for page in pages] == [333, 400]


@pytest.mark.parametrize("number", [0, 2])
def test_a_page_that_is_not_there_is_refused(number):
    with pytest.raises(HomespunError, match=f"has no page {number}"):
        pdf_page.render(made(LINES), number, "", 100)
