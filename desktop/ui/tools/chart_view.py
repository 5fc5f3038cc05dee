"""A chart in the transcript, with its data behind it."""

from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtGui import QGuiApplication, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QLabel, QMenu, QSizePolicy

from backends.protocol.messages import Chart
from desktop.tools.charts import canvas
from desktop.tools.charts.drawing import Drawing, drawn
from desktop.tools.charts.plot import described
from desktop.ui.saving import ask_to_save
from desktop.ui.theme import DARK, colours, zoom
from desktop.ui.tools.chart_image import as_png, image_of
from desktop.ui.tools.table_view import TableView
from desktop.ui.tools.unfolding import Unfold
from desktop.ui.widgets import STRETCH, Frame, MenuButton, add_action, column, row


class _Picture(QLabel):
    """Laid out again for each width, and kept as pixels, since there may be many marks."""

    def __init__(self, chart: Chart) -> None:
        super().__init__()
        self._chart = chart
        self._drawing: Drawing | None = None
        self._drawn_for, self._image = 0, QImage()
        self.setAccessibleName("Chart")
        self.setAccessibleDescription(described(chart))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(1, round(self._drawing.height * self._scale) if self._drawing else 300)

    @property
    def _scale(self) -> float:
        return min(zoom(), self.width() / self._drawing.width) if self._drawing else 1

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.width() != self._drawn_for:
            self._drawn_for, self._image = self.width(), QImage()
            palette = canvas.DARK if colours() == DARK else canvas.LIGHT
            width = int(self.width() / zoom())
            self._drawing = drawn(self._chart, palette, width, self.font().family())
            self.updateGeometry()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            ratio = painter.deviceTransform().m11()
            if self._drawing and (self._image.isNull() or self._image.devicePixelRatio() != ratio):
                self._image = image_of(self._drawing, self._scale * ratio)
                self._image.setDevicePixelRatio(ratio)
            painter.drawImage(0, 0, self._image)


class ChartView(Frame):
    def __init__(self, chart: Chart) -> None:
        super().__init__("card")
        self._chart = chart
        save = MenuButton("Save", self._fill_save, "quiet", "save")
        save.setAccessibleName("Save the chart")
        data = Unfold("Data", "Show the chart's data", partial(TableView, chart.data, "Chart data"))
        below = column(row(data, STRETCH, save), data.content, spacing=4, margins=(10, 0, 10, 0))
        self.setLayout(column(_Picture(chart), below, spacing=0, margins=(4, 6, 4, 8)))

    def _fill_save(self, menu: QMenu) -> None:
        """In the light theme, which suits a document or a slide."""
        picture = drawn(self._chart, font=self.font().family())
        save = partial(ask_to_save, self, self._chart.title or "Chart")
        add_action(menu, "PNG picture…", partial(save, ".png", partial(as_png, picture)))
        add_action(menu, "SVG drawing…", partial(save, ".svg", drawn(self._chart).svg.encode))
        clipboard = QGuiApplication.clipboard()
        add_action(menu, "Copy the picture", lambda: clipboard.setImage(image_of(picture, 2)))
