import re

import pytest

from backends.protocol.failure import HomespunError
from desktop.documents.formats.office import parts
from tests.support.office import docx, rewritten, strict
from tests.support.reading import INPUTS, read, text_of


def run(text, looks=""):
    return f'<w:r><w:rPr>{looks}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def para(inner, properties=""):
    inner = inner if inner.startswith("<") else run(inner)
    return f"<w:p><w:pPr>{properties}</w:pPr>{inner}</w:p>"


def styled(key):
    return f'<w:pStyle w:val="{key}"/>'


def style(key, inner):
    return f'<w:style w:styleId="{key}">{inner}</w:style>'


def mark(step, form=""):
    return f'<w:r><w:fldChar w:fldCharType="{step}"><w:ffData>{form}</w:ffData></w:fldChar></w:r>'


def begun(instruction, form=""):
    return mark("begin", form) + f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"


def field(instruction, result="", form=""):
    return begun(instruction, form) + (result and mark("separate") + result) + mark("end")


def cell(inner, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{inner if '<' in inner else para(inner)}</w:tc>"


def table(*rows):
    return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>"


def lines(body, **others):
    return [line for line in text_of("a.docx", docx(body, **others)).split("\n") if line]


@pytest.mark.parametrize("saved_as", [bytes, strict])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "table-rowspan-a",
            "Shed | Tool | Count\nNorth | Rake | 4\nNorth | Spade | 9\nSouth | Hoe | 2",
        ),
        (
            "docx-checkboxes-a",
            "Allergies (tick all that apply)\n\n[ ] Peanuts\n\n[x] Shellfish\n\n[ ] Gluten",
        ),
        ("docx-simple-fields-a", "This lease is with Harbour Mill and the rent is 750 crowns."),
        ("docx-ruby-a", "明日は灯台(とうだい)へ行きます。"),
        ("struck-text-a", "The deposit is ~~900~~ 450 crowns."),
        ("docx-loose-styles-a", "Lantern stock is 52."),
    ],
)
def test_files_that_were_misread(name, text, saved_as):
    reading = read("misnamed.txt", saved_as((INPUTS / f"{name}.docx").read_bytes()))
    assert [section.text for section in reading.sections] == [text + "\n\n"]
    assert reading.left_out == []


def test_cells_keep_their_columns():
    wide = '<w:gridSpan w:val="2"/>'
    inner = table(cell("p") + cell("q"), cell("r") + cell("s"))
    body = table(
        cell("North", wide + '<w:vMerge w:val="restart"/>') + cell("a|b"),
        cell("", wide + '<w:vMerge w:val="continue"/>') + cell(inner),
        "<w:trPr><w:del/></w:trPr>" + cell("gone"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>'
        f"<w:sdt><w:sdtContent>{cell('late')}</w:sdtContent></w:sdt>",
    )
    assert lines(body) == ["North |  | a\\|b", "North |  | p, q; r, s", " |  | late"]


@pytest.mark.parametrize(
    ("inner", "text"),
    [
        (field("FORMCHECKBOX", form="<w:checkBox><w:checked/></w:checkBox>"), "[x]"),
        (field("FORMCHECKBOX", form='<w:checkBox><w:default w:val="1"/></w:checkBox>'), "[x]"),
        (
            field("", form='<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'),
            "[ ]",
        ),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="F052"/></w:r>', "[x]"),
        (run("o", '<w:rFonts w:ascii="Wingdings"/>'), "[ ]"),
        (run("5 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "5 μg"),
        (field("IF 1", run("yes")), "yes"),
        (begun("IF") + field("REF a", run("1")) + mark("separate") + run("b") + mark("end"), "b"),
        (field(r'SYMBOL 254 \f "Wingdings"'), "[x]"),
        (field("MACROBUTTON NoMacro Your name"), "Your name"),
        (field(r"EQ \f(1,x+2)"), "1/(x+2)"),
        (
            field(r"EQ \o\ad(\s\up 9(とう),灯)") + field(r"EQ \o\ad(\s\up 9(だい),台)"),
            "灯台(とうだい)",
        ),
        (f"<w:smartTag><w:hyperlink>{run('a &lt;b&gt;')}</w:hyperlink></w:smartTag>", "a <b>"),
        (run("9", "<w:strike/>") + run("00 ", "<w:dstrike/>") + run("450"), "~~900~~ 450"),
        (run("10") + run("6", '<w:position w:val="6"/>'), "10^(6)"),
        (run("A whole phrase", '<w:position w:val="6"/>'), "A whole phrase"),
        (f"<w:moveFrom>{run('a')}</w:moveFrom><w:moveTo>{run('b')}</w:moveTo>", "b"),
    ],
)
def test_forms_fields_and_marks(inner, text):
    assert lines(para(inner)) == [text]


def test_styles_strike_and_hide_text():
    styles = style("Old", "<w:rPr><w:strike/></w:rPr>")
    styles += style("Older", '<w:basedOn w:val="Old"/>')
    styles += style("Secret", '<w:basedOn w:val="Secret"/><w:rPr><w:vanish/></w:rPr>')
    old, secret = '<w:rStyle w:val="Old"/>', '<w:rStyle w:val="Secret"/>'
    body = para(run("a ") + run("b ", '<w:strike w:val="0"/>') + run("c", old), styled("Older"))
    body += para(run("d", old) + run("e", secret)) + para("f", styled("Secret"))
    assert lines(body, styles=styles) == ["~~a~~ b c", "~~d~~"]
    assert read("a.docx", docx(body, styles=styles)).left_out == ["Its hidden text."]


def test_a_deleted_paragraph_mark_and_a_drop_cap_run_on():
    body = para(run("O", '<w:position w:val="-9"/>'), '<w:framePr w:dropCap="drop"/>')
    body += para("nce ", "<w:rPr><w:del/></w:rPr>") + para("more")
    assert lines(body) == ["Once more"]


def test_numbering_is_counted_as_word_counts_it():
    def level(depth, kind, text, more=""):
        inner = f'<w:start w:val="1"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/>'
        return f'<w:lvl w:ilvl="{depth}">{inner}{more}</w:lvl>'

    def item(key, depth, more=""):
        return para(
            "x", f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{key}"/></w:numPr>{more}'
        )

    levels = level(0, "upperRoman", "Article %1")
    levels += level(1, "decimal", "%1.%2", "<w:isLgl/>" + styled("Clause"))
    levels += level(2, "lowerLetter", "(%3)", '<w:lvlRestart w:val="0"/>') + level(3, "bullet", "o")
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{key}"><w:abstractNumId w:val="0"/>{more}</w:num>'
        for key, more in ((1, ""), (2, ""), (3, restart))
    )
    styles = style("Clause", '<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>')
    body = item(1, 0) + para("x", styled("Clause")) + item(1, 2) + item(0, 0, styled("Clause"))
    body += item(2, 0) + item(1, 1) + item(1, 2) + item(1, 3) + item(3, 0) + item(3, 0)
    labels = [line[:-1].strip() for line in lines(body, numbering=numbering, styles=styles)]
    assert labels[:4] == ["Article I", "1.1", "(a)", ""]
    assert labels[4:] == ["Article II", "2.1", "(b)", "-", "Article IX", "Article X"]


def test_headings_in_any_language_and_a_table_of_contents():
    styles = style("Kop", '<w:name w:val="Kop"/><w:pPr><w:outlineLvl w:val="0"/></w:pPr>')
    styles += style("a2", '<w:name w:val="heading 2"/>')
    body = para(begun(r"TOC \o") + mark("separate") + run("Huur 1")) + para("Borg 2")
    body += para(mark("end")) + para("Huur", styled("Kop")) + para("Borg", styled("a2")) + para("x")
    sections = read("a.docx", docx(body, styles=styles)).sections
    assert [(each.text, each.heading) for each in sections if not each.is_menu] == [
        ("# Huur\n\n", "Huur"),
        ("## Borg\n\nx\n\n", "Huur > Borg"),
    ]
    assert [each.text.split() for each in sections if each.is_menu] == [["Huur", "1", "Borg", "2"]]


def test_notes_and_the_headers_that_are_shown():
    refer = '<w:r><w:footnoteReference w:id="7"/><w:endnoteReference w:id="7"/></w:r>'
    body = para(run("Rent") + refer) + '<w:sectPr><w:headerReference w:type="first" r:id="header"/>'
    body += '<w:footerReference w:type="default" r:id="footer"/></w:sectPr>'
    assert lines(
        body,
        footnotes=f'<w:footnote w:id="7">{para(run("Monthly") + refer)}</w:footnote>',
        endnotes=f'<w:endnote w:id="7">{para("In crowns")}</w:endnote>',
        header=para("Switched off"),
        footer=para("Private"),
    ) == ["Rent[^1][^i]", "[^1]: Monthly", "[^i]: In crowns", "[Footer: Private]"]


def test_a_text_box_is_read_once_and_objects_are_named():
    box = f"<w:txbxContent>{para('Boxed')}</w:txbxContent>"
    inner = f"<mc:AlternateContent><mc:Choice><w:drawing>{box}</w:drawing></mc:Choice>"
    inner += f"<mc:Fallback><w:pict>{box}</w:pict></mc:Fallback></mc:AlternateContent>"
    inner += '<w:drawing><wp:inline><wp:docPr descr="A map"/><a:pic/></wp:inline></w:drawing>'
    for program in ("Excel.Sheet.12", "Equation.3"):
        inner += f'<w:object><v:imagedata/><o:OLEObject ProgID="{program}"/></w:object>'
    body = para(f"{run('See ')}<w:r>{inner}</w:r>")
    assert lines(body) == ["See [Picture: A map]", "Boxed"]
    assert read("a.docx", docx(body)).left_out == [
        "1 picture or drawing inside it.",
        "1 equation saved only as a drawing.",
        "Embedded in it: 1 Excel file.",
    ]


@pytest.mark.parametrize(
    ("equation", "text"),
    [
        ("2<f><num>1</num><den>2</den></f>", "2 1/2"),
        ("<sSup><e><d><e>a+b</e></d></e><sup>2</sup></sSup>", "(a+b)^(2)"),
        ("<rad><deg>3</deg><e>x</e></rad>", "root(3, x)"),
        ("<nary><sub>0</sub><sup>n</sup><e>x</e></nary>", "∫_(0)^(n) x"),
        ("<func><fName>sin</fName><e>x</e></func>", "sin x"),
        ("<m><mr><e>1</e><e>2</e></mr><mr><e>3</e><e>4</e></mr></m>", "1, 2; 3, 4"),
    ],
)
def test_equations(equation, text):
    xml = re.sub(r">([^<]+)", r"><r><t>\1</t></r>", f"<oMath>{equation}</oMath>")
    assert lines(para(re.sub("<(/?)", r"<\1m:", xml))) == [text]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("chunk.html", "<html><body><p>Pasted <s>in</s></p></body></html>"),
        ("chunk.mht", "Content-Type: text/html\n\n<p>Pasted <s>in</s></p>"),
        ("chunk.rtf", r"{\rtf1 Pasted \strike in}"),
    ],
)
def test_text_that_a_program_inserted_as_a_file(name, content):
    assert lines('<w:altChunk r:id="chunk"/>', files={name: content}) == ["Pasted ~~in~~"]


def test_broken_styles_do_not_cost_the_text():
    assert lines(para("Kept"), styles="<w:style><oops></w:style>") == ["Kept"]


def test_entities_are_not_expanded():
    declared = b'<!DOCTYPE d [<!ENTITY e "grown">]><w:document'
    data = rewritten(docx(para("a&e;")), lambda part: part.replace(b"<w:document", declared))
    assert text_of("a.docx", data) == "a\n\n"


def test_limits(monkeypatch):
    def refused(body):
        with pytest.raises(HomespunError) as error:
            read("a.docx", docx(body))
        return error.value.failure.message

    assert "damaged" in refused("<w:p>")
    assert "256 levels" in refused(para("<w:ins>" * 300 + "</w:ins>" * 300))
    assert lines(para("<w:ins>" * 240 + run("deep") + "</w:ins>" * 240)) == ["deep"]
    assert "characters" in refused(table(cell("x" * 99_000), *[cell("", "<w:vMerge/>")] * 200))
    monkeypatch.setattr(parts, "LARGEST_PART", 2000)
    assert "unpacks to over" in refused(para("x" * 2000))


def test_a_field_that_is_never_closed_is_named():
    reading = read("a.docx", docx(para("Kept") + para(begun("REF")) + para("Lost")))
    assert reading.left_out == ["The text after a field that is never closed."]
