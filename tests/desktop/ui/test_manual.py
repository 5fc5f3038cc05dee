import re

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest

from desktop.markdown import manual
from desktop.ui.commands import commands
from desktop.ui.manual.window import ManualWindow
from desktop.ui.text.documents import span_of


def test_every_link_leads_to_a_heading_and_every_picture_opens(qapp):
    pages = {path.name: manual.read_page(path.name) for path in manual.FOLDER.glob("*.md")}
    assert set(pages) - set(manual.contents()) == {"architecture.md", "building.md"}
    links = pictures = 0
    for page in pages.values():
        for piece in page.pieces:
            if piece.picture:
                pictures += 1
                assert not QImage(str(piece.picture)).isNull()
                continue
            assert "manual.invalid" not in piece.block.content
            for name, anchor in re.findall(r'href="([\w.-]+)#?([\w-]*)"', piece.block.content):
                links += 1
                assert anchor in {each.anchor for each in pages[name].pieces}, (page.name, anchor)
    assert links > 50 and pictures


def test_wrapped_lines_join_and_a_file_outside_the_manual_is_no_link():
    source = "# A\n\nOne\ntwo [up](../README.md) [here](#a)\n\n```\nf[1](x)\n" + "y\n" * 30 + "```"
    _, prose, code = manual.page_from("a.md", source).pieces
    assert prose.block.content == '<p>One two up <a href="a.md#a">here</a></p>'
    assert code.block.content == "f[1](x)" + "\ny" * 30


def test_the_manual_follows_links_goes_back_and_finds_across_pages(person):
    window = person.launch()
    person.menu("Manual")
    book = window.findChild(ManualWindow)
    view = book.view
    assert view.page.title == "The window"
    row = next(row for row in view.rows if 'href="models.md"' in row.block.content)
    at = view.matches(row, "Models")[0] + 2
    point = row.view.text.cursorRect(span_of(row.document(), at, at)).center() + QPoint(1, 0)
    point = row.view.text.viewport().mapTo(view.viewport(), point)
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=point)
    assert view.page.title == book.contents.currentItem().text() == "Models"
    book.go_to("speed.md#prompt-caching")
    assert view.page.pieces[view.index_at(0)].text == "Prompt caching"
    person.click("Back")
    assert view.page.title == "Models"
    person.fill("Find in the manual", "HOMESPUN_passphrase")
    assert book.count.text().startswith("1 of ") and view.page.title != "Models"
    assert any(row.view.text.extraSelections() for row in view.on_screen)
    QTest.keyClick(book.field, Qt.Key.Key_Return)
    assert book.count.text().startswith("2 of ") and book.isVisible()
    person.fill("Find in the manual", "zzzz")
    assert book.count.text() == "Not found"

    person.menu("Keyboard shortcuts")
    assert window.findChildren(ManualWindow) == [book]
    text = "".join(piece.text for piece in view.page.pieces)
    for command in (each for each in commands(window.menuBar()) if each.keys):
        assert f"{command.title.removesuffix('…')}\n{', '.join(command.keys)}\n" in text
    assert "Start a new line\nShift+Enter" in text
