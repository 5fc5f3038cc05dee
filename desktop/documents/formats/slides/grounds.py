"""The colour behind the text of each shape on a PowerPoint slide."""

from collections.abc import Iterator

from desktop.documents.formats.office import theme
from desktop.documents.formats.office.contrast import Backdrop, Box
from desktop.documents.formats.office.parts import NOTHING, Element, attribute, child, tag, whole

_FILLS = ("noFill", "solidFill", "gradFill", "blipFill", "pattFill", "grpFill")
_UNPAINTED = ("nvGrpSpPr", "grpSpPr", "extLst", "cxnSp")
_PLAIN_BACKGROUND = "1001"  # a theme's first


class Layer:
    """What a slide, a layout or a master paints."""

    def __init__(self, root: Element) -> None:
        self.background = child(root, "cSld", "bg")
        own_map = child(root, "clrMapOvr", "overrideClrMapping")
        self.names = dict(own_map.items() or child(root, "clrMap").items())
        self.painted = list(_painted(child(root, "cSld", "spTree")))


class Grounds:
    def __init__(self, layers: list[Layer], scheme: dict[str, str]) -> None:
        """The layers are the slide, its layout and its master."""
        names = next((each.names for each in layers if each.names), {})
        self.colours = scheme | {name: scheme.get(slot, "") for name, slot in names.items()}
        background = next((each.background for each in layers if len(each.background)), NOTHING)
        fill = child(background, "bgRef")
        if attribute(fill, "idx") != _PLAIN_BACKGROUND:
            fill = child(background, "bgPr", "solidFill")
        painted = (box for each in layers for box in each.painted)
        self._backdrop = Backdrop(theme.colour(fill, self.colours), painted)

    def of(self, shape: Element) -> str:
        fill = _fill(shape)
        if tag(fill) == "solidFill":
            return theme.colour(fill, self.colours)
        if _is_painted(shape):
            return ""
        # A group moves its shapes, and a placeholder may bring a fill from its layout.
        is_free = tag(shape.getparent()) == "spTree" and child(shape, "*", "nvPr", "ph") is NOTHING
        return self._backdrop.under(_box(shape) if is_free else None)


def _fill(shape: Element) -> Element:
    return next((each for each in child(shape, "spPr") if tag(each) in _FILLS), NOTHING)


def _is_painted(shape: Element) -> bool:
    if (fill := _fill(shape)) is not NOTHING:
        return tag(fill) != "noFill"
    return whole(attribute(child(shape, "style", "fillRef"), "idx")) > 0


def _painted(tree: Element) -> Iterator[Box | None]:
    for each in tree:
        if _is_painted(each) if tag(each) == "sp" else tag(each) not in _UNPAINTED:
            yield _box(each)


def _box(shape: Element) -> Box | None:
    """None if it is turned, or takes its place from its layout."""
    frames = (child(shape, *path, "xfrm") for path in (["spPr"], ["grpSpPr"], []))
    frame = next((each for each in frames if len(each)), NOTHING)
    if frame is NOTHING or whole(attribute(frame, "rot")):
        return None
    corner, size = child(frame, "off"), child(frame, "ext")
    x, y = (whole(attribute(corner, name)) for name in ("x", "y"))
    return Box(x, y, whole(attribute(size, "cx")), whole(attribute(size, "cy")))
