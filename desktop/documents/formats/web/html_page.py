"""A walk through a parsed page, writing what each element shows."""

import re
from collections.abc import Iterable, Iterator

from turbohtml import Document, Element, Node, Text

from desktop.documents.formats import TextTooLong
from desktop.documents.formats.office import runs
from desktop.documents.formats.omissions import Omissions
from desktop.documents.formats.web import html_inlines, html_tables
from desktop.documents.formats.web.css_cascade import Style, Styles
from desktop.documents.formats.web.html_flow import Flow
from desktop.documents.formats.web.html_look import WHITE, Look, is_removed, look_of
from desktop.documents.formats.web.html_tables import children, number
from desktop.store.attachments import LONGEST_TEXT, Section

_NOT_TEXT = {"script", "style", "template", "noframes", "noembed", "datalist", "meta", "link"}
_LEVELS = {f"h{level}": level for level in range(1, 7)} | {"dt": 7, "title": 0}
_BREAKS = dict.fromkeys(("p", "pre", "table", "blockquote", "hr", "dl", "figure", *_LEVELS), 2)
_BREAKS |= dict.fromkeys(("div", "dd", "li", "ul", "ol", "section", "article", "header"), 1)
_BREAKS |= dict.fromkeys(("footer", "nav", "aside", "main", "caption", "figcaption", "form"), 1)
_BREAKS |= dict.fromkeys(("summary", "option", "address", "center", "fieldset", "legend"), 1)
_BREAKS |= dict.fromkeys(("details", "dialog", "menu", "xmp", "td", "th"), 1)
_EMBEDDED = {"iframe", "frame", "object", "embed", "applet", "video", "audio", "canvas"}
_SPACED, _CELLS = ("button", "textarea"), ("td", "th")

# Each step yields the steps that must be taken before it goes on, so depth costs no recursion.
_Steps = Iterator["_Steps"]


class Page:
    def __init__(self, page: Document, styles: Styles, omitted: Omissions) -> None:
        self._page, self._styles, self._omitted = page, styles, omitted
        self._list_depth = self._table_characters = 0

    def sections(self) -> list[Section]:
        flow = Flow()
        look = Look(ground=WHITE if self._styles.has_known_grounds else None)
        stack = [self._nodes(self._page, look, flow)]
        while stack:
            if (inner := next(stack[-1], None)) is None:
                stack.pop()
            else:
                stack.append(inner)
        flow.end_section()
        return flow.sections

    def _nodes(self, nodes: Iterable[Node], look: Look, flow: Flow, gap: bool = False) -> _Steps:
        for node in nodes:
            if isinstance(node, Text):
                self._write(node.data, look, flow)
            elif isinstance(node, Element):
                yield self._element(node, look, flow)
                if gap:
                    flow.space()

    def _write(self, text: str, look: Look, flow: Flow) -> None:
        if look.hides_text and text.strip():
            self._omitted.has_hidden_text, text = True, " "
        elif look.symbol_font and text.strip():
            text = re.sub(r"\S+", lambda word: _signs(word[0], look.symbol_font), text)
        flow.write(text, look)

    def _look(self, element: Element, style: Style, outer: Look) -> Look | None:
        """None if it is hidden."""
        if not is_removed(element, style):
            return look_of(element, style, outer)
        if element.tag not in _NOT_TEXT and element.text.strip():
            self._omitted.has_hidden_text = True
        return None

    def _element(self, element: Element, outer: Look, flow: Flow) -> _Steps:
        tag = element.tag
        if tag in _NOT_TEXT or tag == "epub:default":
            is_tex = (element.attr("type") or "").startswith("math/tex")
            if (tag in _NOT_TEXT and not is_tex) or html_inlines.repeats_equation(element):
                return
        if box := html_inlines.box(element):  # often hidden, with a prettier one drawn over it
            flow.write(f" {box} ", Look())
        style = self._styles.of(element)
        if (look := self._look(element, style, outer)) is None or (box and tag == "input"):
            return
        if (drawn := self._drawn(element)) is not None:
            self._write(drawn, look, flow)
            return
        display = style.get("display", "")
        breaks = _BREAKS.get(tag, int(display in ("block", "list-item", "flex", "grid")))
        if display.startswith("inline") and tag == "div":
            breaks = 0
        is_spaced = tag in _SPACED or display in ("table-cell", "inline-flex")
        is_spaced |= tag == "div" and display not in ("", "inline")
        self._part(flow, breaks, is_spaced)
        yield self._contents(element, style, look, flow)
        if tag == "dt":  # a term stays with its meaning
            flow.lead("")
        else:
            self._part(flow, breaks, is_spaced)

    @staticmethod
    def _part(flow: Flow, breaks: int, is_spaced: bool) -> None:
        if breaks:
            flow.part(breaks)
        elif is_spaced:
            flow.space()

    def _drawn(self, element: Element) -> str | None:
        """Text that stands for a whole element, if it is not read piece by piece."""
        tag = element.tag
        if html_inlines.is_equation(element):
            text = html_inlines.equation(element)
            self._omitted.equations += text is None
            text = "[Equation]" if text is None else text
            return f" {text} " if html_inlines.stands_apart(element) else text
        if tag in ("img", "svg", "svg:svg"):
            is_icon = element.attr("aria-hidden") == "true" or element.attr("width") in ("0", "1")
            self._omitted.pictures += not is_icon
            return html_inlines.picture(element)
        if tag in ("input", "select"):
            return f" {html_inlines.field_value(element)} "
        if tag in _EMBEDDED:
            if (element.attr("type") or "").startswith("image/"):
                self._omitted.pictures += 1
            elif element.attr("width") not in ("0", "1"):  # a tracker
                self._omitted.embedded.append(html_inlines.embedded_name(element))
            return None if tag == "object" else " "  # an object may hold a text in its stead
        return None

    def _contents(self, element: Element, style: Style, look: Look, flow: Flow) -> _Steps:
        tag, display = element.tag, style.get("display", "")
        if tag == "br":
            flow.new_line()
        elif tag == "table":
            yield self._table(element, look, flow)
        elif display == "table-row" or element.attr("role") == "row":
            yield self._row(list(children(element)), html_tables.Grid(), look, flow)
        elif tag in ("ul", "ol", "menu"):
            yield self._list(element, style, look, flow)
        elif tag == "ruby":
            yield self._ruby(element, look, flow)
        elif tag in _LEVELS and not flow.is_cell:
            flow.begin_heading(_LEVELS[tag])
            yield self._nodes(element, look, flow)
            flow.end_heading()
        elif tag == "q":
            self._write("“", look, flow)
            yield self._nodes(element, look, flow)
            self._write("”", look, flow)
        else:
            gap = display.endswith(("flex", "grid"))
            yield self._nodes(element.shadow_root or (), look, flow)
            yield self._nodes(element, look, flow, gap)
            if tag == "dl" and not flow.is_cell:
                flow.leave(_LEVELS["dt"])

    def _list(self, element: Element, style: Style, look: Look, flow: Flow) -> _Steps:
        step = 1 if element.attr("reversed") is None else -1
        count = sum(child.tag == "li" for child in children(element))
        at = number(element.attr("start"), 1 if step > 0 else count)
        kind = style.get("list-style-type") or element.attr("type") or ""
        indent = "  " * min(self._list_depth, 20)
        self._list_depth += 1
        for node in element:
            if not isinstance(node, Element) or node.tag != "li":
                yield self._nodes([node], look, flow)
            elif self._look(node, self._styles.of(node), look):
                at = number(node.attr("value"), at)
                label = f"{html_inlines.item_label(at, kind)}." if element.tag == "ol" else "-"
                flow.lead(f"{indent}{label} ")
                yield self._element(node, look, flow)
                flow.drop_lead()
                at += step
        self._list_depth -= 1

    def _ruby(self, element: Element, look: Look, flow: Flow) -> _Steps:
        """The word stays whole, so that it can be found, and its reading follows."""
        guide = Flow(is_cell=True)
        for node in element:
            tag = _tag(node)
            if tag != "rp" or len(node.text.strip()) > 1:  # a longer one was never closed
                yield self._nodes([node], look, guide if tag in ("rt", "rtc") else flow)
        if guide.text:
            flow.put(f"({guide.text})")

    def _table(self, table: Element, look: Look, flow: Flow) -> _Steps:
        is_layout = html_tables.is_layout(table)
        for group in sorted(table, key=lambda node: _tag(node) == "tfoot"):
            if not isinstance(group, Element) or group.tag not in ("thead", "tbody", "tfoot"):
                yield self._nodes([group], look, flow)
            elif group_look := self._look(group, self._styles.of(group), look):
                yield self._rows(group, is_layout, group_look, flow)

    def _rows(self, group: Element, is_layout: bool, outer: Look, flow: Flow) -> _Steps:
        """At the parser's deepest level, anything may lie between rows and cells."""
        grid = html_tables.Grid()
        for row in group:
            if not isinstance(row, Element) or row.tag != "tr":
                yield self._nodes([row], outer, flow)
            elif look := self._look(row, self._styles.of(row), outer):
                cells = [cell for cell in children(row) if cell.tag in _CELLS]
                if is_layout and html_tables.holds_sections(cells):
                    grid.row([])
                    yield self._nodes(row, look, flow)
                else:
                    yield self._row(cells, grid, look, flow)
                    yield self._nodes(
                        (each for each in row if _tag(each) not in _CELLS), look, flow
                    )

    def _row(self, cells: list[Element], grid: html_tables.Grid, look: Look, flow: Flow) -> _Steps:
        written = []
        for cell in cells:
            inner = Flow(is_cell=True)
            yield self._element(cell, look, inner)
            flow.linked += inner.linked
            if self._styles.of(cell).get("display") != "none" and cell.attr("hidden") is None:
                written.append((cell, inner.text.strip()))
        texts = grid.row(written)
        self._table_characters += sum(map(len, texts)) * (not flow.is_cell)
        self._table_characters += len(texts) + grid.carried
        if self._table_characters > LONGEST_TEXT or sum(map(len, texts)) > LONGEST_TEXT:
            raise TextTooLong  # spans can multiply a small table
        flow.row(texts)


def _tag(node: Node) -> str:
    return node.tag if isinstance(node, Element) else ""


def _signs(letters: str, font: str) -> str:
    """Word and Outlook save a ticked box as "þ" in Wingdings, and μ as "m" in Symbol."""
    return runs.line([(letters, runs.Look(font=font))])
