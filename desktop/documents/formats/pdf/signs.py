"""What a glyph stands for: a box, a tick or a bullet in a font of pictures, or several letters."""

import re
import unicodedata

from desktop.documents.formats import symbols

TICKS = frozenset("✓✔✕✖✗✘×xX")
_BOXES = str.maketrans(symbols.BOXES)
_BULLETS = str.maketrans("●▪➢❖", "••••")
# Symbol has no Latin letters, so these are codes that the file did not translate.
_SYMBOL_CODES = re.compile("[A-Za-z\uf000-\uf0ff]")
# LibreOffice's OpenSymbol stands in for all such fonts under their own codes, of which these
# have only one likely meaning.
_OTHER = "stand-in"
_STAND_INS = {
    0xF000 + code: symbols.in_unicode(chr(code), font)
    for font, codes in {
        "wingdings": b"o\xa7\xa8\xd8\xfb\xfc\xfd\xfe",
        "wingdings2": b"ORT",
        "symbol": b"\xb7",
    }.items()
    for code in codes
}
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
    name = re.sub(r"^[A-Z]{6}\+|#20|\W", "", font_name).lower()
    if re.fullmatch(r"symbol(mt)?(regular|bold|italic|identityh)*|standardsym\w*", name):
        return "symbol"
    if found := re.search(r"wingdings\d?|dingbats", name):
        return symbols.family(found[0].replace("dingbats", "zapfdingbats"))
    return _OTHER * ("symbol" in name)


def in_unicode(text: str, font: str) -> str:
    if font == _OTHER:
        return text.translate(_STAND_INS).translate(_BULLETS)
    if font == "symbol":
        return _SYMBOL_CODES.sub(lambda code: symbols.in_unicode(code[0], font), text)
    return symbols.in_unicode(text, font).translate(_BULLETS)
