"""Boxes, ticks and bullets in fonts that have pictures in place of letters."""

import re

EMPTY, TICKED = "[ ]", "[x]"
TICKS = frozenset("✓✔✕✖✗✘×xX")
BOXES = str.maketrans({"☐": EMPTY, "☑": TICKED, "☒": TICKED, "🗹": TICKED, "🗷": TICKED})

_PICTURES = {
    "wingdings": {"☐": "opqr\xa8", "☒": "x\xfd", "☑": "\xfe", "✓": "\xfc", "✗": "\xfb"}
    | {"•": "l\x9f\xa7\xd8v", "■": "n"},
    "wingdings2": {"☐": "*\xa3", "☒": "QST", "☑": "R", "✓": "P", "✗": "O", "•": "\x97"},
    "dingbats": {"☐": "opqr❏❐❑❒", "✓": "34", "✗": "5678", "•": "l", "■": "n"},
    "symbol": {"•": "\uf0b7"},
}
# A file gives such a glyph its own code, or that code in the private use area.
_TABLES = {
    font: {
        ord(code) | area: sign
        for sign, codes in signs.items()
        for code in codes
        for area in (0, 0xF000)
    }
    for font, signs in _PICTURES.items()
}


def family(font_name: str) -> str:
    """Or nothing, for a font of letters."""
    found = re.search(r"wingdings\d?|dingbats|symbol", re.sub(r"#20|\W", "", font_name).lower())
    return found[0] if found and found[0] in _TABLES else ""


def in_unicode(text: str, font: str) -> str:
    return text.translate(_TABLES[font])
