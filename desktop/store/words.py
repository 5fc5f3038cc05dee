"""Text as search compares it: without case or accents, and with unspaced scripts split up."""

import json
import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")  # Latin, Hebrew and Arabic
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_STROKED = re.compile(f"[{''.join(_PLAIN_LETTERS)}]")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Each character counts as a word, and a search
# for several is a phrase.
UNSPACED = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af]"
)


def folded(text: object) -> str:
    if (letters := str(text)).isascii():
        return letters.lower()
    letters = _ACCENTS.sub("", unicodedata.normalize("NFKD", letters).casefold())
    return unicodedata.normalize(
        "NFC", _STROKED.sub(lambda found: _PLAIN_LETTERS[found[0]], letters)
    )


def searchable(text: str) -> str:
    return text if text.isascii() else re.sub(UNSPACED, r" \g<0> ", folded(text))


def searchable_parts(parts: object) -> str:
    """For SQL. Reasoning is left out, or it would drown what was really said."""
    try:
        keys = {"text": "text", "attachment": "name"}
        texts = [
            part[keys[part["type"]]] for part in json.loads(str(parts)) if part["type"] in keys
        ]
        return searchable(" ".join(texts))
    except (ValueError, TypeError, LookupError, RecursionError):
        return searchable(str(parts))
