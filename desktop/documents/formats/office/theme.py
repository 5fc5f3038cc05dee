"""The colours of an Office theme, and the DrawingML fills that use them."""

from desktop.documents.formats.office import contrast
from desktop.documents.formats.office.parts import NOTHING, Element, attribute, child, tag


def scheme(theme: Element) -> dict[str, str]:
    """By names such as lt1 and accent2."""
    return {
        tag(each): contrast.colour(attribute(each[0], "lastClr") or attribute(each[0], "val"))
        for each in child(theme, "themeElements", "clrScheme")
        if len(each)
    }


def colour(fill: Element, colours: dict[str, str]) -> str:
    """Unknown if it is tinted or translucent."""
    chosen = next(iter(fill), NOTHING)
    name = attribute(chosen, "val")
    known = {
        "srgbClr": contrast.colour(name),
        "schemeClr": colours.get(name, ""),
        "prstClr": contrast.WHITE * (name == "white"),
    }
    return "" if len(chosen) else known.get(tag(chosen), "")
