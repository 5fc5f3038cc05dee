"""Text as people really save, pipe and type it."""

import codecs
import locale
import re

from backends.failure import HomespunError
from backends.units import size_text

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
_SAMPLE = 50_000
_CONTROLS = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def decode_text(data: bytes, source: str, encoding: str = "") -> tuple[str, str | None]:
    """The text with LF line ends, and the encoding if it had to be guessed."""
    if len(data) > MAX_INPUT_BYTES:
        message = f"{source} is larger than the limit of {size_text(MAX_INPUT_BYTES)}."
        raise HomespunError("input", message, "Send a part of it.")
    marked = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    guess = None
    try:
        text = data.decode(encoding or marked or _unmarked_utf16(data) or "utf-8")
    except (UnicodeDecodeError, LookupError):
        if encoding:
            message = f"{source} cannot be read as {encoding}."
            raise HomespunError("input", message, "Choose another encoding.") from None
        guess = marked or _guess(data)
        text = data.decode(guess, "replace") if guess else "\0\1"
    text = text.rstrip("\0\x1a").lstrip("\ufeff")  # old programs pad a file, or mark its end
    if "\0" in text or len(_CONTROLS.findall(text[:_SAMPLE])) > min(len(text), _SAMPLE) / 20:
        raise HomespunError(
            "input", f"{source} is not text.", "Save it as UTF-8 text and try again."
        )
    return re.sub(r"\r\n?", "\n", text), guess


def _guess(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    if b"\0" in data.rstrip(b"\0"):
        return None
    lines = b"\n".join(line for line in data.splitlines() if not line.isascii())
    sample = (
        lines[:_SAMPLE] if len(lines) <= _SAMPLE else lines[:_SAMPLE].rpartition(b" ")[0] or lines
    )
    as_utf8 = sample.decode(errors="replace")
    if 4 * as_utf8.count("\ufffd") <= len(re.findall(r"[^\0-\x7f]", as_utf8)):
        return "utf-8"  # with a few bytes damaged
    readable = {name: text for name in ENCODINGS if (text := _strictly(data, sample, name))}
    for name in ("cp932", "euc_jp"):  # too short a note defeats statistics, but kana do not
        if 5 * len(re.findall("[ぁ-ヺ]", text := readable.get(name, ""))) > len(
            re.findall(r"[^\0-\x7f]", text)
        ):
            return name
    found = from_bytes(sample, cp_isolation=list(readable)) if readable else ()
    scores = {codecs.lookup(n).name: each for each in found for n in each.could_be_from_charset}
    best = next(iter(found), None)
    # In Western text an accent stands among plain letters, whereas other scripts come in runs.
    is_western = len(re.findall(rb"[\x80-\xff]{3}", sample)) * 12 < len(
        re.findall(rb"[\x80-\xff]", sample)
    )
    for name in (locale.getencoding(), "windows-1252"):
        mine = scores.get(codecs.lookup(name).name)
        is_close = not best or (mine and mine.chaos <= best.chaos + 0.02)
        if is_close and (is_western or name != "windows-1252") and _strictly(data, sample, name):
            return name
    return best.encoding if best else "windows-1252" * ("windows-1252" in readable) or None


def _strictly(data: bytes, sample: bytes, encoding: str) -> str:
    try:
        data.decode(encoding)
    except (UnicodeDecodeError, LookupError):
        return ""
    return sample.decode(encoding, "ignore")


def _unmarked_utf16(data: bytes) -> str | None:
    sample = data[:2000]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 4 and min(even, odd) <= len(sample) // 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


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
