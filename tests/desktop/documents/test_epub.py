import pytest

from backends.protocol.failure import HomespunError
from tests.support.containers import zip_of
from tests.support.reading import INPUTS, read, text_of

PAGE = """<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><head><title/>
<link rel="stylesheet" href="../css/a.css"/></head><body><a id="top"/>{}</body></html>"""
NCX = """<ncx><navPoint><navLabel><text>The Weir</text></navLabel>
<content src="text/one%20a.xhtml#top"/></navPoint></ncx>"""
NAV = '<html><nav><ol><li><a href="text/one%20a.xhtml">The Weir</a></li></ol></nav></html>'
BOOK = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfile full-path="b/c.opf"/></container>',
    "b/c.opf": """<package><manifest>
        <item id="1" href="text/one%20a.xhtml"/><item id="2" href="text/Two.xhtml"/>
        <item id="3" href="gone.xhtml"/><item id="n" href="nav.xhtml" properties="nav"/>
        <item id="t" href="toc.ncx" media-type="application/x-dtbncx+xml"/></manifest>
        <spine><itemref idref="1"/><itemref idref="2"/><itemref idref="1"/><itemref idref="3"/>
        </spine></package>""",
    "b/css/a.css": '@import url("b.css"); .up { vertical-align: super }',
    "b/css/b.css": ".off { display: none }",
    "b/text/one a.xhtml": PAGE.format('<p>10<span class="up">6</span><i class="off">no</i></p>'),
    "b/text/two.xhtml": PAGE.format("<p><![CDATA[a<b]]></p><h2>Night</h2><p>Dark</p>"),
}


def locked(algorithm, path):
    entry = f'<EncryptionMethod Algorithm="{algorithm}"/><CipherReference URI="{path}"/>'
    listing = f"<encryption><EncryptedData>{entry}</EncryptedData></encryption>"
    return zip_of(BOOK | {"META-INF/encryption.xml": listing})


def test_a_book_is_read_in_spine_order():
    assert text_of("a", (INPUTS / "ebook-or-odf-a.epub").read_bytes()) == (
        "Title: The Weir\n\nFirst the otter found the weir.\n\nLater the otter went home.\n\n"
    )


@pytest.mark.parametrize("contents", [{"b/toc.ncx": NCX}, {"b/nav.xhtml": NAV}])
def test_chapters_have_their_styles_and_places(contents):
    reading = read("a.epub", zip_of(BOOK | contents))
    assert [(each.text, each.place, each.heading) for each in reading.sections] == [
        ("10^(6)\n\n", "The Weir", "The Weir"),
        ("a<b\n\n", "The Weir", "The Weir"),
        ("## Night\n\nDark\n\n", "Night", "The Weir > Night"),
    ]
    assert reading.left_out == ["Its hidden text.", "Missing from it: b/gone.xhtml."]


def test_drm_is_refused_and_an_obfuscated_font_is_not():
    with pytest.raises(HomespunError, match="locked with DRM"):
        read("a.epub", locked("http://www.w3.org/2001/04/xmlenc#aes128-cbc", "b/text/Two.xhtml"))
    assert "Dark" in text_of("a.epub", locked("http://www.idpf.org/2008/embedding", "b/a.otf"))


def test_entities_are_not_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("swordfish")
    entity = f'<!DOCTYPE package [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'
    package = entity + BOOK["b/c.opf"].replace("<manifest>", "<title>A &e;</title><manifest>")
    text = text_of("a.epub", zip_of(BOOK | {"b/c.opf": package}))
    assert text.startswith("Title: A") and "swordfish" not in text
