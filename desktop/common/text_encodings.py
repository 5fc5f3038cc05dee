"""The likeliest encoding of text that is not sound UTF-8."""

import codecs
import contextlib
import locale
import re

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
_WESTERN = "windows-1252"
_SAMPLE_BYTES = 50_000
_CLOSE_CALL = 0.02  # in charset-normalizer's measure of mess
_SIGN_IN_A_WORD = re.compile(r"[a-z][¡-©¬®-³¹»-¿×÷][^\W\d_]")


def guess_encoding(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    if b"\0" in data.rstrip(b"\0"):
        return None
    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())
    if len(sample) > _SAMPLE_BYTES:
        sample = sample[:_SAMPLE_BYTES].rpartition(b" ")[0] or sample
    if _share_of("\ufffd", sample.decode(errors="replace")) <= 0.25:
        return "utf-8"  # with a few bytes damaged
    readings = {}
    for name in (locale.getencoding(), *ENCODINGS):
        with contextlib.suppress(UnicodeDecodeError, LookupError):
            data.decode(name)
            readings[name] = sample.decode(name, "ignore")
    # A short note defeats statistics, but kana give it away, and so does a sign inside a word.
    for name in ("cp932", "euc_jp"):
        if _share_of("[ぁ-ヺ]", readings.get(name, "")) > 0.2:
            return name
    names = [name for name, text in readings.items() if not _SIGN_IN_A_WORD.search(text)]
    if not (found := list(from_bytes(sample, cp_isolation=names or list(readings)))):
        return _WESTERN if _WESTERN in readings else None
    close = {
        codecs.lookup(name).name
        for each in found
        for name in each.could_be_from_charset
        if each.chaos <= found[0].chaos + _CLOSE_CALL
    }
    # In Western text an accent stands among plain letters, whereas other scripts come in runs.
    is_western = _share_of(r"[^\0-\x7f]{3}", sample.decode("latin-1")) < 1 / 12
    preferred = [locale.getencoding(), *[_WESTERN] * is_western]
    return next(
        (n for n in preferred if n in names and codecs.lookup(n).name in close), found[0].encoding
    )


def _share_of(pattern: str, text: str) -> float:
    """Matches, for each character that is not ASCII."""
    return len(re.findall(pattern, text)) / max(1, len(re.findall(r"[^\0-\x7f]", text)))
