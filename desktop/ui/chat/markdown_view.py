"""Markdown as a widget for each block, so that a streamed update touches only the last."""

from PySide6.QtWidgets import QWidget

from desktop.markdown import Block, GrowingMarkdown, split_blocks
from desktop.ui.chat.code_block import CodeBlock
from desktop.ui.text_view import LINE_HEIGHT_PERCENT, TextView
from desktop.ui.theme import code_font, colours
from desktop.ui.widgets import column, discard


def _document_style() -> str:
    theme = colours()
    return f"""
        p, li {{ line-height: {LINE_HEIGHT_PERCENT}%; margin: 0; }}
        li {{ margin-bottom: 3px; }}
        ul, ol, h1, h2, h3, h4, h5, h6 {{ margin: 0; }}
        h1, h2, h3, h4, h5, h6, th, strong {{ font-weight: 600; }}
        h1 {{ font-size: x-large; }}
        h2 {{ font-size: large; }}
        h3, h4, h5, h6 {{ font-size: medium; }}
        a {{ color: {theme.accent}; }}
        code, pre {{ font-family: '{code_font().family()}'; font-size: 13px; }}
        code, pre {{ background-color: {theme.panel}; white-space: pre-wrap; }}
        blockquote {{ color: {theme.muted}; margin: 0 0 0 16px; }}
        hr {{ background-color: {theme.line}; }}
        table {{ border-collapse: collapse; }}
        th, td {{ border-bottom: 1px solid {theme.line}; padding: 6px 10px 6px 0; }}
    """


class ProseBlock(TextView):
    def __init__(self) -> None:
        super().__init__("Reply")
        self.document().setDefaultStyleSheet(_document_style())
        self.document().setIndentWidth(26)


class MarkdownView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._layout = column(spacing=10)
        self.setLayout(self._layout)
        self._growing = GrowingMarkdown()
        self._shown: list[tuple[Block, ProseBlock | CodeBlock]] = []

    @property
    def block_widgets(self) -> list[ProseBlock | CodeBlock]:
        return [widget for _, widget in self._shown]

    def show_markdown(self, text: str, complete: bool) -> None:
        """A complete text is parsed whole, since its end can define a link used at its start."""
        blocks = split_blocks(text) if complete else self._growing.update(text)
        for index, block in enumerate(blocks):
            if index < len(self._shown) and self._shown[index][0].language != block.language:
                self._drop_from(index)
            if index == len(self._shown):
                widget = ProseBlock() if block.language is None else CodeBlock(block.language)
                self._layout.addWidget(widget)
                self._shown.append((block, widget))
            elif self._shown[index][0] == block:
                continue
            widget = self._shown[index][1]
            self._shown[index] = (block, widget)
            if isinstance(widget, CodeBlock):
                widget.show_code(block.content)
            else:
                widget.setHtml(block.content)
        self._drop_from(len(blocks))

    def _drop_from(self, index: int) -> None:
        while len(self._shown) > index:
            discard(self._shown.pop()[1])
