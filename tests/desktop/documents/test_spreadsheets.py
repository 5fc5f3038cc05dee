import datetime
import io
import random
import struct
import uuid
import zipfile

import olefile
import openpyxl
import pytest

from backends.protocol.failure import HomespunError
from desktop.documents.formats.sheets import activex, cells, ods, xls, xlsx
from desktop.documents.formats.sheets.cells import Area, Budget, Cell, Sheet
from desktop.documents.formats.sheets.layout import Layout
from tests.support.files import saved
from tests.support.reading import INPUTS, read, text_of

# One workbook, which LibreOffice saved in each format.
KINDS = """\
[Sheet: Values]
Kind,Value
Francs,CHF 1210.456
Reais,R$ 450
Zloty,-380 zł
Kroner,1900 kr
Owed,-$75.5
Nil,$0
Red,-3
Mass,2.5 kg
Millions,1.234567M
Share,7.5%
Post code,01234-5678
Phone,(202) 555-0143
Id,00042
Day,2026-02-01
Moment,2026-02-01 13:30:00
Time,13:30:00
Hours,36:00:00
Half,1.5
Tiny,1.5e-07
Secret
Secret word
Room,Room B
Answer,Yes
True,TRUE
Error,#DIV/0!
Sum,5

[Sheet: Layout]
Studio hours
Team,Member,Hours
Kiln,P1,5 [Comment: Ask about overtime]
Kiln,P3,2

~~900~~,~~900~~ 450
10^(6),H_(2)O
[x],"a,""b\"""
Shellfish [x] avoid
Nuts [ ] avoid
[Text box: Prices exclude tax]
[Page header or footer: Confidential]

[Sheet: Old, hidden]
Stale

[Sheet: Blank]
x

"""


def sample(name):
    return (INPUTS / name).read_bytes()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for path, text in parts.items():
            archive.writestr(path, text)
    return file.getvalue()


def relationships(*kinds):
    each = (
        f'<Relationship Id="{kind}" Type="x/{kind}" Target="/xl/{kind}.xml"/>' for kind in kinds
    )
    return f"<Relationships>{''.join(each)}</Relationships>"


def workbook(rows, after="", settings="", state="visible", **parts):
    """Each keyword is a part, named for its relationship."""
    sheet = f'<sheets><sheet name="S" state="{state}" id="worksheet"/></sheets>'
    parts["worksheet"] = f"<worksheet><sheetData>{rows}</sheetData>{after}</worksheet>"
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "xl/workbook.xml": f"<workbook>{settings}{sheet}</workbook>",
            "xl/_rels/workbook.xml.rels": relationships(*parts),
            "xl/_rels/worksheet.xml.rels": relationships(*parts),
            **{f"xl/{kind}.xml": text for kind, text in parts.items()},
        }
    )


def opendocument(rows):
    content = f'<document-content><table name="S">{rows}</table></document-content>'
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "content.xml": content})


def old_workbook(change):
    """The XLS sample, with its stream changed in place."""
    with olefile.OleFileIO(file := io.BytesIO(sample("sheet-kinds.xls")), write_mode=True) as ole:
        ole.write_stream("Workbook", change(ole.openstream("Workbook").read()))
        return file.getvalue()


def lines(data):
    return text_of("a", data).strip().splitlines()[1:]


def test_excel_keeps_what_cells_mean():
    book = openpyxl.Workbook()
    book.active.append([0.075, 1234, 0.1 + 0.2, datetime.date(2026, 2, 1), None, "a,b", "=A1*2", 5])
    for cell, shown in (("A1", "0.0%"), ("B1", "00000"), ("H1", "[$€-407]0.00")):
        book.active[cell].number_format = shown
    (hidden := book.create_sheet("Old")).append([True])
    hidden.sheet_state = "hidden"
    assert text_of("a.xlsx", saved(book)) == (
        '[Sheet: Sheet]\n7.5%,01234,0.3,2026-02-01,,"a,b",=A1*2,€5\n\n'
        "[Sheet: Old, hidden]\nTRUE\n\n"
    )


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "xlsx-currency-a.xlsx",
            ["City,Hotel", "Zurich,CHF 210", "Krakow,380 zł", "Recife,R$ 450", "Oslo,kr 1900"],
        ),
        ("xlsx-merged-a.xlsx", ["Team,Member,Hours", "Kiln,P1,5", "Kiln,P2,7", "Glaze,P3,2"]),
        ("xlsx-loose-xml-a.xlsx", ["Item,Stock", "Lantern,52"]),
        ("strict-ooxml-a.xlsx", ["Item,Stock", "Lantern,52"]),
    ],
)
def test_files_that_were_misread(name, rows):
    assert lines(sample(name)) == rows


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_every_format_reads_alike(suffix):
    reading = read("a", sample(f"sheet-kinds.{suffix}"))
    assert "".join(section.text for section in reading.sections) == KINDS
    assert [(section.place, section.heading) for section in reading.sections[:3]] == [
        ("sheet Values", "Kind,Value"),
        ("sheet Layout", "Team,Member,Hours"),
        ("sheet Old, hidden", "Stale"),
    ]
    assert reading.left_out == [
        "2 hidden values in sheet Values.",
        "Hidden or filtered out in sheet Layout: row 4 and column C."
        " Show them and save to include them.",
        "1 chart, 1 conditional format, 1 picture in sheet Layout.",
    ]
    assert reading.cautions == ["Its hidden sheets are included, and marked as hidden: Old."]


@pytest.mark.parametrize("module", [xlsx, xls, ods])
def test_cells_are_typed_and_include_hidden_ones(module):
    data = sample(f"sheet-kinds.{module.__name__.rpartition('.')[2]}")
    values, layout, *_ = module.sheets(data, Budget("a"))
    by_name = {row[0].value: row[1].value for row in values.rows.values()}
    assert [by_name[name] for name in ("Owed", "Day", "Time", "Hours", "Error")] == [
        -75.5,
        datetime.date(2026, 2, 1),
        datetime.time(13, 30),
        datetime.timedelta(hours=36),
        cells.Error("#DIV/0!"),
    ]
    assert layout.rows[3][2].value == 111


def test_a_very_hidden_sheet_is_marked():
    assert text_of("a", workbook("<row><c><v>1</v></c></row>", state="veryHidden")).startswith(
        "[Sheet: S, hidden]"
    )


def test_strings_lose_their_phonetic_guides_and_escapes():
    guided, escaped = "<t>灯台</t><rPh><t>トウダイ</t></rPh>", "<t>a_x0009_b_x005F_x0041_</t>"
    strings = f"<sst><si>{guided}</si><si>{escaped}</si></sst>"
    row = '<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>'
    assert lines(workbook(row, sharedStrings=strings)) == ["灯台,a\tb_x0041_"]


def test_a_string_that_is_missing_costs_only_its_cell():
    cells = '<row><c t="s"><v> 0</v></c><c t="s"><v>7</v></c></row>'
    data = workbook(cells, sharedStrings="<sst><si><t>Kiln</t></si></sst>")
    assert (lines(data), read("a", data).left_out) == (["Kiln"], ["1 missing value in sheet S."])


def test_dates_from_1904_and_in_iso():
    styles = '<styleSheet><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>'
    row = '<row><c s="1"><v>44592</v></c><c t="d"><v>2026-02-01T08:59:59.9999997</v></c></row>'
    data = workbook(row, settings='<workbookPr date1904="true"/>', styles=styles)
    assert lines(data) == ["2026-02-01,2026-02-01 09:00:00"]


def test_a_check_box_in_a_cell():
    box = "<xf><extLst><ext><xfComplement/></ext></extLst></xf>"
    row = "".join(f'<c s="{s}" t="b"><v>{v}</v></c>' for s, v in ("11", "10", "01"))
    styles = f"<styleSheet><cellXfs><xf/>{box}</cellXfs></styleSheet>"
    assert lines(workbook(f"<row>{row}</row>", styles=styles)) == ["[x],[ ],TRUE"]


def test_a_check_box_goes_in_the_row_that_it_mostly_covers():
    shape = """<xml><shape><textbox><div>Egg<br>
      free</div></textbox><ClientData ObjectType="Checkbox">
      <Anchor>1, 0, 0, 17, 2, 9, 2, 1</Anchor><Checked>1</Checked></ClientData></shape></xml>"""
    rows = '<row><c><v>1</v></c></row><row><c><v>2</v></c><c t="b"><v>1</v></c></row>'
    assert lines(workbook(rows, vmlDrawing=shape)) == ["1", "2,[x] Egg free"]
    grouped = shape.replace("Anchor", "Other")
    assert lines(workbook(rows, vmlDrawing=grouped))[-1] == "[Text box: [x] Egg free]"


def test_an_activex_check_box():
    kind = uuid.UUID("8bd21d40-ec42-11ce-9e0d-00aa006002f3").bytes_le
    present = sum(1 << bit for bit in (6, 8, 22, 23))  # its style, size, value and caption
    data = kind + struct.pack("<4xQB3xII8x4s", present, 4, 1 << 31 | 1, 4, b"1")
    assert activex.check_box(data + "灯台".encode("utf-16-le")) == (True, "灯台")
    assert activex.check_box(bytes(16) + data[16:]) is None


def test_an_activex_check_box_stored_as_properties():
    control = """<ocx classid="{8BD21D40-EC42-11CE-9E0D-00AA006002F3}">
      <ocxPr name="Value" value="1"/><ocxPr name="Caption" value="Nuts"/></ocx>"""
    shape = """<xml><shape id="Box" spid="_x0000_s7"><ClientData ObjectType="Pict">
      <Anchor>1, 0, 0, 0, 1, 9, 0, 15</Anchor></ClientData></shape></xml>"""
    listed = '<controls><control shapeId="7" id="control"/></controls>'
    assert lines(workbook("", listed, control=control, vmlDrawing=shape)) == [",[x] Nuts"]


def test_an_ods_check_box_on_the_page_goes_in_the_row_under_it():
    style = '<style family="table-row" name="r"><table-row-properties row-height="1cm"/></style>'
    box = '<forms><checkbox id="b" current-state="checked"/></forms>'
    shape = '<shapes><control control="b" x="0cm" y="18mm" height="0.3in"/></shapes>'
    rows = '<table-row style-name="r" number-rows-repeated="4"><table-cell><p>a</p></table-cell>'
    data = opendocument(
        f"<automatic-styles>{style}</automatic-styles>{box}{shape}{rows}</table-row>"
    )
    assert lines(data) == ["a", "a", "a [x]", "a"]


def test_an_xls_from_before_containers():
    start, end = struct.pack("<5H", 0x409, 6, 0, 0x10, 0), struct.pack("<HH", 0x0A, 0)
    number = struct.pack("<5Hd", 0x203, 14, 0, 1, 0, 2.5)
    assert text_of("a.xls", start + number + end) == "[Sheet: Sheet 1]\n,2.5\n\n"


def test_a_thread_is_read_once_with_its_authors():
    reply = '<threadedComment ref="A1" personId="{0}"><text>{1}</text></threadedComment>'
    note = '<comment ref="{0}" authorId="0"><text><t>{1}</t></text></comment>'
    notes = note.format("A1", "Twin") + note.format("B1", "Tax: Due")
    data = workbook(
        "<row><c><v>1</v></c></row>",
        person='<all><person id="a" displayName="Sales"/><person id="b" displayName="Tax"/></all>',
        threadedComment=f"<all>{reply.format('a', 'Net?')}{reply.format('b', 'Yes')}</all>",
        comments=f"<all><author>Tax</author>{notes}</all>",
    )
    assert lines(data) == ["1 [Comment by Sales: Net?] [Comment by Tax: Yes],[Comment by Tax: Due]"]


def test_embedded_files_and_pictures_in_cells_are_named():
    row = '<row><c><v>1</v></c><c t="e" vm="1"><v>#VALUE!</v></c></row>'
    data = workbook(row, oleObject="", richValueRel="")
    assert lines(data) == ["1"]
    assert read("a", data).left_out == ["1 embedded file, 1 picture in sheet S."]


def test_formulas_without_results_are_given_and_named():
    first = '<row><c><f t="shared" si="0">LOG10(B1)+$B$1&amp;"B1"</f></c></row>'
    data = workbook(first + '<row><c><f t="shared" si="0"/></c><c t="str"><f>""</f><v/></c></row>')
    assert lines(data) == ['"=LOG10(B1)+$B$1&""B1"""', '"=LOG10(B2)+$B$1&""B1"""']
    assert "The result of 2 formulas" in read("a", data).left_out[0]
    cell = '<table-cell formula="of:=SUM([.B1:.B9])"/>'
    assert lines(opendocument(f"<table-row>{cell}</table-row>")) == ["=SUM(B1:B9)"]


def test_a_stand_in_zero_is_not_a_result():
    zero, five = "<c><f>B9</f><v>0</v></c>", "<c><f>C9</f><v>5</v></c>"
    asked = '<calcPr fullCalcOnLoad="1"/>'
    assert lines(workbook(f"<row>{zero}</row>", settings=asked)) == ["=B9"]
    assert lines(workbook(f"<row>{zero}{five}</row>", settings=asked)) == ["0,5"]
    assert lines(workbook(f"<row>{zero}</row>")) == ["0"]


def test_an_xls_formula_without_a_result():
    data = old_workbook(lambda stream: stream.replace(b"\x17\x00\x00\x19", b"\x1e\x07\x00\x19"))
    assert lines(data)[-1] == 'x,"=IF(A1=""x"",7.0,""y"")"'


def test_an_xls_with_a_wrong_count_of_strings():
    def miscounted(stream):
        at = stream.index(b"\x04\x00\x00Kind") - 4
        return stream[:at] + struct.pack("<I", 9999) + stream[at + 4 :]

    assert text_of("a", old_workbook(miscounted)) == KINDS


def test_an_xls_with_a_password_is_refused():
    data = old_workbook(lambda stream: stream[:20] + b"\x2f\x00" + stream[22:])
    with pytest.raises(HomespunError, match=r"pay\.xls is protected by a password"):
        read("pay.xls", data)


def test_ods_repeats_cells_and_skips_empty_ones():
    seven = '<table-cell value-type="float" value="7" number-columns-repeated="2"/>'
    empty = '<table-cell number-columns-repeated="16384"/>'
    gap = f'<table-row number-rows-repeated="1000000000">{empty}</table-row>'
    twice = f'<table-row number-rows-repeated="2"><table-cell/>{seven}{empty}</table-row>'
    assert lines(opendocument(gap + twice + gap + twice + gap)) == [
        *[",7,7"] * 2,
        "",
        *[",7,7"] * 2,
    ]


def test_ods_text_and_a_currency_with_no_style():
    text = '<p><ruby><ruby-base>灯台</ruby-base><ruby-text>とう</ruby-text></ruby><s c="2"/>a</p>'
    money = '<table-cell value-type="currency" currency="NOK" value="5"/>'
    row = f"<table-row><table-cell>{text}</table-cell>{money}</table-row>"
    assert lines(opendocument(row)) == ["灯台  a,5 NOK"]


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ('<table-cell number-columns-repeated="9999"><p>a</p></table-cell>', "5,000,000 cells"),
        ('<table-cell><p>a<s c="9999999999"/></p></table-cell>', "characters"),
        (
            '<table-cell number-columns-repeated="9999999999"/><table-cell><p>a</p></table-cell>',
            "characters",
        ),
        (f"<table-cell><p>{'<span>' * 300}a{'</span>' * 300}</p></table-cell>", "nested over 256"),
    ],
    ids=["cells", "spaces", "commas", "nesting"],
)
def test_limits(cell, problem):
    with pytest.raises(HomespunError, match=problem):
        read("a", opendocument(f'<table-row number-rows-repeated="999">{cell}</table-row>'))


def test_entities_are_not_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("otter")
    entities = f'<!DOCTYPE sst [<!ENTITY a SYSTEM "{secret.as_uri()}"><!ENTITY b "otter">]>'
    strings = f"{entities}<sst><si><t>x&a;&b;</t></si></sst>"
    assert lines(workbook('<row><c t="s"><v>0</v></c></row>', sharedStrings=strings)) == ["x"]


def test_a_merge_of_the_whole_sheet_costs_nothing():
    merge = '<mergeCells><mergeCell ref="A1:XFD1048576"/></mergeCells>'
    assert lines(workbook("<row><c><v>1</v></c></row>", merge)) == ["1"]


def test_each_seen_row_has_its_merged_value_and_its_seen_columns():
    chance = random.Random(3)
    for _ in range(200):
        rows = {r: {c: Cell(f"{r}.{c}") for c in range(5)} for r in range(8)}
        top, height = chance.randrange(5), chance.randrange(2, 4)
        area = Area(range(top, top + height), range(2))
        hidden_rows, hidden_columns = chance.sample(range(8), 3), chance.sample(range(5), 1)
        sheet = Sheet("S", rows=rows, merged=[area])
        sheet.hidden_rows = [range(n, n + 1) for n in hidden_rows]
        sheet.hidden_columns = [range(n, n + 1) for n in hidden_columns]
        expected = []
        for r in sorted(set(range(8)) - set(hidden_rows)):
            seen = [f"{r}.{c}" for c in range(5) if c not in hidden_columns]
            if r in area.rows:
                covered = 2 - (hidden_columns[0] < 2)
                seen[:covered] = [f"{top}.0", ""][:covered]
            expected.append(",".join(seen))
        assert Layout(sheet, Budget("a")).section().text.split()[2:] == expected
