"""Bar charts side by side, as SVG."""

from collections.abc import Mapping
from html import escape

_WIDTH, _ROW, _LABEL, _BAR = 420, 22, 170, 190


def bars(panels: Mapping[str, Mapping[str, float]]) -> str:
    shapes, top = [], 0
    titles = list(panels)
    for pair in (titles[at : at + 2] for at in range(0, len(titles), 2)):
        for column, title in enumerate(pair):
            left, values = 16 + column * _WIDTH, panels[title]
            x = left + _LABEL
            shapes.append(
                f'<text x="{left}" y="{top + 28}" font-weight="600">{escape(title)}</text>'
            )
            for row, (name, value) in enumerate(values.items()):
                y, length = top + 40 + row * _ROW, _BAR * value / max(values.values())
                colour = "#b4501e" if name.startswith("Homespun") else "#b9b4ac"
                shapes += [
                    f'<text x="{left}" y="{y + 13}">{escape(name)}</text>',
                    f'<path d="M{x} {y}h{length:.1f}v16H{x}" fill="{colour}"/>',
                    f'<text x="{x + length + 6:.1f}" y="{y + 13}">{value:.3g}</text>',
                ]
        top += 48 + _ROW * max(len(panels[title]) for title in pair)
    size = f'width="{2 * _WIDTH + 16}" height="{top + 8}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">\n'
        f'<rect {size} fill="#fdfcfa"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
