"""The languages that Whisper knows, by its codes and the names that OpenAI's API gives them."""

from backends.protocol.failure import HomespunError

_LISTED = """af Afrikaans, sq Albanian, am Amharic, ar Arabic, hy Armenian, as Assamese,
az Azerbaijani, ba Bashkir, eu Basque, be Belarusian, bn Bengali, bs Bosnian, br Breton,
bg Bulgarian, yue Cantonese, ca Catalan, zh Chinese, hr Croatian, cs Czech, da Danish, nl Dutch,
en English, et Estonian, fo Faroese, fi Finnish, fr French, gl Galician, ka Georgian, de German,
el Greek, gu Gujarati, ht Haitian Creole, ha Hausa, haw Hawaiian, he Hebrew, hi Hindi,
hu Hungarian, is Icelandic, id Indonesian, it Italian, ja Japanese, jw Javanese, kn Kannada,
kk Kazakh, km Khmer, ko Korean, lo Lao, la Latin, lv Latvian, ln Lingala, lt Lithuanian,
lb Luxembourgish, mk Macedonian, mg Malagasy, ms Malay, ml Malayalam, mt Maltese, mi Maori,
mr Marathi, mn Mongolian, my Myanmar, ne Nepali, no Norwegian, nn Nynorsk, oc Occitan, ps Pashto,
fa Persian, pl Polish, pt Portuguese, pa Punjabi, ro Romanian, ru Russian, sa Sanskrit, sr Serbian,
sn Shona, sd Sindhi, si Sinhala, sk Slovak, sl Slovenian, so Somali, es Spanish, su Sundanese,
sw Swahili, sv Swedish, tl Tagalog, tg Tajik, ta Tamil, tt Tatar, te Telugu, th Thai, bo Tibetan,
tr Turkish, tk Turkmen, uk Ukrainian, ur Urdu, uz Uzbek, vi Vietnamese, cy Welsh, yi Yiddish,
yo Yoruba"""
NAMES = dict(each.strip().split(" ", 1) for each in _LISTED.split(","))
_CODES = {"": "", "auto": "", "jv": "jw", "nb": "no", "fil": "tl"}
_CODES |= {spelling.lower(): code for code, name in NAMES.items() for spelling in (code, name)}


def code_for(typed: str) -> str:
    """From de, de-AT or German. Empty means that it is detected."""
    if (language := typed.strip().lower().replace("_", "-").partition("-")[0]) not in _CODES:
        message = f"Whisper does not know the language {typed[:40]!r}."
        raise HomespunError("usage", message, "Give a code such as en, de or zh, or leave it out.")
    return _CODES[language]
