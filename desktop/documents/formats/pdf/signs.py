"""What a glyph stands for: a box, a tick or a bullet in a font of pictures, or several letters."""

import re
import unicodedata

from desktop.documents.formats import symbols

TICKS = frozenset("✓✔✕✖✗✘×xX")
_BOXES = str.maketrans(symbols.BOXES)
_BULLETS = str.maketrans("●▪➢❖", "••••")
_PRIVATE = re.compile("[\uf000-\uf0ff]")
_FORMS = re.compile("[\ufb1d-\ufdfb\ufe70-\ufefc]")
_LIGATURES = {
    unicodedata.normalize("NFKC", chr(code))
    for code in (*range(0xFC00, 0xFDFC), *range(0xFEF5, 0xFEFD))
}


def ligature(glyph: str) -> str:
    """Of Arabic or Hebrew. PDFium reverses the letters that a font gives for one glyph, but not
    those of a presentation form that it takes apart itself."""
    letters = "".join(each for each in glyph if not unicodedata.combining(each))
    is_form = letters in _LIGATURES and letters[::-1] not in _LIGATURES
    return (letters if is_form else letters[::-1]) + "".join(filter(unicodedata.combining, glyph))


def without_forms(text: str) -> str:
    """With plain letters for those that are shaped by their place in a word."""
    return _FORMS.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)


def with_plain_boxes(text: str) -> str:
    return re.sub("☐[✓✔✗✘]|[✓✔✗✘]☐", "☒", text).translate(_BOXES)


def family(font_name: str) -> str:
    """Or nothing, for a font of letters."""
    found = re.search(r"wingdings\d?|dingbats|symbol", re.sub(r"#20|\W", "", font_name).lower())
    return symbols.family(found[0].replace("dingbats", "zapfdingbats")) if found else ""


def in_unicode(text: str, font: str) -> str:
    if font == "symbol":  # PDFium knows this one, but for its codes in the private use area
        return _PRIVATE.sub(lambda code: symbols.in_unicode(code[0], font), text)
    return symbols.in_unicode(text, font).translate(_BULLETS)
