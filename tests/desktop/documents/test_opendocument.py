import pytest

from backends.protocol.failure import HomespunError
from tests.support.office import odf
from tests.support.reading import read, text_of


def lines(body, styles="", files=None):
    return [line for line in text_of("a.odt", odf("text", body, styles, files)).split("\n") if line]


def para(text):
    return f"<text:p>{text}</text:p>"


def cell(text, attributes=""):
    return f"<table:table-cell {attributes}>{para(text)}</table:table-cell>"


def table(*rows, attributes=""):
    inner = "".join(f"<table:table-row {attributes}>{row}</table:table-row>" for row in rows)
    return f"<table:table>{inner}</table:table>"


def test_merged_and_repeated_cells():
    covered = '<table:covered-table-cell table:number-columns-repeated="2"/>'
    block = cell("North", 'table:number-rows-spanned="2" table:number-columns-spanned="2"')
    assert lines(
        table(
            block + "<table:covered-table-cell/>" + cell("a"),
            covered + cell("b"),
            cell("c", 'table:number-columns-repeated="3"'),
        )
    ) == ["North |  | a", "North |  | b", "c | c | c"]


def test_repeats_past_the_limit_are_refused():
    with pytest.raises(HomespunError, match="characters"):
        lines(table(cell("a") * 2, attributes='table:number-rows-repeated="999999999"'))


def test_hidden_and_deleted_text_is_left_out():
    body = (
        f"<text:tracked-changes><text:deletion>{para('a')}</text:deletion></text:tracked-changes>"
    )
    body += f'<text:section text:display="none">{para("b")}</text:section>'
    body += para('<text:hidden-paragraph text:is-hidden="true"/>c')
    body += para('Kept<text:hidden-text text:is-hidden="true" text:string-value="d"/>')
    assert lines(body) == ["Kept"]
    assert read("a.odt", odf("text", body)).left_out == ["Its hidden text."]


def test_a_style_strikes_through_its_parent():
    styles = '<style:style style:family="paragraph" style:name="Old">'
    styles += '<style:text-properties style:text-line-through-style="solid"/></style:style>'
    styles += '<style:style style:family="paragraph" style:name="P" style:parent-style-name="Old"/>'
    assert lines('<text:p text:style-name="P">900</text:p>', styles) == ["~~900~~"]


def test_form_controls():
    form = '<form:checkbox form:id="a" form:label="Milk" form:current-state="checked"/>'
    form += '<form:checkbox form:id="b" form:label="Eggs"/>'
    form += '<form:text form:id="c" form:current-value="B-417"/>'
    body = f"<office:forms><form:form>{form}</form:form></office:forms>"
    body += "".join(para(f'<draw:control draw:control="{key}"/>') for key in "abc")
    assert lines(body) == ["[x] Milk", "[ ] Eggs", "B-417"]


def test_notes_boxes_and_embedded_files():
    note = (
        f"<text:note-citation>1</text:note-citation><text:note-body>{para('Due')}</text:note-body>"
    )
    box = f"<draw:frame><draw:text-box>{para('Boxed')}</draw:text-box></draw:frame>"
    file = '<draw:frame><draw:object-ole xlink:href="./Object 1"/><draw:image/></draw:frame>'
    body = para(f"{box}Rent<text:note>{note}</text:note>{file}")
    assert lines(body) == ["Rent[^1]", "Boxed", "[^1]: Due"]
    assert read("a.odt", odf("text", body)).left_out == ["Embedded in it: 1 file."]


def test_outline_numbers_and_a_table_of_contents():
    styles = '<text:outline-style><text:outline-level-style text:level="1" style:num-format="I"/>'
    styles += '<text:outline-level-style text:level="2" style:num-format="a" style:num-suffix=")"'
    styles += ' text:display-levels="2"/></text:outline-style>'
    body = f"<text:table-of-content><text:index-body>{para('Rent 1')}</text:index-body>"
    body += '</text:table-of-content><text:h text:outline-level="1">Rent</text:h>'
    body += '<text:h text:outline-level="2">Due</text:h>'
    sections = read("a.odt", odf("text", body, styles)).sections
    assert [(each.heading, each.is_menu) for each in sections] == [
        ("", True),
        ("I Rent", False),
        ("I Rent > I.a) Due", False),
    ]


def test_a_comment_on_a_slide():
    note = f"<office:annotation><dc:creator>Chair</dc:creator>{para('Cut')}</office:annotation>"
    data = odf("presentation", f"<draw:page/><draw:page>{note}</draw:page>")
    assert text_of("a.odp", data) == "[Slide 2]\n[Comment by Chair: Cut]\n\n"
