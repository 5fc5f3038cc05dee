import docx
import pytest

from tests.support.files import saved
from tests.support.reading import read, text_of


@pytest.mark.slow
def test_word_with_tracked_changes_a_table_and_a_header():
    document = docx.Document()
    document.add_heading("Terms", 1)
    paragraph = document.add_paragraph("Rent is ")
    for kind, tag, text in (("del", "delText", "500"), ("ins", "t", "600")):
        change = (
            f"<w:{kind} {docx.oxml.ns.nsdecls('w')}><w:r><w:{tag}>{text}</w:{tag}></w:r></w:{kind}>"
        )
        paragraph._p.append(docx.oxml.parse_xml(change))
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("a <b>", "c"), strict=True):
        cell.text = text
    document.sections[0].header.paragraphs[0].text = "Draft"
    assert text_of("misnamed.txt", saved(document)) == "# Terms\n\nRent is 600\n\na <b> | c\n\n"
    assert read("a.docx", saved(document)).left_out == ["Its page headers and footers."]
