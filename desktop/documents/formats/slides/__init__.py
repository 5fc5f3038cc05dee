"""PowerPoint files."""

from collections.abc import Iterator

from desktop.documents.formats.office import theme
from desktop.documents.formats.office.draft import Cell, Draft, Paragraph, comment, flat, paragraph
from desktop.documents.formats.office.graphics import Graphics
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    Package,
    attribute,
    child,
    children,
    chosen,
    descendants,
    is_true,
    tag,
)
from desktop.documents.formats.slides import slide_text
from desktop.documents.formats.slides.grounds import Grounds, Layer
from desktop.documents.formats.slides.slide_text import Paint
from desktop.store.attachments import Reading, Section

_MEDIA = ("audioFile", "videoFile", "quickTimeFile", "wavAudioFile")
_TITLES = ("title", "ctrTitle")
_NOT_BODY = (*_TITLES, "dt", "ftr", "hdr", "sldNum")


def read(name: str, data: bytes) -> Reading:
    return _Deck(name, data).read()


class _Template:
    """A layout or a master, from which a slide's placeholders take their bullets."""

    def __init__(self, root: Element) -> None:
        self.root, self.layer = root, Layer(root)
        self.shows_master = attribute(root, "showMasterSp") not in ("0", "false")
        self.styles = {"master": child(root, "txStyles", "bodyStyle")}
        for shape in descendants(root, "sp"):
            if (holder := _placeholder(shape)) is not NOTHING:
                style = child(shape, "txBody", "lstStyle")
                self.styles.setdefault(attribute(holder, "idx"), style)
                self.styles.setdefault(attribute(holder, "type"), style)


class _Deck:
    def __init__(self, name: str, data: bytes) -> None:
        self._draft, self._package = Draft(name), Package(name, data)
        self._graphics = Graphics(self._package, self._draft)
        self._path = self._package.related("", "officeDocument") or "ppt/presentation.xml"
        self._templates: dict[str, _Template] = {}
        self._seen: set[str] = set()
        self._schemes: dict[str, dict[str, str]] = {}
        self._grounds: Grounds | None = None  # while a slide's own shapes are read
        self._authors = {
            (kind, attribute(each, "id")): attribute(each, "name")
            for kind in ("commentAuthors", "authors")
            for each in self._package.xml(self._package.related(self._path, kind))
        }

    def read(self) -> Reading:
        root, sections = self._package.xml(self._path, is_needed=True), []
        for number, each in enumerate(children(child(root, "sldIdLst"), "sldId"), 1):
            if (path := self._package.target(self._path, each)) not in self._package:
                self._draft.left_out.append("Slides that are missing from the file.")
            elif self._is_new(path):
                sections += self._slide(number, path)
        return self._draft.reading(sections)

    def _is_new(self, path: str) -> bool:
        is_new = path not in self._seen
        self._seen.add(path)
        return is_new

    def _template(self, path: str) -> _Template:
        if path not in self._templates:
            self._templates[path] = _Template(self._package.xml(path))
        return self._templates[path]

    def _scheme(self, path: str) -> dict[str, str]:
        if path not in self._schemes:
            self._schemes[path] = theme.scheme(self._package.xml(path))
        return self._schemes[path]

    def _slide(self, number: int, path: str) -> list[Section]:
        root = self._package.xml(path, is_needed=True)
        layout = self._package.related(path, "slideLayout")
        master = self._package.related(layout, "slideMaster")
        layers = [Layer(root), self._template(layout).layer, self._template(master).layer]
        self._grounds = Grounds(layers, self._scheme(self._package.related(master, "theme")))
        titles, body = [], []
        for shape in self._shapes(child(root, "cSld", "spTree")):
            holder = _placeholder(shape)
            if (kind := attribute(holder, "type")) in _TITLES:
                titles += self._shape(path, shape, [])
            elif kind != "sldNum":
                body += self._shape(path, shape, self._inherited(holder, layout, master))
        self._grounds = None
        if attribute(root, "showMasterSp") not in ("0", "false"):
            body += self._backdrop(layout)
            body += self._backdrop(master) if self._template(layout).shows_master else []
        is_hidden = attribute(root, "show") in ("0", "false")
        body = [*titles, *body, *self._comments(path)]
        return self._draft.slide(number, flat(titles), body, self._notes(path), is_hidden)

    def _inherited(self, holder: Element, layout: str, master: str) -> list[Element]:
        if holder is NOTHING or attribute(holder, "type") in _NOT_BODY:
            return []
        near, far = self._template(layout).styles, self._template(master).styles
        own = near.get(attribute(holder, "idx"), near.get(attribute(holder, "type"), NOTHING))
        return [own, far.get("body", NOTHING), far["master"]]

    def _backdrop(self, path: str) -> list[Paragraph]:
        """Text typed on a layout shows on all of its slides, and is given with the first."""
        if not self._is_new(path):
            return []
        shapes = self._shapes(child(self._template(path).root, "cSld", "spTree"))
        typed = (each for each in shapes if tag(each) == "sp" and _placeholder(each) is NOTHING)
        return [found for each in typed for found in self._shape(path, each, [])]

    def _shapes(self, group: Element) -> Iterator[Element]:
        for each in group:
            if tag(each) == "AlternateContent":
                yield from self._shapes(chosen(each))
            elif len(each) and is_true(child(each[0], "cNvPr"), "hidden"):
                self._draft.hide("".join(map(str, each.itertext("{*}t"))))
            elif tag(each) == "grpSp":
                yield from self._shapes(each)
            else:
                yield each

    def _shape(self, path: str, shape: Element, styles: list[Element]) -> list[Paragraph]:
        match tag(shape):
            case "sp":
                if child(shape, "spPr", "blipFill") is not NOTHING:
                    self._draft.picture()
                grounds = self._grounds
                paint = Paint(grounds.colours, grounds.of(shape)) if grounds else Paint({})
                return slide_text.read(self._draft, child(shape, "txBody"), styles, paint)
            case "pic" if any(tag(each) in _MEDIA for each in child(shape, "nvPicPr", "nvPr")):
                self._draft.clip(attribute(child(shape, "nvPicPr", "cNvPr"), "name"))
            case "pic" | "contentPart":
                description = attribute(child(shape, "nvPicPr", "cNvPr"), "descr")
                return paragraph(self._draft.picture(description))
            case "graphicFrame":
                return self._graphic(path, child(shape, "graphic", "graphicData"))
        return []

    def _graphic(self, path: str, holder: Element) -> list[Paragraph]:
        content = holder[0] if len(holder) else NOTHING
        if tag(content) == "tbl":
            rows = [list(map(self._cell, children(row, "tc"))) for row in children(content, "tr")]
            return self._draft.table(rows)
        if tag(content) in ("chart", "relIds"):
            return self._graphics.read(path, content)
        if (embedded := next(descendants(holder, "oleObj"), NOTHING)) is not NOTHING:
            name = self._package.embedded_name(self._package.target(path, embedded))
            self._draft.embedded(attribute(embedded, "progId"), name)
        else:
            self._draft.picture()
        return []

    def _cell(self, cell: Element) -> Cell:
        if is_true(cell, "hMerge") or is_true(cell, "vMerge"):
            return Cell([], is_continued=not is_true(cell, "hMerge"))
        return Cell(slide_text.read(self._draft, child(cell, "txBody"), [], Paint({})))

    def _notes(self, slide: str) -> list[Paragraph]:
        if not self._is_new(path := self._package.related(slide, "notesSlide")):
            return []
        found = []
        for shape in self._shapes(child(self._package.xml(path), "cSld", "spTree")):
            if attribute(_placeholder(shape), "type") not in (*_NOT_BODY, "sldImg"):
                found += self._shape(path, shape, [])
        return found

    def _comments(self, slide: str) -> Iterator[Paragraph]:
        """Old ones are plain text. Modern ones are rich, and hold their replies."""
        for kind, path in self._package.relations(slide).values():
            if kind != "comments" or not self._is_new(path):
                continue
            for thread in children(self._package.xml(path), "cm"):
                for each in (thread, *children(child(thread, "replyLst"), "reply")):
                    plain = paragraph(child(each, "text").text or "")
                    rich = slide_text.read(self._draft, child(each, "txBody"), [], Paint({}))
                    key = "commentAuthors" if plain else "authors", attribute(each, "authorId")
                    text = comment(self._authors.get(key, ""), flat(plain or rich))
                    yield from paragraph(text)


def _placeholder(shape: Element) -> Element:
    return child(shape, "nvSpPr", "nvPr", "ph")
