"""Check boxes, and the fonts that draw other signs in the place of letters."""

import re

BOXES = {"☐": "[ ]", "☑": "[x]", "☒": "[x]", "🗹": "[x]", "🗷": "[x]"}
_FONTS = {
    "symbol": (
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz\"$'-@\\^~"
        "¡¢£¤¥«¬\xad®¯°±²³´µ¶·¸¹º»¼ÄÅÆÇÈÉÊÌÍÎÏÐÑÒÓÔÕÖ×ØÙÚÛÜÞåò",
        "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖαβχδεφγηιϕκλμνοπθρστυϖωξψζ∀∃∋−≅∴⊥∼"
        "ϒ′≤⁄∞↔←↑→↓°±″≥×∝∂•÷≠≡≈…⊗⊕∅∩∪⊃⊇⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇒∑∫",
    ),
    "wingdings": ("opqr¨xýþûüJKLlnuv§Øßàáâçèð(*\x9f", "☐☐☐☐☐☒☒☑✗✓☺😐☹●■◆❖▪➢←→↑↓←→⇨☎✉•"),
    "wingdings2": ("£*0QRSTOP\x97", "☐☐☐☒☑☒☒✗✓•"),
    "webdings": ("acr", "✓☐✗"),
    "marlett": ("abr", "✓✓✗"),
    "zapfdingbats": ("opqr❏❐❑❒345678ln", "☐☐☐☐☐☐☐☐✓✓✗✗✗✗●■"),
}
_SIGNS = {
    font: {
        ord(code) | area: sign
        for code, sign in zip(*pair, strict=True)
        for area in (0, 0xF000)  # Windows also has them in the private use area
    }
    for font, pair in _FONTS.items()
}
_SIGNS["symbol"] = {0xF000 + code: chr(code) for code in range(32, 127)} | _SIGNS["symbol"]


def box(is_ticked: bool) -> str:
    return "[x]" if is_ticked else "[ ]"


def family(font_name: str | None) -> str:
    """Or nothing, for a font of letters."""
    name = re.sub(r"[\s'\"]", "", font_name or "").lower()
    return name if name in _SIGNS else ""


def in_unicode(text: str, font_name: str) -> str:
    return text.translate(_SIGNS[font]) if font_name and (font := family(font_name)) else text
