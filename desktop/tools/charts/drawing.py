"""Lays a chart out as SVG. The window, saved pictures and every export show this one drawing."""

import math
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from backends.protocol.messages import Chart
from desktop.tools.charts.axes import Axis, date_axis, figure_text, number_axis
from desktop.tools.charts.canvas import LIGHT, Canvas, Palette, Point, escaped, fitted, width_of
from desktop.tools.charts.plot import described, plot_of

WIDTH = 720
_NARROWEST = 280
_MARGIN, _LINE, _GAP = 14, 20, 8
_TITLE_SIZE = 14
_PLOT_HEIGHT = 220
_MOST_MARKED = 40  # points of a line
_WIDEST_BAR, _WIDEST_LABEL = 56, 150
_BAND_FILLED = 0.76


class Drawing(NamedTuple):
    svg: str
    width: int
    height: int


def drawn(
    chart: Chart, palette: Palette = LIGHT, width: int = WIDTH, font: str = "sans-serif"
) -> Drawing:
    """Text keeps its size at any width."""
    width = max(_NARROWEST, width)
    layout = _Layout(chart, palette, width)
    height = math.ceil(layout.draw())
    size = f'width="{width}" height="{height}"'
    return Drawing(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" '
        f'role="img" font-family="{escaped(font)}"><desc>{escaped(described(chart))}</desc>'
        f'<rect {size} fill="{palette.background}"/>{"".join(layout.canvas.shapes)}</svg>',
        width,
        height,
    )


class _Layout:
    """It works down the page."""

    def __init__(self, chart: Chart, palette: Palette, width: int) -> None:
        self.canvas, self._chart, self._plot = Canvas(palette), chart, plot_of(chart)
        self._right, self._y = width - _MARGIN, float(_MARGIN - 4)
        self._values = [v for each in self._plot.series for v in each.values if v is not None]

    def draw(self) -> float:
        """Gives the height."""
        chart, plot = self._chart, self._plot
        self._caption(chart.title, size=_TITLE_SIZE)
        if not self._values:
            self._caption("There are no numbers to draw.")
            return self._y + _MARGIN
        if plot.series[1:]:
            self._legend()
        band = (self._right - _MARGIN - 50) / len(plot.labels)
        is_crowded = max(map(width_of, plot.labels)) + _GAP > band
        if chart.kind == "bar" and plot.scale == "category" and is_crowded:
            self._lying_bars()
        else:
            self._upright()
        self._caption(plot.note)
        return self._y + _MARGIN - 4

    def _caption(self, text: str, centre: float | None = None, size: int = 12) -> None:
        room = self._right - _MARGIN if centre is None else 2 * (self._right - centre)
        if text := fitted(text, room / (1.1 if size == _TITLE_SIZE else 1), size):  # bold is wider
            x, anchor = (_MARGIN, "start") if centre is None else (centre, "middle")
            self.canvas.text(x, self._y + _LINE / 2, text, anchor, size)
            self._y += _LINE + (4 if size == _TITLE_SIZE else 0)

    def _legend(self) -> None:
        x, kind = float(_MARGIN), self._chart.kind
        key = {"bar": 16, "line": 34, "scatter": 10}[kind]
        for index, series in enumerate(self._plot.series):
            name = fitted(series.name, 200)
            if x > _MARGIN and x + key + 6 + width_of(name) > self._right:
                x, self._y = _MARGIN, self._y + _LINE
            y = self._y + _LINE / 2
            if kind == "bar":
                self.canvas.bar(index, (x, y - 6), (x + key, y + 6))
            else:
                self.canvas.markers(index, [(x + key / 2, y)])
            if kind == "line":
                self.canvas.line(index, [(x, y), (x + key, y)])
            self.canvas.text(x + key + 6, y, name)
            x += key + 6 + width_of(name) + 14
        self._y += _LINE + 2

    def _upright(self) -> None:
        chart, plot, canvas = self._chart, self._plot, self.canvas
        self._caption(chart.y_label)
        axis = number_axis([*self._values, 0] if chart.kind == "bar" else self._values, 5)
        left = _MARGIN + max(width_of(text) for _, text in axis.ticks) + _GAP
        bottom = self._y + 2 * _GAP + _PLOT_HEIGHT

        def y_of(value: float) -> float:
            return bottom - _PLOT_HEIGHT * axis.share(value)

        for value, text in axis.ticks:
            canvas.rule((left, y_of(value)), (self._right, y_of(value)), value == 0)
            canvas.text(left - _GAP, y_of(value), text, "end")
        room = self._right - left
        across, inset = self._x_axis(room)

        def x_of(value: float) -> float:
            return left + inset + (room - 2 * inset) * across.share(value)

        self._labels_under(across, x_of, bottom)
        if chart.kind == "bar":
            self._bars(room / len(plot.xs), lambda at, by, v: (x_of(at) + by, y_of(v)))
            for at, value, text in self._figures(room / len(plot.xs)):
                if (y := y_of(value) + (9 if value < 0 else -9)) < bottom - 4:
                    canvas.text(x_of(at), y, text, "middle")
        else:
            for index, (_, values) in enumerate(plot.series):
                pairs = zip(plot.xs, values, strict=True)
                self._points(index, [None if v is None else (x_of(x), y_of(v)) for x, v in pairs])
        self._caption(chart.x_label, left + room / 2)

    def _x_axis(self, room: float) -> tuple[Axis, int]:
        """With how far its ends are from the sides."""
        plot = self._plot
        if plot.scale == "category" or self._chart.kind == "bar":
            band = room / len(plot.xs)
            every = math.ceil((min(_WIDEST_LABEL, max(map(width_of, plot.labels))) + _GAP) / band)
            ticks = list(zip(plot.xs, plot.labels, strict=True))[::every]
            ticks = [(x, fitted(label, every * band - _GAP + 0.01)) for x, label in ticks]
            return Axis(-0.5, len(plot.xs) - 0.5, ticks), 0
        make = date_axis if plot.scale == "date" else number_axis
        return make(plot.xs, int(room / 90)), 16

    def _labels_under(self, axis: Axis, x_of: Callable[[float], float], top: float) -> None:
        """One that would touch the one before it is left out."""
        taken = -math.inf
        for value, text in axis.ticks:
            half = width_of(text) / 2
            x = max(half + 2, min(x_of(value), self._right + _MARGIN - 2 - half))
            if x - half >= taken:
                self.canvas.rule((x_of(value), top), (x_of(value), top + 4))
                self.canvas.text(x, top + 4 + _LINE / 2, text, "middle")
                taken = x + half + 2
        self._y = top + 4 + _LINE

    def _lying_bars(self) -> None:
        """So that long names, and many, can all be read."""
        chart, plot, canvas = self._chart, self._plot, self.canvas
        self._caption(chart.x_label)
        labels = [fitted(label, self._right * 0.36) for label in plot.labels]
        left = _MARGIN + max(map(width_of, labels)) + _GAP
        figures = self._figures(self._right * 0.15)
        spare = max((width_of(text) + 4 for *_, text in figures), default=_MARGIN)
        room, band = self._right - spare - left, max(22, 13 * len(plot.series))
        axis = number_axis([*self._values, 0], int(room / 80))
        top = self._y + 2
        bottom = top + band * len(labels)

        def x_of(value: float) -> float:
            return left + room * axis.share(value)

        for value, _ in axis.ticks:
            canvas.rule((x_of(value), top), (x_of(value), bottom), value == 0)
        for at, label in enumerate(labels):
            canvas.text(left - _GAP, top + band * (at + 0.5), label, "end")
        self._labels_under(axis, x_of, bottom)
        self._bars(band, lambda at, by, v: (x_of(v), top + band * (at + 0.5) + by))
        for at, value, text in figures:
            canvas.text(x_of(max(0, value)) + 4, top + band * (at + 0.5), text)
        self._caption(chart.y_label, left + room / 2)

    def _figures(self, room: float) -> list[tuple[int, float, str]]:
        """The values to write beside the bars of a lone series, if there is room for each."""
        (_, values), *others = self._plot.series
        figures = [(at, v, figure_text(v)) for at, v in enumerate(values) if v is not None]
        return [] if others or any(width_of(text) + 4 > room for *_, text in figures) else figures

    def _bars(self, band: float, point: Callable[[float, float, float], Point]) -> None:
        """`point` takes a category, a distance from its middle, and a value."""
        series = self._plot.series
        thickness = min(_WIDEST_BAR, band * _BAND_FILLED / len(series))
        filled = thickness - (1 if thickness > 5 else 0)
        for index, (_, values) in enumerate(series):
            start = (index - len(series) / 2) * thickness
            for at, value in enumerate(values):
                if value is not None:
                    self.canvas.bar(index, point(at, start, 0), point(at, start + filled, value))

    def _points(self, series: int, points: list[Point | None]) -> None:
        """A line breaks at a missing value, rather than make one up."""
        marked = [point for point in points if point]
        if self._chart.kind == "scatter":
            self.canvas.markers(series, marked, 0.8 if len(marked) < 500 else 0.45)
            return
        runs = [[p for p in run if p] for is_known, run in groupby(points, bool) if is_known]
        for run in runs:
            if run[1:]:
                self.canvas.line(series, run, 2 if len(marked) < 200 else 1)
        if len(marked) > _MOST_MARKED:  # a few still tell the series apart
            few = marked[:: len(marked) // 8] if self._plot.series[1:] else []
            marked = [*few, *(run[0] for run in runs if not run[1:])]
        self.canvas.markers(series, marked)
