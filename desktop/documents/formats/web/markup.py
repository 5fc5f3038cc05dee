"""HTML as the text that a reader would see, with its headings, lists and tables."""

import re
from collections.abc import Callable

from desktop.documents.formats.omissions import Omissions
from desktop.store.attachments import Reading, Section

_VOID = "area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr"
_ATTRIBUTES = r"""(?:[^<>"'/]|/(?!>)|"[^<"]*+"|'[^<']*+')*+"""
_SELF_CLOSED = re.compile(rf"<(?!(?:{_VOID})[\s/])([a-z][\w:.-]*+)({_ATTRIBUTES})/>", re.I)
_SWALLOWING = re.compile(
    r"<(/?)(title|iframe|textarea|template|select|video|audio|canvas|svg|math|noframes|noembed)"
    r"(?=[\s>])[^<>]*+>",
    re.I,
)
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)


def read(html: str) -> Reading:
    omitted = Omissions()
    return Reading(sections(html, omitted), left_out=omitted.notes())


def sections(
    html: str,
    omitted: Omissions,
    linked: Callable[[str], str | None] = lambda address: None,
    with_title: bool = True,
) -> list[Section]:
    """Parsed as in a browser, to 512 levels. What lies deeper is kept, at that level."""
    import turbohtml

    from desktop.documents.formats.web.css_cascade import Styles
    from desktop.documents.formats.web.html_page import Page

    page = turbohtml.parse(_closed(html), positions=False)
    for title in page.select("title")[with_title:]:
        title.decompose()
    return Page(page, Styles(page, linked), omitted).sections()


def _closed(html: str) -> str:
    """To HTML's parser, XHTML's `<title/>` or a forgotten `</iframe>` takes in the whole rest."""
    if "http://www.w3.org/1999/xhtml" in html[:2000]:
        html = _CDATA.sub(lambda found: found[1].replace("&", "&amp;").replace("<", "&lt;"), html)
    html = _SELF_CLOSED.sub(r"<\1\2></\1>", html)
    ends = {found[2].lower(): found.start() for found in _SWALLOWING.finditer(html) if found[1]}

    def close(found: re.Match[str]) -> str:
        is_open = not found[1] and found.start() > ends.get(found[2].lower(), -1)
        return found[0] + f"</{found[2]}>" * is_open

    return _SWALLOWING.sub(close, html)
