"""PDFs of given drawing operators."""

_FONTS = {
    "F": "/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding",
    "G": "/Type1/BaseFont/Courier/ToUnicode 3 0 R",
    "W": "/Type1/BaseFont/Wingdings-Regular/Encoding/WinAnsiEncoding/ToUnicode 3 0 R",
    "S": "/Type1/BaseFont/SymbolMT/ToUnicode 3 0 R",
    "O": "/Type1/BaseFont/ABCDEF+OpenSymbol/Encoding/WinAnsiEncoding/ToUnicode 3 0 R",
    "Z": "/Type1/BaseFont/ZapfDingbats",
}


def text(x, y, words, size=10, font="F", state=""):
    codes = words if isinstance(words, bytes) else words.encode("cp1252")
    return f"q BT {state} /{font} {size} Tf {x} {y} Td <{codes.hex()}> Tj ET Q "


def rule(x, y, far_x, far_y):
    return f"0.5 w {x} {y} m {far_x} {far_y} l S "


def picture(x, y, width, height):
    return f"q {width} 0 0 {height} {x} {y} cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID ee> EI Q "


def stream(content, entries=""):
    return f"<<{entries}/Length {len(content)}>>stream\n{content}\nendstream"


def made(*pages, page="", catalog="", objects=(), glyphs=()):
    """`objects` are numbered from 10. For `glyphs`, fonts G, W, S and O count codes from A."""
    codes = (f"<{65 + n:02x}> <{each.encode('utf-16-be').hex()}>" for n, each in enumerate(glyphs))
    fonts = "".join(f"/{key}<</Type/Font/Subtype{font}>>" for key, font in _FONTS.items())
    layers = "/Properties<</Layer 10 0 R>>"
    kids = " ".join(f"{100 + 2 * n} 0 R" for n in range(len(pages)))
    parts = {
        1: f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        2: f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/Resources<</Font<<{fonts}>>{layers}>>>>",
        3: stream(f"{len(glyphs)} beginbfchar {' '.join(codes)} endbfchar"),
        **dict(enumerate(objects, 10)),
    }
    for n, content in enumerate(pages):
        entries = f"/MediaBox[0 0 600 600]/Contents {101 + 2 * n} 0 R{page}"
        parts |= {
            100 + 2 * n: f"<</Type/Page/Parent 2 0 R{entries}>>",
            101 + 2 * n: stream(content),
        }
    body = "".join(f"{number} 0 obj{part} endobj\n" for number, part in parts.items())
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>".encode()
