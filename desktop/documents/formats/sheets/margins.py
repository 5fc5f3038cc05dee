"""Excel's codes for page headers and footers."""

import re

_CODE = re.compile(r'&("[^"]*"?|K[0-9A-Fa-f+-]{6}|\d+|.)', re.S)


def margin_texts(code: str) -> list[str]:
    """Left, centre and right, but for any that numbers the pages."""
    parts: list[list[str]] = [[]]
    for at, piece in enumerate(_CODE.split(code)):
        if at % 2 == 0 or piece == "&":
            parts[-1].append(piece)
        elif piece in ("L", "C", "R"):
            parts.append([])
        elif piece == "P":
            parts[-1].append("&P")
    return ["".join(part) for part in parts if "&P" not in part]
