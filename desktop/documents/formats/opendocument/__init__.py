"""OpenDocument texts and presentations, with tracked changes accepted."""

from desktop.documents.formats.office.draft import Draft, Paragraph, flat, paragraph
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    Package,
    attribute,
    child,
    children,
    tag,
)
from desktop.documents.formats.office.runs import Look
from desktop.documents.formats.opendocument import grounds
from desktop.documents.formats.opendocument.grounds import Layer
from desktop.documents.formats.opendocument.objects import Objects
from desktop.documents.formats.opendocument.styles import Styles
from desktop.documents.formats.opendocument.text import Text
from desktop.store.attachments import Reading, Section


class _File:
    def __init__(self, name: str, data: bytes) -> None:
        package = Package(name, data)
        content, common = package.xml("content.xml", is_needed=True), package.xml("styles.xml")
        self.draft, self.styles = Draft(name), Styles(common, content)
        objects = Objects(package, self.draft, content)
        self.body = child(content, "body")
        self.text = Text(self.draft, self.styles, objects, content)
        # The two parts name their automatic styles independently.
        master_styles = Styles(common)
        self.master_text = Text(self.draft, master_styles, objects, common)
        is_anchored = next(self.body.iterfind(f"{{*}}text//{grounds.DRAWING}*"), None) is not None
        self.page_colour = grounds.of_pages(common, is_anchored and self.styles.has_shapes_behind)
        masters = children(child(common, "master-styles"), "master-page")
        self.masters = {attribute(each, "name"): each for each in masters}
        self.layers = {name: Layer(each, master_styles) for name, each in self.masters.items()}
        footers = children(child(self.body, "presentation"), "footer-decl")
        self.footers = {attribute(each, "name"): each.text or "" for each in footers}


def read_odt(name: str, data: bytes) -> Reading:
    file = _File(name, data)
    body = file.text.blocks(child(file.body, "text"), Look(ground=file.page_colour))
    for master in _masters_in_use(file):
        for margin in master:
            kind = tag(margin).partition("-")[0].title()
            if kind in ("Header", "Footer") and attribute(margin, "display") != "false":
                file.draft.margin(kind, file.master_text.blocks(margin))
    return file.draft.document(body)


def _masters_in_use(file: _File) -> list[Element]:
    """A template brings page styles that no page may have."""
    waiting, found = ["Standard", *file.styles.masters][::-1], []
    while waiting:
        if (master := file.masters.pop(waiting.pop(), None)) is not None:
            found.append(master)
            waiting.append(attribute(master, "next-style-name"))
    return found


def read_odp(name: str, data: bytes) -> Reading:
    file, sections = _File(name, data), []
    for number, page in enumerate(children(child(file.body, "presentation"), "page"), 1):
        sections += _slide(file, number, page)
    return file.draft.reading(sections)


def _slide(file: _File, number: int, page: Element) -> list[Section]:
    titles: list[Paragraph] = []
    body: list[Paragraph] = []
    master = file.layers.get(attribute(page, "master-page-name")) or Layer(NOTHING, file.styles)
    behind = grounds.backdrop(Layer(page, file.styles), master)
    for shape in page:
        if (kind := attribute(shape, "class")) != "page-number":
            look = Look(ground=grounds.of_shape(shape, file.styles, behind))
            (titles if kind == "title" else body).extend(file.text.block(shape, look))
    style = file.styles.of("drawing-page", attribute(page, "style-name"))
    has_footer = style.get("display-footer") == "true"
    if has_footer:
        body += paragraph(file.footers.pop(attribute(page, "use-footer-name"), ""))
    # Text typed on a master shows on all of its slides, and is given with the first.
    for shape in file.masters.pop(attribute(page, "master-page-name"), NOTHING):
        is_shown = attribute(shape, "class") in ("", "footer" * has_footer)
        if is_shown and child(shape, "image") is NOTHING:
            body += file.master_text.block(shape)
    shapes = (each for each in child(page, "notes") if attribute(each, "class") in ("", "notes"))
    notes = [found for each in shapes for found in file.text.block(each)]
    is_hidden = style.get("visibility") == "hidden"
    return file.draft.slide(number, flat(titles), titles + body, notes, is_hidden)
