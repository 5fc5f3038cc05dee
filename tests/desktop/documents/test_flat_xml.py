"""Documents that are one XML file, and would otherwise be passed on as source."""

import pytest

from backends.protocol.failure import HomespunError
from tests.support.reading import read, text_of

SPREADSHEET = "urn:schemas-microsoft-com:office:spreadsheet"


def cell(value, kind="String", attributes="", note=""):
    return f'<Cell {attributes}><Data ss:Type="{kind}">{value}</Data>{note}</Cell>'


def workbook(*rows, columns="", after=""):
    styles = {
        "francs": '<NumberFormat ss:Format="[$CHF-807]\\ #,##0.00"/>',
        "code": '<NumberFormat ss:Format="00000"/>',
        "share": '<NumberFormat ss:Format="Percent"/>',
        "old": '<Font ss:StrikeThrough="1"/>',
        "white": '<Font ss:Color="#FFFFFF"/>',
        "head": '<Font ss:Color="#FFFFFF"/><Interior ss:Color="#000080" ss:Pattern="Solid"/>',
    }
    listed = "".join(f'<Style ss:ID="{key}">{inner}</Style>' for key, inner in styles.items())
    table = columns + "".join(row if row[:4] == "<Row" else f"<Row>{row}</Row>" for row in rows)
    return (
        f'\n<?xml version="1.0"?><Workbook xmlns="{SPREADSHEET}" xmlns:ss="{SPREADSHEET}">'
        f'<Styles>{listed}</Styles><Worksheet ss:Name="S"><Table>{table}</Table>{after}'
        "</Worksheet></Workbook>"
    )


@pytest.mark.parametrize(("name", "encoding"), [("a.xls", "utf-8-sig"), ("a.xml", "utf-8")])
def test_excel_2003_xml_is_a_spreadsheet(name, encoding):
    note = '<Comment ss:Author="Clerk"><ss:Data>Ask</ss:Data></Comment>'
    data = workbook(
        cell("Größe", attributes='ss:StyleID="head" ss:MergeAcross="1"') + cell("Sum", note=note),
        cell("North", attributes='ss:MergeDown="1"')
        + cell(501, "Number", 'ss:StyleID="code"')
        + cell(12.5, "Number"),
        cell(0.075, "Number", 'ss:Index="2" ss:StyleID="share"') + cell(3, "Number"),
        f'<Row ss:Hidden="1">{cell("unseen")}</Row>',
        cell("2026-02-01T00:00:00.000", "DateTime") + cell("1899-12-31T13:30:00.000", "DateTime"),
        cell(900, "Number", 'ss:StyleID="old"') + cell("10<Sup>6</Sup>") + cell(1, "Boolean"),
        cell("unseen", attributes='ss:StyleID="white"') + '<Cell ss:Formula="=R[-1]C"/>',
        columns='<Column ss:Index="3" ss:StyleID="francs"/>',
        after="<WorksheetOptions><Visible>SheetHidden</Visible></WorksheetOptions>",
    )
    reading = read(name, data.encode(encoding))
    assert reading.sections[0].text.splitlines()[:-1] == [
        "[Sheet: S, hidden]",
        "Größe,,Sum [Comment by Clerk: Ask]",
        "North,00501,CHF 12.5",
        "North,7.5%,CHF 3",
        "2026-02-01,13:30:00",
        "~~900~~,10^(6),TRUE",
        ",=R[-1]C",
    ]
    assert "row 4." in reading.left_out[0]
    assert reading.left_out[1] == "1 hidden value in sheet S."


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (workbook(cell("a", attributes='ss:Index="999999999"')), "characters"),
        (workbook(columns='<Column ss:Span="999999999" ss:StyleID="code"/>'), "cells"),
        (workbook(cell("<B>" * 300 + "</B>" * 300)), "nested"),
        (workbook(cell("a"))[:-9], "damaged"),
    ],
    ids=["far", "wide", "deep", "cut"],
)
def test_excel_2003_xml_keeps_the_limits(data, problem):
    with pytest.raises(HomespunError, match=problem):
        read("a.xls", data.encode())


def test_flat_opendocument_is_read_without_its_base64():
    picture = f"<draw:frame><draw:image><binary-data>{'QUJD' * 99}</binary-data></draw:image>"
    drawing = "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"
    body = f"<body><text><p>Rent{picture}</draw:frame></p></text></body>"
    data = f'<document xmlns:draw="{drawing}">{body}</document>'.encode()
    assert text_of("a.fodt", data) == "Rent\n\n"
    assert read("a.fodt", data).left_out == ["1 picture or drawing inside it."]
