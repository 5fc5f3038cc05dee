"""The colour that lies behind the text of an OpenDocument page or slide."""

from collections.abc import Iterator
from itertools import chain

from desktop.documents.formats.office.contrast import CLEAR, WHITE, Backdrop, Box, colour
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    attribute,
    child,
    descendants,
    points,
    tag,
)
from desktop.documents.formats.opendocument.styles import Styles, ground_in

DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_UNPAINTED = ("line", "connector", "layer-set", "page-thumbnail")


def of_pages(common: Element, has_shapes_behind: bool) -> str:
    """Unknown if any page is tinted, or any shape may lie behind the text."""
    layouts = descendants(common, "page-layout-properties")
    pages = [*layouts, *descendants(common, "drawing-page-properties")]
    pages += [*descendants(common, "header-footer-properties")]
    has_shapes = next(child(common, "master-styles").iter(DRAWING + "*"), None) is not None
    if has_shapes or has_shapes_behind:
        return ""
    return WHITE if all(ground_in(each) in (None, CLEAR, WHITE) for each in pages) else ""


class Layer:
    """What a slide or its master paints."""

    def __init__(self, page: Element, styles: Styles) -> None:
        self.ground = styles.of("drawing-page", attribute(page, "style-name")).get("ground", CLEAR)
        self.painted = list(_painted(page, styles))


def backdrop(slide: Layer, master: Layer) -> Backdrop:
    ground = next((each.ground for each in (slide, master) if each.ground != CLEAR), WHITE)
    return Backdrop(ground, chain(slide.painted, master.painted))


def of_shape(shape: Element, styles: Styles, behind: Backdrop) -> str:
    own = _fill(shape, styles)
    return behind.under(_box(shape)) if own is None else own


def _fill(shape: Element, styles: Styles) -> str | None:
    """None if what is behind it shows through."""
    is_frame = tag(shape) == "frame"
    if tag(shape) == "g" or (is_frame and child(shape, "text-box") is NOTHING):
        return ""
    name = attribute(shape, "style-name")
    style = styles.of("graphic", name) or styles.of("presentation", name)
    if style.get("fill", "none" * is_frame) == "none":
        return None
    return colour(style.get("ground"))


def _painted(page: Element, styles: Styles) -> Iterator[Box | None]:
    for shape in page.iterchildren(DRAWING + "*"):
        if tag(shape) not in _UNPAINTED and _fill(shape, styles) is not None:
            yield _box(shape)


def _box(shape: Element) -> Box | None:
    if attribute(shape, "transform") or not attribute(shape, "width"):
        return None
    return Box(*(points(attribute(shape, name)) for name in ("x", "y", "width", "height")))
