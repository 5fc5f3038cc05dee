"""Read English from Debian's packages, with transcripts that people made, and its scoring."""

import gzip
import re
import wave
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from backends.protocol.cancel import CancelToken
from backends.protocol.speech import SAMPLE_RATE
from bootstrap.system import SPEECH_CLIPS
from desktop.speech.recordings import Recording

LIBRIVOX = SPEECH_CLIPS  # pocketsphinx-testdata
_PROMPTS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")  # asterisk-core-sounds-en-wav
_PROMPT_TEXTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
_DIGITS = "zero one two three four five six seven eight nine"
_SPELT = {"mr": "mister", **{str(n): word for n, word in enumerate(_DIGITS.split())}}


class Clip(NamedTuple):
    path: Path
    text: str

    def samples(self) -> bytes:
        with wave.open(str(self.path)) as file:
            if file.getframerate() == SAMPLE_RATE:
                return bytes(file.readframes(file.getnframes()))
        with Recording(self.path.name, self.path, CancelToken()) as recording:
            return b"".join(recording.pieces())


def librivox() -> list[Clip]:
    lines = re.findall(r"<s> (.*) </s> \((.*)\)", (LIBRIVOX / "transcription").read_text())
    return [Clip(LIBRIVOX / f"{name}.wav", text) for text, name in lines]


def prompts() -> list[Clip]:
    """Allison Smith's, at telephone quality: all of 8 to 40 words, with no digits or remarks."""
    listing = gzip.decompress(_PROMPT_TEXTS.read_bytes()).decode()
    found = re.findall(r"^([\w-]+): ([A-Za-z ,.'?!-]+)$", listing, re.M)
    clips = {text: Clip(_PROMPTS / f"{name}.wav", text) for name, text in found}
    return [
        each for each in clips.values() if 8 <= len(words(each.text)) <= 40 and each.path.exists()
    ]


def write_wav(path: Path, pieces: Iterable[bytes]) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for piece in pieces:
            file.writeframes(piece)
    return path


def silence(seconds: float) -> bytes:
    return bytes(2 * round(seconds * SAMPLE_RATE))


def words(text: str) -> list[str]:
    return [_SPELT.get(word, word) for word in re.findall(r"[\w']+", text.lower())]


def word_errors(said: Sequence[str], heard: Sequence[str]) -> int:
    """Levenshtein's distance, a row at a time."""
    steps, others = np.arange(len(heard) + 1), np.array(heard, str)
    row = steps
    for word in said:
        best = np.minimum(row[:-1] + (others != word), row[1:] + 1)
        row = np.minimum.accumulate(np.concatenate([[row[0] + 1], best]) - steps) + steps
    return int(row[-1])


def error_rate(said: Sequence[str], heard: Sequence[str]) -> float:
    pairs = [(words(a), words(b)) for a, b in zip(said, heard, strict=True)]
    return sum(word_errors(*pair) for pair in pairs) / sum(len(a) for a, _ in pairs)
