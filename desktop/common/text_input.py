"""Text as people really save, pipe and type it."""

import re

from backends.common.units import size_text
from backends.protocol.failure import HomespunError

MAX_INPUT_BYTES = 16_000_000
ENCODINGS = {
    "utf-8": "UTF-8",
    "windows-1252": "Western (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "cp874": "Thai (Windows-874)",
    "cp932": "Japanese (Shift-JIS)",
    "euc_jp": "Japanese (EUC-JP)",
    "gb18030": "Chinese, simplified (GB18030)",
    "cp950": "Chinese, traditional (Big5)",
    "cp949": "Korean (EUC-KR)",
    "koi8_r": "Cyrillic (KOI8-R)",
    "iso8859_2": "Central European (ISO 8859-2)",
    "mac_roman": "Western (Mac Roman)",
    "cp850": "Western (DOS)",
}
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# chardet's names for those that are stored under another.
_STORED_NAMES = {
    "cp1252": "windows-1252",
    "euc_jis_2004": "euc_jp",
    "big5hkscs": "cp950",
    "koi8-r": "koi8_r",
    "iso8859-2": "iso8859_2",
    "mac-roman": "mac_roman",
}
_PADDING = "\0\x1a"  # old programs pad a file, or mark its end


def decode_text(data: bytes, source: str, encoding: str = "") -> tuple[str, str | None]:
    """The text with LF line ends, and the encoding if it had to be guessed."""
    if not data:  # as from every script that pipes nothing in
        return "", None
    if len(data) > MAX_INPUT_BYTES:
        message = f"{source} is larger than the limit of {size_text(MAX_INPUT_BYTES)}."
        raise HomespunError("input", message, "Send a part of it.")
    if not (name := encoding or detect_encoding(data)):
        raise _not_text(source)
    guess = None if encoding or name in _UNICODE else _STORED_NAMES.get(name, name)
    try:
        text = data.decode(name)
    except (UnicodeDecodeError, LookupError):
        if encoding and encoding.lower() != "utf-8":  # in UTF-8, a bad byte spoils only itself
            message = f"{source} cannot be read as {encoding}."
            raise HomespunError("input", message, "Choose another encoding.") from None
        text, guess = data.decode(name, "replace"), guess or name
    text = text.rstrip(_PADDING).lstrip("\ufeff")
    if "\0" in text:
        raise _not_text(source)
    return re.sub(r"\r\n?", "\n", text), guess


def detect_encoding(data: bytes) -> str | None:
    """None for binary data, which to chardet includes padding and a log's colour codes."""
    import chardet  # slow to import

    bare = data.rstrip(_PADDING.encode())
    sample = data if b"\0" in bare else bare.replace(b"\x1b", b" ")
    return chardet.detect(
        sample,
        max_bytes=MAX_INPUT_BYTES,
        include_encodings=[*_UNICODE, *ENCODINGS],
        prefer_superset=False,
        compat_names=False,
    )["encoding"]


def _not_text(source: str) -> HomespunError:
    return HomespunError("input", f"{source} is not text.", "Save it as UTF-8 text and try again.")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which bad arguments and clipboards hold and UTF-8 cannot."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def parse_number(text: str) -> float:
    """Read `0.6` or `0,6` as six tenths, whatever the locale. Raises ValueError."""
    text = text.strip().replace("−", "-").replace("٫", ".").replace(",", ".")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        raise ValueError(text)
    return float(text)


def parse_whole_number(text: str) -> int:
    """Read `4096`, `4,096` or `4.096`. Raises ValueError."""
    text = text.strip().replace("−", "-")
    if re.fullmatch(r"-?[1-9]\d{0,2}([.,\s]\d{3})+", text):
        text = re.sub(r"[.,\s]", "", text)
    return int(text)


def parse_tokens(text: str) -> int:
    """A whole number, or `16k` for 16,384, as contexts are shown. Raises ValueError."""
    if found := re.fullmatch(r"(\d{1,9}(?:[.,]\d{1,2})?) ?([km])", text.strip().lower()):
        return round(parse_number(found[1]) * (1024 if found[2] == "k" else 1024**2))
    return parse_whole_number(text)
