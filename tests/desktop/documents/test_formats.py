import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from backends.protocol.failure import HomespunError
from desktop.documents import samples
from desktop.documents.formats import containers
from tests.support.containers import ole_of, zip_of
from tests.support.files import locked_pdf, pdf, picture, saved
from tests.support.reading import INPUTS, read, text_of

NOTES = {
    "cp932": "明日の会議は十時からです。\n資料を忘れないでください。\n",
    "euc_jp": "明日の会議は十時からです。\n",
    "windows-1252": "Réunion à Genève, 5 € par tête.\nÇa coûte cher.\n",
    "cp1251": "Встреча завтра в десять часов утра.\nНе забудьте документы.\n",
    "cp1250": "Spotkanie odbędzie się jutro w Łodzi.\nProszę wziąć książki i ołówek.\n",
    "gb18030": "明天上午十点开会，请大家准时参加。\n我们要讨论这个问题的解决方法。\n",
    "cp949": "내일 오전 열 시에 회의가 있습니다.\n자료를 잊지 마세요.\n",
    "utf-16": "Grüße 🦦\n東京\n",
    "utf-16-le": "Plain words, with no mark\nand é\n",
}


def image_of(data):
    return Image.open(io.BytesIO(read("a", data).images[0][1]))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", NOTES)
def test_notes_in_any_encoding_are_the_same_text(encoding, line_end):
    data = NOTES[encoding].replace("\n", line_end).encode(encoding)
    assert text_of("notes.txt", data) == NOTES[encoding]
    assert read("notes.txt", data).encoding == ("" if "utf" in encoding else encoding)


def test_a_guess_can_be_overruled_and_one_bad_byte_spoils_only_itself():
    assert text_of("a.txt", "café".encode("mac_roman"), "mac_roman") == "café"
    damaged = "Grüße aus Köln, schön".encode() + b"\xc3"
    assert text_of("a.txt", damaged) == "Grüße aus Köln, schön\ufffd"
    assert "Damaged characters" in read("a.txt", damaged).left_out[0]


@pytest.mark.parametrize("name", ["a.md", "a.csv", "a.py", "Makefile"])
@given(st.lists(st.sampled_from(["# T\n", "```\n", "a;b\t", "<b>", "\n", "é"])).map("".join))
def test_text_is_passed_on_exactly(name, text):
    assert text_of(name, f"x{text}".encode()) == f"x{text}"


def test_a_web_page_reads_as_it_looks():
    page = """<meta charset="iso-8859-2"><title>Łódź</title><style>p {}</style><script>1<2</script>
        <h2>Prices &amp; <i>more</i></h2><p>10<sup>3</sup> <del>5</del>   kg<br>each
        <ol start=3><li><p>one<li>two<ul><li>deep</ul></ol>
        <table><tr><th>a<th>b<th>c<tr><td colspan=2><p>wide<td>9</table><pre>if x:\n    y</pre>"""
    assert text_of("a.html", page.encode("iso-8859-2")) == (
        "Łódź\n\n## Prices & more\n\n10^(3) ~~5~~ kg\neach\n\n3. one\n\n4. two\n  - deep\n\n"
        "a | b | c\nwide |  | 9\n\nif x:\n    y\n\n"
    )
    assert text_of("a.html", b"<div>" * 100_000 + b"deep") == "deep\n\n"


def test_images_are_upright_opaque_modest_and_bare():
    for data in samples.images().values():
        assert image_of(data).getpixel((9, 9)) == pytest.approx((220, 30, 30), abs=8)
    sideways, exif = Image.new("RGB", (4000, 3000), "blue"), Image.Exif()
    sideways.paste("red", (0, 0, 2000, 3000))
    exif[0x0112], exif[0x010F] = 6, "Camera"
    upright = image_of(saved(sideways, "JPEG", exif=exif))
    assert (upright.size, upright.getpixel((500, 9))[0] > 200) == ((1025, 1366), True)
    assert not upright.getexif()
    for ink, ground in (("black", 255), ("white", 32)):
        logo = Image.new("RGBA", (40, 40))
        logo.paste(ink, (10, 10, 30, 30))
        assert image_of(saved(logo, "PNG")).getpixel((0, 0)) == (ground,) * 3
    assert image_of(saved(Image.new("I;16", (9, 9), 32896), "PNG")).getpixel((0, 0)) == (128,) * 3
    assert image_of(picture("red", (3000, 1))).size == (3000, 31)


def test_avif_is_a_picture_like_any_other():
    data = (INPUTS / "picture-avif-a.avif").read_bytes()
    assert image_of(data).size == Image.open(io.BytesIO(data)).size
    sideways, exif = Image.new("RGBA", (64, 32)), Image.Exif()
    sideways.paste("red", (0, 0, 32, 32))
    exif[0x0112] = 6
    upright = image_of(saved(sideways, "AVIF", exif=exif))
    assert upright.size == (32, 64)
    assert upright.getpixel((16, 8)) == pytest.approx((255, 0, 0), abs=12)
    assert upright.getpixel((16, 56)) == pytest.approx((255, 255, 255), abs=12)


def test_a_short_table_in_gbk_and_a_french_note_are_guessed_right():
    table = (INPUTS / "text-encoding-a.csv").read_bytes()
    assert text_of("a.csv", table) == "名称,数量\n苹果,3\n香蕉,12\n"
    note = "Chère sœur,\nLe dîner est à 20 h, près de l’hôtel. Ça coûte 12 €.\n"
    assert text_of("note.txt", note.encode("cp1252")) == note


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [("gb2312", "gbk", "朱镕基"), ("ISO-8859-1", "cp1252", "5 €"), ("Shift_JIS", "cp932", "①灯")],
)
def test_a_page_is_read_in_the_charset_that_it_declares(label, codec, text):
    page = f'<meta http-equiv=Content-Type content="text/html; charset={label}"><p>{text}'
    assert text_of("a.html", page.encode(codec)) == f"{text}\n\n"
    assert text_of("a.html", page.encode("utf-16")) == f"{text}\n\n"
    assert text_of("a.html", page.encode(), "utf-8") == f"{text}\n\n"


@pytest.mark.parametrize("label", ["ISO-8859-1", "windows-1251", "gb2312", "Shift_JIS"])
def test_utf_8_is_read_as_such_under_a_stale_declaration(label):
    text = "Café à 5 €, 東京"
    page = read("a.html", f"<meta charset={label}><p>{text}".encode())
    assert (page.sections[0].text, page.encoding) == (f"{text}\n\n", "")
    mail = f"Content-Type: text/plain; charset={label}\n\n{text}"
    assert text_of("a.eml", mail.encode()) == f"{text}\n\n"


def test_base64_is_cut_from_prose_and_cards_but_not_from_code():
    address = "data:image/png;base64," + "QUJD" * 20
    assert (
        text_of("a.svg", f'<image href="{address}"/>'.encode())
        == '<image href="data:image/png,…"/>'
    )
    assert text_of("a.js", address.encode()) == address
    card = read("a.vcf", b"PHOTO;ENCODING=b;TYPE=JPEG:QUJD\r\n QUJD\r\nFN:Mill\r\n")
    assert card.sections[0].text == "PHOTO;ENCODING=b;TYPE=JPEG:…\nFN:Mill\n"
    assert card.left_out == ["1 picture or drawing inside it."]


def test_a_seven_bit_charset_is_not_taken_for_ascii():
    page = "<meta charset=iso-2022-jp><p>灯台"
    assert text_of("a.html", page.encode("iso2022_jp")) == "灯台\n\n"


@pytest.mark.parametrize("name", samples.documents())
def test_each_sample_of_the_self_test_says_otter(name):
    assert "otter" in text_of(name, samples.documents()[name])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_that_is_only_named_xls_is_read_as_what_it_is(encoding):
    table = "\n<table><tr><td>Größe<td>9</table>"
    assert text_of("a.xls", table.encode(encoding)) == "Größe | 9\n\n"
    assert text_of("a.xls", "Größe\t9\n<p>\t1\n".encode(encoding)) == "Größe\t9\n<p>\t1\n"


def test_a_page_with_no_suffix_is_read_and_a_template_stays_source():
    page = b"<!DOCTYPE html><p>Hello"
    assert (text_of("saved", page), text_of("a.php", page)) == ("Hello\n\n", page.decode())


def test_a_picture_inside_markdown_is_named_and_not_spelled_out():
    reading = read("a.md", b"See ![map](data:image/png;base64," + b"iVBO" * 50 + b") here")
    assert reading.sections[0].text == "See ![map](data:image/png,…) here"
    assert reading.left_out == ["1 picture or drawing inside it."]


ODF = "application/vnd.oasis.opendocument."


@pytest.mark.parametrize(
    ("members", "kind"),
    [
        ({"mimetype": ODF + "text-template"}, "odt"),
        ({"mimetype": ODF + "presentation"}, "odp"),
        ({"mimetype": ODF + "spreadsheet\n"}, "ods"),
        ({"META-INF/container.xml": "application/oebps-package+xml"}, "epub"),
        ({"[Content_Types].xml": "", "xl\\workbook.xml": ""}, "xlsx"),
        ({"[Content_Types].xml": "vnd.ms-word.document.macroEnabled.main+xml"}, "docx"),
    ],
)
def test_a_zip_is_known_by_what_it_holds(members, kind):
    assert containers.zip_kind("a", zip_of(members)) == kind


REFUSED = {
    "locked.pdf": (locked_pdf, "password"),
    "locked.docx": (lambda: ole_of({"EncryptedPackage": b""}), "password"),
    "locked.odt": (
        lambda: zip_of({"mimetype": ODF + "text", "META-INF/manifest.xml": "<encryption-data/>"}),
        "password",
    ),
    "binary.xlsb": (lambda: zip_of({"xl/workbook.bin": ""}), "binary Excel"),
    "noise.xls": (lambda: bytes(range(256)), "damaged"),
    "cut.avif": (lambda: (INPUTS / "picture-avif-a.avif").read_bytes()[:99], "damaged"),
    "bomb.epub": (lambda: zip_of({"mimetype": "application/epub+zip" * 100}), "unpacks to"),
    "old.doc": (
        lambda: ole_of({"WordDocument": b"", "ObjectPool/Workbook": b""}),
        "old Office format",
    ),
    "cut.docx": (lambda: samples.documents()["a.docx"][:-30], "damaged"),
    "cut.png": (lambda: picture("red")[:60], "damaged"),
    "error-page.pdf": (lambda: b"<html>Not found</html>", "damaged"),
    "empty.txt": (lambda: b"", "is empty"),
    "blank.html": (lambda: b"<script>go()</script>", "has no text"),
    "program": (lambda: bytes(range(256)), "not text"),
    "noise.txt": (lambda: bytes(range(1, 256)), "not text"),
    "files.zip": (lambda: zip_of({"a": "b"}), "archive"),
    "bomb.xlsx": (lambda: zip_of({"a": bytes(2000)}), "unpacks to"),
    "long.pdf": (lambda: pdf(*["a"] * 5001), "5,001 pages"),
    "vast.png": (lambda: saved(Image.new("1", (12_000, 12_000)), "PNG"), "144 megapixels"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_refused_by_name(name, monkeypatch):
    make, reason = REFUSED[name]
    monkeypatch.setattr(containers, "LARGEST_UNPACKED", 1999)
    with pytest.raises(HomespunError, match=f"^{name} .*{reason}"):
        read(name, make())
