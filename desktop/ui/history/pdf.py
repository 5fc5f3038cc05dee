"""A chat as a PDF. It needs Qt's fonts but no widget, so any thread may write one."""

import html
import re
import sys
from collections.abc import Sequence

from PySide6.QtCore import QBuffer, QLocale, QMarginsF, QSizeF, QUrl
from PySide6.QtGui import QGuiApplication, QPageLayout, QPageSize, QPdfWriter, QTextDocument

from backends.protocol.messages import AttachmentPart, Chart, Table
from desktop.chat.transfer.export import passages, shown_messages, speaker
from desktop.markdown.maths import as_typed, with_formulas
from desktop.markdown.parser import to_html
from desktop.markdown.typeset import typeset
from desktop.store.records import WholeChat
from desktop.tools import tables
from desktop.tools.charts.drawing import drawn
from desktop.ui.text.formulas import formula_image
from desktop.ui.theme import LIGHT, code_font
from desktop.ui.tools.chart_image import image_of

_DOTS_PER_INCH = 96  # so that a pixel here is a pixel in the window
_FORMULA_SCALE, _CHART_SCALE = 4, 3
_CHART_WIDTH, _TALLEST_CHART = 640, 880  # which fit on A4 and on Letter
_MOST_CELLS = 1000  # of one table; more would be dozens of pages
# A displayed formula has a line of its own already.
_BREAK_BESIDE = re.compile(r"<br />\s*(?=<div )|(?<=</div>)<br />")
# Elsewhere, only the native platform knows the system's fonts.
_PLATFORM = ["-platform", "offscreen"] if sys.platform == "linux" else []


def ensure_fonts() -> object:
    """For the command line, which keeps the result for as long as it writes."""
    return QGuiApplication.instance() or QGuiApplication(["homespun", *_PLATFORM])


def as_pdf(whole: WholeChat, missing: Sequence[AttachmentPart] = ()) -> bytes:
    document = QTextDocument()
    font = document.defaultFont()
    font.setPointSizeF(10.5)
    document.setDefaultFont(font)
    document.setDefaultStyleSheet(
        f"""
        code, pre {{ font-family: '{code_font().family()}'; font-size: 9pt; }}
        pre {{ background-color: {LIGHT.panel}; white-space: pre-wrap; }}
        table {{ border-collapse: collapse; }}
        th, td {{ border-bottom: 1px solid {LIGHT.line}; padding: 4px 12px 4px 0; }}
        .speaker {{ color: {LIGHT.accent}; font-weight: 600; margin-top: 20px; margin-bottom: 0; }}
        .thoughts {{ color: {LIGHT.muted}; }}
        """
    )

    def formula(latex: str, display: bool) -> str:
        if not (picture := typeset(latex, display, 15, LIGHT.text)):
            return f"<code>{html.escape(as_typed(latex, display))}</code>"
        image = formula_image(picture, 2, _FORMULA_SCALE, display)
        name = f"formula:{image.cacheKey()}"
        document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
        width = image.width() // _FORMULA_SCALE
        tag = f'<img src="{name}" width="{width}" style="vertical-align: middle">'
        return f'<div align="center">{tag}</div>' if display else tag

    def chart(shown: Chart) -> str:
        drawing = drawn(shown, width=_CHART_WIDTH, font=font.family())
        image = image_of(drawing, _CHART_SCALE)
        name = f"chart:{image.cacheKey()}"
        document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
        return f'<p><img src="{name}" height="{min(drawing.height, _TALLEST_CHART)}"></p>'

    def plain(text: str, kind: str = "") -> str:
        return (
            f'<p class="{kind}" style="white-space: pre-wrap">{html.escape(text)}</p>'
            if text
            else ""
        )

    parts = [
        f"<h1>{html.escape(whole.chat.title)}</h1>",
        plain(whole.chat.system_prompt, "thoughts"),
    ]
    for saved in shown_messages(whole):
        parts.append(plain(speaker(saved), "speaker"))
        for passage in passages(saved, missing, _MOST_CELLS):
            match passage:
                case Table():
                    parts.append(tables.as_html(passage))
                case Chart():
                    parts.append(chart(passage))
                case "markdown", text:
                    parts.append(_BREAK_BESIDE.sub("", with_formulas(to_html(text), formula)))
                case "note", text:
                    parts.append(f"<p><em>{html.escape(text)}</em></p>")
                case kind, text:
                    parts.append(plain(text, "thoughts" if kind == "reasoning" else ""))
    document.setHtml("".join(parts))

    output = QBuffer()
    output.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(output)
    is_american = QLocale().measurementSystem() == QLocale.MeasurementSystem.ImperialUSSystem
    writer.setPageSize(QPageSize.PageSizeId.Letter if is_american else QPageSize.PageSizeId.A4)
    writer.setPageMargins(QMarginsF(50, 50, 50, 50), QPageLayout.Unit.Point)
    writer.setResolution(_DOTS_PER_INCH)
    writer.setTitle(whole.chat.title)
    document.documentLayout().setPaintDevice(writer)
    document.setPageSize(QSizeF(writer.width(), writer.height()))
    document.print_(writer)
    return bytes(output.data().data())
