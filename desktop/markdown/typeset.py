"""LaTeX as SVG. Run as a program, it is the window's typesetting helper."""

import re
from typing import NamedTuple

from backends.helper import serve
from desktop.markdown.maths import LONGEST_FORMULA

_LARGEST_SIDE = 4000  # pixels
# The typesetter knows few environments, and has no numbering.
_REWRITES = (
    (r"\\(?:begin|end)\{(?:equation\*?|displaymath)\}|\\label\{[^{}]*\}", ""),
    (r"\\(?:nonumber|notag)\b", ""),
    (r"(\\begin\{align(?:ed)?at\*?\})\{\d+\}", r"\1"),
    (r"(\\(?:begin|end)\{)(?:(?:fl)?align|aligned|align(?:ed)?at)\*?\}", r"\1align*}"),
    (r"\\begin\{eqnarray\*?\}", r"\\begin{array}{rcl}"),
    (r"\\begin\{(?:gather|gathered|multline)\*?\}", r"\\begin{array}{c}"),
    (r"\\end\{(?:eqnarray|gather|gathered|multline)\*?\}", r"\\end{array}"),
    (r"\\tag\*?\{([^{}]*)\}", r"\\qquad\\text{(\1)}"),
    (r"\{dcases\}", "{cases}"),
)


class TypesetFormula(NamedTuple):
    svg: str
    width: float
    height: float
    descent: float  # below the baseline


def typeset(latex: str, display: bool, size: float, colour: str) -> TypesetFormula | None:
    """None if it is not a formula that can be drawn, and is better shown as it was written."""
    import ziamath

    from desktop.markdown import maths_font

    maths_font.install()
    ziamath.config.svg2 = False  # or QtSvg drops the glyphs
    if len(latex) > LONGEST_FORMULA:
        return None
    for unknown, known in _REWRITES:
        latex = re.sub(unknown, known, latex)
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
