import pytest

from backends.protocol.failure import HomespunError
from tests.support.pdfs import made, picture, stream, text
from tests.support.reading import read

PRICE = text(50, 500, "900 450")
OVER_900 = "/Rect[50 497 67 509]/QuadPoints[50 509 67 509 50 497 67 497]"
BESIDE = "/Rect[100 497 200 509]"
BOX = "/FT/Btn/Rect[35 498 45 508]/AP<</N<</Yes 11 0 R/Off 11 0 R>>>>"


def annotated(entries, content=PRICE, catalog=""):
    objects = [f"<</Type/Annot{entries}>>", stream("")]
    reading = read("a.pdf", made(content, page="/Annots[10 0 R]", catalog=catalog, objects=objects))
    return reading.sections[0].text.removeprefix("[Page 1]\n").strip(), reading.left_out


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (f"/Subtype/FreeText{BESIDE}/RC(<p>tea &amp; <b>milk</b></p>)", "900 450 tea & milk"),
        ("/Subtype/FreeText/Rect[50 550 150 562]/Contents(Draft)", "Draft\n900 450"),
        (f"/Subtype/Text{BESIDE}/T(Clerk)/Contents(Check)", "900 450\n[Comment by Clerk: Check]"),
        (f"/Subtype/Highlight{OVER_900}/Contents(Dear)", '900 450\n[Comment on "900": Dear]'),
        (f"/Subtype/StrikeOut{OVER_900}", "~~900~~ 450"),
        (f"/Subtype/Underline{OVER_900}", "900 450"),
        (f"/Subtype/Stamp{BESIDE}/Name/NotApproved", "900 450\n[Stamp: Not Approved]"),
    ],
)
def test_annotations_are_read(entries, expected):
    assert annotated(entries) == (expected, [])


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (f"/FT/Tx{BESIDE}/V(crowns)", "900 450 crowns"),
        ("/FT/Tx/Rect[50 400 150 412]/TU(Town)/V(Bergen)", "900 450\nTown: Bergen"),
        (f"/FT/Tx{BESIDE}", "900 450"),
        (f"/FT/Tx/Ff 8192{BESIDE}/V(secret)", "900 450 •••"),
        (f"/FT/Ch/Ff 131072{BESIDE}/Opt[[(1)(euros)][(2)(crowns)]]/V(2)", "900 450 crowns"),
        (f"{BOX}/V/Yes/AS/Yes", "[x] 900 450"),
        (f"{BOX}/V/Off/AS/Off", "[ ] 900 450"),
    ],
)
def test_a_fields_value_stands_in_its_place(entries, expected):
    form = "/AcroForm<</Fields[10 0 R]>>"
    assert annotated(f"/Subtype/Widget/T(f1){entries}", catalog=form) == (expected, [])


def test_a_field_is_read_when_its_form_has_been_lost():
    assert annotated(f"/Subtype/Widget/FT/Tx{BESIDE}/V(crowns)")[0] == "900 450 crowns"


@pytest.mark.parametrize(
    ("entries", "note"),
    [
        ("/Subtype/FreeText/F 2/Contents(secret)", "Hidden text on page 1."),
        ("/Subtype/Ink/InkList[[100 500 120 505]]", "What is drawn or stamped on page 1."),
        (
            "/Subtype/FileAttachment/FS<</F(costs.csv)/EF<</F 11 0 R>>>>",
            "Embedded in it: costs.csv.",
        ),
    ],
)
def test_an_annotation_that_is_not_read_is_named(entries, note):
    assert annotated(entries + BESIDE) == ("900 450", [note])


def test_a_scan_that_was_typed_on_is_still_a_scan():
    found = annotated(
        f"/Subtype/FreeText{BESIDE}/Contents({'B-417' * 30})", picture(0, 0, 600, 600)
    )
    assert found == ("B-417" * 30, ["Scanned, with no text to read: page 1."])


def test_a_portfolios_files_are_named():
    names = "".join(f"({name})<</F({name})/EF<</F 10 0 R>>>>" for name in ("a.pdf", "b.xlsx"))
    parts = {"catalog": f"/Collection<<>>/Names<</EmbeddedFiles<</Names[{names}]>>>>"}
    parts["objects"] = [stream("x")]
    assert read("a.pdf", made(PRICE, **parts)).left_out == ["Embedded in it: a.pdf, b.xlsx."]
    with pytest.raises(HomespunError, match="has no text") as refused:
        read("a.pdf", made("", **parts))
    assert "b.xlsx" in refused.value.failure.remedy
