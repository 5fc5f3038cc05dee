"""Word documents, with tracked changes accepted."""

import email
import email.policy

from backends.protocol.failure import HomespunError
from desktop.documents import formats
from desktop.documents.formats.office import contrast
from desktop.documents.formats.office.draft import Draft, Paragraph, comment, flat, paragraph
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
    is_on,
    is_true,
    tag,
)
from desktop.documents.formats.web import markup
from desktop.documents.formats.word.story import Story
from desktop.documents.formats.word.styles import Lists, Styles
from desktop.store.attachments import Reading


def read(name: str, data: bytes) -> Reading:
    return _Document(name, data).read()


class _Document:
    def __init__(self, name: str, data: bytes) -> None:
        self.draft, self._package = Draft(name), Package(name, data)
        self._path = self._package.related("", "officeDocument") or "word/document.xml"
        self._graphics = Graphics(self._package, self.draft)
        self.styles = Styles(self._package.xml(self._part("styles")))
        self.lists = Lists(self._package.xml(self._part("numbering")), self.styles)
        self._asides = {
            (kind, attribute(each, "id")): each
            for kind in ("footnote", "endnote", "comment")
            for each in children(self._package.xml(self._part(kind + "s")), kind)
        }
        self._seen: set[str] = set()
        self._in_aside = False

    def _part(self, kind: str) -> str:
        return self._package.related(self._path, kind) or f"word/{kind}.xml"

    def read(self) -> Reading:
        root = self._package.xml(self._path, is_needed=True)
        story = Story(self, self._path, self._page_colour(root))
        paragraphs = [each for body in children(root, "body") for each in story.blocks(body)]
        if story.is_cut_short:
            self.draft.left_out.append("The text after a field that is never closed.")
        self._margins(root)
        return self.draft.document(paragraphs)

    def _page_colour(self, root: Element) -> str:
        """Unknown if a shape may lie behind the text, as any in a header or a footer does."""
        related = self._package.relations(self._path).values()
        margins = {path for kind, path in related if kind in ("header", "footer")}
        if _has_backdrop(root) or any(_floats(self._package.xml(path)) for path in margins):
            return ""
        background = child(root, "background")
        is_white = attribute(background, "color", "auto").upper() in ("AUTO", contrast.WHITE)
        return contrast.WHITE * (is_white and not len(background))

    def _margins(self, root: Element) -> None:
        """Word keeps those of first and even pages after they have been switched off."""
        has_even = is_on(child(self._package.xml(self._part("settings")), "evenAndOddHeaders"))
        for section in descendants(root, "sectPr"):
            is_shown = {"even": has_even, "first": is_on(child(section, "titlePg"))}
            for kind in ("Header", "Footer"):
                for reference in children(section, kind.lower() + "Reference"):
                    path = self._package.target(self._path, reference)
                    if is_shown.get(attribute(reference, "type"), True) and self._is_new(path):
                        self.draft.margin(kind, Story(self, path).blocks(self._package.xml(path)))

    def _is_new(self, path: str) -> bool:
        is_new = path in self._package and path not in self._seen
        self._seen.add(path)
        return is_new

    def referred_to(self, reference: Element) -> str:
        kind = tag(reference).removesuffix("Reference")
        if self._in_aside and kind != "comment":  # Word has no notes within notes
            return ""
        if (aside := self._asides.pop((kind, attribute(reference, "id")), None)) is None:
            return ""
        was_in_aside, self._in_aside = self._in_aside, True
        paragraphs = Story(self, self._part(kind + "s")).blocks(aside)
        self._in_aside = was_in_aside
        if kind != "comment":
            return self.draft.note(paragraphs, kind == "endnote")
        text = comment(attribute(aside, "author"), flat(paragraphs))
        return text and " " + text

    def drawn(self, drawing: Element, story: Story) -> tuple[str, list[Paragraph]]:
        if (embedded := child(drawing, "OLEObject")) is not NOTHING:
            name = self._package.embedded_name(self._package.target(story.path, embedded))
            self.draft.embedded(attribute(embedded, "ProgID"), name)
            return "", []
        if tag(drawing) == "object":
            self.draft.omit("file" if child(drawing, "control") is NOTHING else "ActiveX control")
            return "", []
        frame = child(drawing, "*", "docPr")
        if is_true(frame, "hidden"):
            self.draft.hide("".join(map(str, drawing.itertext("{*}t"))))
            return "", []
        words: list[str] = []
        after: list[Paragraph] = []
        description, waiting = attribute(frame, "descr"), [drawing]
        while waiting:
            match tag(each := waiting.pop()):
                case "txbxContent":
                    after += Story(self, story.path).blocks(each)
                case "chart" | "relIds":
                    after += self._graphics.read(story.path, each)
                case "pic" | "imagedata" | "contentPart":
                    words.append(self.draft.picture(description))
                    description = ""
                case "textpath":  # WordArt, or a watermark
                    after += paragraph(attribute(each, "string"))
                case "AlternateContent":
                    waiting.append(chosen(each))
                case _:
                    waiting += reversed(each)
        return "".join(words), after

    def imported(self, chunk: Element, story: Story) -> list[Paragraph]:
        if not self._is_new(path := self._package.target(story.path, chunk)):
            return []
        data = self._package.read(path)
        if path.endswith((".mht", ".mhtml")):
            message = email.message_from_bytes(data, policy=email.policy.default)
            page = message.get_body(("html",))
            reading = markup.read(page.get_content() if page else "")
        elif path.endswith((".htm", ".html", ".xhtml", ".rtf", ".txt")) and data[:2] != b"PK":
            try:
                reading = formats.read(path, data, "", with_images=False)
            except HomespunError:
                self.draft.omit("file")
                return []
        else:
            self.draft.omit("file")
            return []
        self.draft.left_out += reading.left_out
        return [each for section in reading.sections for each in paragraph(section.text)]


def _floats(root: Element) -> bool:
    return next(root.iter("{*}anchor", "{*}pict", "{*}framePr"), None) is not None


def _has_backdrop(root: Element) -> bool:
    """A shape that text wraps around has none over it, unless that text floats too."""
    anchors = list(descendants(root, "anchor"))
    is_floating = next(root.iter("{*}framePr", "{*}tblpPr"), None) is not None
    return (
        (is_floating and _floats(root))
        or any(is_true(e, "behindDoc") or child(e, "wrapNone") is not NOTHING for e in anchors)
        or any("absolute" in each.get("style", "") for e in descendants(root, "pict") for each in e)
    )
