"""LaTeX as SVG. Run as a program, it is the window's typesetting helper."""

import re
from typing import NamedTuple

from backends.helper import serve
from desktop.markdown.maths import LONGEST_FORMULA

_LARGEST_SIDE = 4000  # pixels


class TypesetFormula(NamedTuple):
    svg: str
    width: float
    height: float
    descent: float  # below the baseline


def typeset(latex: str, display: bool, size: float, colour: str) -> TypesetFormula | None:
    """None if it is not a formula that can be drawn, and is better shown as it was written."""
    import ziamath

    ziamath.config.svg2 = False  # or QtSvg drops the glyphs
    # The typesetter knows these environments only by their older names, and has no numbering.
    latex = re.sub(
        r"(\\(?:begin|end)\{)(?:aligned|align|gathered|gather\*?)\}", r"\1align*}", latex
    )
    latex = re.sub(r"\\(?:begin|end)\{equation\*?\}", "", latex)
    if len(latex) > LONGEST_FORMULA:
        return None
    try:
        svg = ziamath.Latex(latex, size=size, color=colour, inline=not display).svg()
        _, top, width, height = map(float, re.findall(r'viewBox="([^"]*)"', svg)[0].split())
    except Exception:  # unfinished or unknown LaTeX raises anything at all
        return None
    if not (0 < width <= _LARGEST_SIDE and 0 < height <= _LARGEST_SIDE):
        return None
    return TypesetFormula(svg, width, height, top + height)


if __name__ == "__main__":
    serve(typeset, tuple[str, bool, float, str])
