"""Text as people really save, pipe and type it."""

import codecs
import re

from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from desktop.common.text_encodings import guess_encoding

MAX_INPUT_BYTES = 16_000_000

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
        guess = marked or guess_encoding(data)
        text = data.decode(guess, "replace") if guess else "\0\1"
    text = text.rstrip("\0\x1a").lstrip("\ufeff")  # old programs pad a file, or mark its end
    if "\0" in text or len(_CONTROLS.findall(text[:_SAMPLE])) > min(len(text), _SAMPLE) / 20:
        raise HomespunError(
            "input", f"{source} is not text.", "Save it as UTF-8 text and try again."
        )
    return re.sub(r"\r\n?", "\n", text), guess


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
