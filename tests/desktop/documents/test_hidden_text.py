"""White or tiny text is left out and named, but only where nothing dark may lie behind it."""

import io

import openpyxl
import pytest
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Color, Font, PatternFill
from openpyxl.worksheet.table import Table

from tests.support.office import docx, odf, relations, root, zipped
from tests.support.reading import INPUTS, read

WHITE = '<w:color w:val="FFFFFF"/>'
NAVY = '<w:shd w:val="clear" w:fill="000080"/>'


def is_seen(data):
    """Of the word "moot", which must be either read or owned up to."""
    reading = read("a", data)
    text = "".join(section.text for section in reading.sections)
    assert "Plain" in text
    assert ("moot" in text) != any("hidden" in note for note in reading.left_out)
    return "moot" in text


def para(looks, properties=""):
    run = f"<w:r><w:rPr>{looks}</w:rPr><w:t>moot</w:t></w:r>"
    return f"<w:p><w:pPr>{properties}</w:pPr>{run}</w:p>"


def table(cell="", whole=""):
    row = f"<w:tr><w:tc><w:tcPr>{cell}</w:tcPr>{para(WHITE)}</w:tc></w:tr>"
    return f"<w:tbl><w:tblPr>{whole}</w:tblPr>{row}</w:tbl>"


def drawing(inner):
    return f"<w:p><w:r><w:drawing>{inner}</w:drawing></w:r></w:p>"


WORD = {
    "white": (para(WHITE), False),
    "nearly white": (para('<w:color w:val="FEFEFE"/>'), False),
    "by its style": (para('<w:rStyle w:val="Pale"/>'), False),
    "tiny": (para('<w:sz w:val="2"/>'), False),
    "navy on navy": (para('<w:color w:val="000080"/>', NAVY), False),
    "in a plain cell": (table(), False),
    "small print": (para('<w:sz w:val="10"/>'), True),
    "light grey": (para('<w:color w:val="D9D9D9"/>'), True),
    "on a shaded run": (para(WHITE + NAVY), True),
    "highlighted": (para(WHITE + '<w:highlight w:val="blue"/>'), True),
    "outlined": (para(WHITE + "<w:outline/>"), True),
    "in a shaded paragraph": (para(WHITE, NAVY), True),
    "in a shaded style": (para(WHITE, '<w:pStyle w:val="Banner"/>'), True),
    "with its style's shading off": (
        para('<w:color w:val="000080"/>', '<w:pStyle w:val="Banner"/><w:shd w:fill="auto"/>'),
        True,
    ),
    "in a shaded cell": (table(NAVY), True),
    "in a styled table": (table(whole='<w:tblStyle w:val="Grid"/>'), True),
    "in a text box": (drawing(f"<w:txbxContent>{para(WHITE)}</w:txbxContent>"), True),
    "over a shape": (drawing('<wp:anchor behindDoc="1"/>') + para(WHITE), True),
}


@pytest.mark.parametrize("case", WORD)
def test_in_word(case):
    body, expected = WORD[case]
    styles = {
        "Pale": f"<w:rPr>{WHITE}</w:rPr>",
        "Banner": f"<w:pPr>{NAVY}</w:pPr>",
        "Grid": f'<w:tblStylePr w:type="firstRow"><w:tcPr>{NAVY}</w:tcPr></w:tblStylePr>',
    }
    listed = "".join(f'<w:style w:styleId="{k}">{xml}</w:style>' for k, xml in styles.items())
    plain = "<w:p><w:r><w:t>Plain</w:t></w:r></w:p>"
    assert is_seen(docx(plain + body, styles=listed)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (r"{\cf1 moot}", False),
        (r"{\fs2 moot}", False),
        (r"\trowd\cellx900\intbl{\cf1 moot}\cell\row", False),
        (r"{\cf1\plain moot}", True),
        (r"{\cf1\cf0 moot}", True),
        (r"{\cf1\cb2 moot}", True),
        (r"{\cf1\highlight2 moot}", True),
        (r"\cbpat2{\cf1 moot}", True),
        (r"\trowd\clcbpat2\cellx900\intbl{\cf1 moot}\cell\row", True),
        (r"{\shp{\*\shpinst\shpfblwtxt1}}{\cf1 moot}", True),
    ],
)
def test_in_rtf(body, expected):
    colours = r"{\colortbl;\red255\green255\blue255;\red0\green0\blue128;}"
    assert is_seen(rf"{{\rtf1{colours}Plain\par {body}}}".encode()) == expected


def test_a_tiny_space_still_parts_two_words():
    reading = read("a", rb"{\rtf1 two{\fs2  }words}")
    assert (reading.sections[0].text.strip(), reading.left_out) == ("two words", [])


@pytest.mark.parametrize(
    ("text", "paragraph", "expected"),
    [
        ('color="#ffffff"', "", False),
        ('font-size="1pt"', "", False),
        ('color="#ffffff" use-window-font-color="true"', "", True),
        ('color="#ffffff" background-color="#000080"', "", True),
        ('color="#ffffff"', 'background-color="#000080"', True),
        ('color="#000080"', 'background-color="transparent"', True),
    ],
)
def test_in_opendocument_text(text, paragraph, expected):
    style = f"<text-properties {text}/><paragraph-properties {paragraph}/>"
    style = f'<style name="P" family="paragraph" parent-style-name="Base">{style}</style>'
    base = '<paragraph-properties background-color="#000080"/>' * ("transparent" in paragraph)
    style += f'<style name="Base" family="paragraph">{base}</style>'
    assert is_seen(odf("text", '<p>Plain</p><p style-name="P">moot</p>', style)) == expected


@pytest.mark.parametrize("kind", ["pptx", "odp"])
def test_on_slides_as_libreoffice_saves_them(kind):
    reading = read("a", (INPUTS / f"white-text.{kind}").read_bytes())
    assert "".join(section.text for section in reading.sections) == (
        "[Slide 1]\nWhite\nOver a shape\nOwn fill\nIn a shape\n\n"
        "[Slide 2]\nOn dark\nA | B | C\nBlock |  | 1\nBlock |  | 2\n\n[Slide 3]\nOn a photo\n\n"
    )
    assert "Its hidden text." in reading.left_out


@pytest.mark.parametrize(("slot", "expected"), [("lt1", False), ("dk1", True)])
def test_a_slide_takes_its_colour_from_its_masters_theme(slot, expected):
    white = '<a:rPr><a:solidFill><a:srgbClr val="FFFFFF"/></a:solidFill></a:rPr>'
    runs = f"<a:r><a:t>Plain</a:t></a:r><a:r>{white}<a:t>moot</a:t></a:r>"
    shapes = f"<p:spTree><p:sp><p:txBody><a:p>{runs}</a:p></p:txBody></p:sp></p:spTree>"
    ground = '<p:bg><p:bgRef idx="1001"><a:schemeClr val="bg1"/></p:bgRef></p:bg>'
    scheme = '<dk1><srgbClr val="000000"/></dk1><lt1><sysClr lastClr="FFFFFF"/></lt1>'
    parts = {
        "presentation": '<p:sldIdLst><p:sldId r:id="slide"/></p:sldIdLst>',
        "slide": f"<p:cSld>{shapes}</p:cSld>",
        "slideLayout": "",
        "slideMaster": f'<p:cSld>{ground}</p:cSld><p:clrMap bg1="{slot}"/>',
        "theme": f"<themeElements><clrScheme>{scheme}</clrScheme></themeElements>",
    }
    files = {f"ppt/{name}.xml": root("p:part", xml) for name, xml in parts.items()}
    links = relations({name: f"{name}.xml" for name in parts})
    files |= {f"ppt/_rels/{name}.xml.rels": links for name in parts}
    assert is_seen(zipped({"[Content_Types].xml": "<Types/>", **files})) == expected


@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_in_sheets_as_libreoffice_saves_them(kind):
    reading = read("a", (INPUTS / f"white-text.{kind}").read_bytes())
    text = reading.sections[0].text
    assert text.startswith("[Sheet: Sheet]\nHead,Value\n")  # white on navy
    assert "SECRET" not in text
    assert "rich,Seen  ~~900~~ m^(2)\n" in text
    assert "4 hidden values in sheet Sheet." in reading.left_out


DARK = PatternFill("solid", fgColor="000080")
RULE = CellIsRule("equal", ["1"], fill=DARK)
CHANGES = {
    "none": lambda sheet: None,
    "a fill": lambda sheet: setattr(sheet["B1"], "fill", DARK),
    "a format": lambda sheet: setattr(sheet["B1"], "number_format", "[Red]@"),
    "a table": lambda sheet: sheet.add_table(Table(displayName="T", ref="A1:B2")),
    "a rule": lambda sheet: sheet.conditional_formatting.add("B1", RULE),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_white_cell_shows_if_anything_may_colour_it(change):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["Plain", "moot"])
    sheet["B1"].font = Font(color=Color(theme=0))
    CHANGES[change](sheet)
    book.save(file := io.BytesIO())
    assert is_seen(file.getvalue()) == (change != "none")
