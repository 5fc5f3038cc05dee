"""The charsets that web pages and e-mail declare, under the names that browsers know."""

import codecs
import contextlib
import re

from backends.protocol.failure import HomespunError
from desktop.common.text_input import decode_text

_IN_PAGE = re.compile(
    rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w.:-]+)""", re.I
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def codec(label: str) -> str:
    """Empty if it says nothing. To a browser, "gb2312" is all of GB18030, and "latin1" has €."""
    import turbohtml.detect  # noqa: F401  registers the codecs
    import webencodings

    known = webencodings.lookup(label)
    if not known or "ascii" in label.lower() or known.name in ("replacement", "x-user-defined"):
        return ""
    return "utf-8" if known.name == "utf-8" else f"whatwg-{known.name}"


def of_page(data: bytes) -> str:
    found = None if data.startswith(_BYTE_ORDER_MARKS) else _IN_PAGE.search(data[:8192])
    is_true = found and not found[1].lower().startswith((b"utf-16", b"unicode"))  # it is legible
    return codec(found[1].decode()) if found and is_true else ""


def decoded(data: bytes, name: str, declared: str) -> tuple[str, str | None]:
    """The text, and its encoding unless that is plainly Unicode.

    A declaration is often stale, so it only takes the place of a guess, or of ASCII, which
    ISO-2022-JP passes for.
    """
    if declared not in ("", "utf-8") and not data.isascii():
        with contextlib.suppress(HomespunError):
            text, guess = decode_text(data, name)
            if not guess:
                return text, None
    text, guess = decode_text(data, name, declared)
    return text, guess or (None if declared in ("", "utf-8") else declared.removeprefix("whatwg-"))
