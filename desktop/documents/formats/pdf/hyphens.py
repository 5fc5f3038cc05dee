"""Words that are broken at a line's end."""

import re
from typing import Any

from pypdfium2 import raw

from desktop.documents.formats.pdf.words import Line

CELL_BREAK = "\v"  # a line's end within a cell, which the row's text cannot keep
_MOST_LOOKED_AT = 60  # on a page
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)?")
_BROKEN = re.compile(r"(?<![^\W\d_])([^\W\d_]+)[-‐][\n\v](?=([^\W\d_]+))")
_SOFT_IN_LINE = re.compile("\xad(?![\n\v]|$)")


def mark_soft(page: Any, words: Line, text_objects: list[Any]) -> None:
    """PDFium gives either kind of hyphen one mark if a line follows, so each is read by itself."""
    if not (broken := [word for word in words if word.hyphen][:_MOST_LOOKED_AT]):
        return
    for each in text_objects:
        raw.FPDFPageObj_SetIsActive(each, False)
    for word in broken:
        raw.FPDFPageObj_SetIsActive(word.hyphen, True)
        alone = page.get_textpage()
        if alone.get_text_range().rstrip().endswith("\xad"):
            word.text = word.text[:-1] + "\xad"
        alone.close()
        raw.FPDFPageObj_SetIsActive(word.hyphen, False)
    for each in text_objects:
        raw.FPDFPageObj_SetIsActive(each, True)


def joined(pages: list[str]) -> list[str]:
    """Only where the document shows which is meant, as "re-sign" is not "resign"."""
    # Some fonts call every hyphen soft.
    is_soft_sure = not any(map(_SOFT_IN_LINE.search, pages))
    pages = [re.sub("\xad[\n\v]", "", text) if is_soft_sure else text for text in pages]
    pages = [text.replace("\xad", "-") for text in pages]
    known = {word for text in pages for word in _WORD.findall(text.lower())}

    def mended(broken: re.Match[str]) -> str:
        head, tail = broken[1].lower(), broken[2].lower()
        is_whole = head + tail in known and f"{head}-{tail}" not in known
        return broken[1] if is_whole else broken[0]

    return [_BROKEN.sub(mended, text).replace(CELL_BREAK, "") for text in pages]
