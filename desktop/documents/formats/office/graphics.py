"""The text in Office's charts and SmartArt diagrams, which are parts of their own."""

from desktop.documents.formats.office.draft import Cell, Draft, Paragraph, paragraph
from desktop.documents.formats.office.number_formats import number_text, typed
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    Package,
    attribute,
    child,
    children,
    descendants,
    tag,
    whole,
)


class Graphics:
    def __init__(self, package: Package, draft: Draft) -> None:
        self._package, self._draft = package, draft
        self._read: dict[str, list[Paragraph]] = {}

    def read(self, path: str, reference: Element) -> list[Paragraph]:
        """For a c:chart or a dgm:relIds in the part at this path."""
        is_chart = tag(reference) == "chart"
        if not is_chart:
            self._draft.left_out.append("How its diagrams look. Their words are read.")
        target = self._package.target(path, reference, "id" if is_chart else "dm")
        if target not in self._read:
            root = self._package.xml(target)
            self._read[target] = self._chart(root) if is_chart else _diagram(root)
        self._draft.repeat(sum(len(each.text) for each in self._read[target]))
        return self._read[target]

    def _chart(self, root: Element) -> list[Paragraph]:
        """The values that it was last drawn with, a row for each point."""
        columns: list[tuple[str, dict[int, str]]] = []
        labels = None
        for series in descendants(root, "ser"):
            along = _points(child(series, "cat")) or _points(child(series, "xVal"))
            if along != labels and (along or labels is None):
                columns.append(("", labels := along))
            amounts = _points(child(series, "val")) or _points(child(series, "yVal"))
            columns.append((_words(child(series, "tx")), amounts))
        indexes = sorted({index for _, points in columns for index in points})
        self._draft.repeat(len(indexes) * len(columns))
        rows = [[name for name, _ in columns]]
        rows += [[points.get(index, "") for _, points in columns] for index in indexes]
        cells = [[Cell(paragraph(text)) for text in row] for row in rows]
        return self._draft.chart(map(_words, descendants(root, "title")), cells)


def _points(source: Element) -> dict[int, str]:
    code = next(descendants(source, "formatCode"), NOTHING).text or ""
    points: dict[int, str] = {}
    for point in descendants(source, "pt"):  # categories can have several levels, inner first
        index, text = whole(attribute(point, "idx")), _formatted(child(point, "v").text or "", code)
        points[index] = f"{text} {points[index][:200]}" if index in points else text
    return points


def _formatted(text: str, code: str) -> str:
    try:
        shown = typed(float(text), code) if code else text
    except (ValueError, OverflowError):
        return text
    return number_text(shown, code) if isinstance(shown, float) else str(shown)


def _words(element: Element) -> str:
    lines = ["".join(map(str, each.itertext("{*}t"))) for each in descendants(element, "p")]
    return " ".join(" ".join(lines or map(str, element.itertext("{*}v"))).split())


def _diagram(root: Element) -> list[Paragraph]:
    """As the outline that SmartArt is typed in."""
    points = {attribute(each, "modelId"): each for each in children(child(root, "ptLst"), "pt")}
    below: dict[str, list[str]] = {}
    links = children(child(root, "cxnLst"), "cxn")
    for link in sorted(links, key=lambda each: whole(attribute(each, "srcOrd"))):
        if attribute(link, "type", "parOf") == "parOf":
            below.setdefault(attribute(link, "srcId"), []).append(attribute(link, "destId"))
    placed = {key for keys in below.values() for key in keys}
    waiting = [(key, -1) for key in reversed(points) if key not in placed]
    found = []
    while waiting:
        key, depth = waiting.pop()
        found += paragraph(_words(child(points.pop(key, NOTHING), "t")), "-", min(depth, 9))
        waiting += [(each, depth + 1) for each in reversed(below.pop(key, []))]
    return found
