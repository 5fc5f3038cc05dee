"""Decodes one window of audio, by the rules of Whisper's paper.

whisper.cpp's own loop would encode it twice to detect the language, and stop at 220 tokens.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from backends.engines.whisper.model import WhisperModel
from backends.engines.whisper.voice_activity import VoiceDetector
from backends.formats import whisper
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.requests import DetectVoice, LoadSpeech, Transcribe
from backends.protocol.speech import SAMPLE_RATE, Recognised, Segment

_TICK_S = 0.02  # between two timestamp tokens
_LATEST_START = 50  # ticks
_FALLBACK_TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
_LEAST_LOGPROB, _MOST_COMPRESSION, _NO_SPEECH = -1.0, 2.4, 0.6
_LONGEST_PROMPT = 128  # tokens
_SURE_OF_LANGUAGE, _ENOUGH_TO_BE_SURE_S = 0.9, 3
_LOOP_TOKENS = 48
_Logits = NDArray[np.float32]


class _Attempt(NamedTuple):
    tokens: list[int]
    logprob: float  # of a token, on average
    temperature: float
    is_looping: bool
    has_ended: bool


def _floats(samples: bytes) -> NDArray[np.float32]:
    return np.asarray(np.frombuffer(samples, "<i2") / 32768, np.float32)


def _log_sum(logits: _Logits) -> float:
    if (top := float(logits.max())) == -np.inf:
        return top
    return top + float(np.log(np.exp(logits - top).sum()))


class Recogniser:
    def __init__(self, request: LoadSpeech) -> None:
        self.model = model = WhisperModel(Path(request.path), request.on_gpu)
        self._detector = VoiceDetector()
        self._tokenizer = Tokenizer.from_str(model.values[whisper.TOKENIZER])
        self._tokenizer.encode_special_tokens = True  # so a prompt stays text
        self._end, self._start = self._token("endoftext"), self._token("startoftranscript")
        self._first_time = self._token("notimestamps") + 1
        self._suppressed = [
            *model.values.get(whisper.SUPPRESSED, ()),
            *range(self._start, self._first_time),
        ]
        is_multilingual = model.values["whisper.vocabulary"] >= whisper.MULTILINGUAL_VOCABULARY
        self._languages = {
            self._tokenizer.id_to_token(token)[2:-2]: token
            for token in range(self._start + 1, self._token("translate"))
            if is_multilingual
        }
        self._codes: list[str] = list(self._languages) or ["en"]

    def _token(self, name: str) -> int:
        return int(self._tokenizer.token_to_id(f"<|{name}|>"))

    def detect_voice(self, request: DetectVoice) -> list[float]:
        return self._detector.probabilities(_floats(request.samples))

    def transcribe(self, request: Transcribe, stopped: Callable[[], bool]) -> Recognised:
        if request.language not in ("", *self._codes):
            message = f"This speech model does not know the language {request.language!r}."
            remedy = f"Use one of {', '.join(sorted(self._codes))}."
            raise HomespunError("usage", message, remedy)
        if stopped():
            raise Cancelled
        seconds = len(samples := _floats(request.samples)) / SAMPLE_RATE
        self.model.encode(samples)
        opening = self.model.logits([self._start], 0)
        no_speech = float(np.exp(opening[self._first_time - 2] - _log_sum(opening)))
        language = request.language or self._language(opening, request.likely_language, seconds)
        prompt = self._prompt(request, language)

        attempts = []
        warmer = [t for t in _FALLBACK_TEMPERATURES if t > request.temperature]
        for temperature in (request.temperature, *warmer * (not request.is_draft)):
            attempts.append(last := self._decode(prompt, seconds, temperature, request, stopped))
            if no_speech > _NO_SPEECH and last.logprob < _LEAST_LOGPROB:
                return Recognised(language, [])
            if not last.is_looping and last.logprob >= _LEAST_LOGPROB:
                break
        best = max(attempts, key=lambda each: (not each.is_looping, each.logprob))
        segments = list(self._segments(best, seconds, no_speech))
        # Two timestamps at the end mean that it began a segment, and left it for the next window.
        is_open = len(best.tokens) > 1 and min(best.tokens[-2:]) >= self._first_time
        if not best.has_ended and segments[1:]:
            segments.pop()
        return Recognised(language, segments, is_open or not best.has_ended)

    def _language(self, logits: _Logits, likely: str, seconds: float) -> str:
        """A few words are easily taken for another language than the rest."""
        if not self._languages:
            return "en"
        own = logits[list(self._languages.values())]
        is_sure = np.exp(own.max() - _log_sum(own)) > _SURE_OF_LANGUAGE
        if likely in self._languages and not (is_sure and seconds > _ENOUGH_TO_BE_SURE_S):
            return likely
        return self._codes[int(own.argmax())]

    def _prompt(self, request: Transcribe, language: str) -> list[int]:
        tokens = []
        if text := request.prompt.strip()[-20 * _LONGEST_PROMPT :]:
            earlier = self._tokenizer.encode(f" {text}", add_special_tokens=False).ids
            tokens += [self._token("startofprev"), *earlier[-_LONGEST_PROMPT:]]
        tokens.append(self._start)
        if self._languages:
            tokens += [self._languages[language], self._token("transcribe")]
        return tokens + [self._first_time - 1] * (not request.has_times)

    def _decode(
        self,
        prompt: list[int],
        seconds: float,
        temperature: float,
        request: Transcribe,
        stopped: Callable[[], bool],
    ) -> _Attempt:
        dice, tokens, total = np.random.default_rng(0), list[int](), 0.0
        fed, has_ended, is_looping = prompt, False, False
        while len(prompt) + len(tokens) < self.model.context_length and not is_looping:
            if stopped():
                raise Cancelled
            logits = self.model.logits(fed, len(prompt) + len(tokens) - len(fed))
            logits[self._suppressed] = -np.inf
            if not tokens:
                logits[self._end] = -np.inf
            if request.has_times:
                self._keep_times_in_order(logits, tokens)
            else:
                logits[self._first_time :] = -np.inf
            noise = temperature * dice.gumbel(size=len(logits)) if temperature else 0
            token = int((logits + noise).argmax())
            total += float(logits[token]) - _log_sum(logits)
            if has_ended := token == self._end:
                break
            tokens += (fed := [token])
            is_looping = self._is_looping(tokens)
            # Past the end there is only padding, in which it invents words.
            if has_ended := (token - self._first_time) * _TICK_S >= seconds - _TICK_S:
                break
        return _Attempt(tokens, total / (len(tokens) + 1), temperature, is_looping, has_ended)

    def _keep_times_in_order(self, logits: _Logits, tokens: Sequence[int]) -> None:
        """Each segment lies between two timestamps, and none goes back."""
        first = self._first_time
        if not tokens:
            logits[:first] = logits[first + _LATEST_START + 1 :] = -np.inf
            return
        has_closed = tokens[-1] >= first and len(tokens) > 1 and tokens[-2] < first
        if has_closed:
            logits[: self._end] = -np.inf
        elif tokens[-1] >= first:
            logits[first:] = -np.inf
        logits[first : max(tokens) + (not has_closed)] = -np.inf
        if _log_sum(logits[first:]) > logits[:first].max():
            logits[:first] = -np.inf

    def _is_looping(self, tokens: Sequence[int]) -> bool:
        """Checked as it goes, so that a loop does not run to the end of the context."""
        if len(tokens) % _LOOP_TOKENS:
            return False
        return self._compression(self._text(tokens[-2 * _LOOP_TOKENS :])) > _MOST_COMPRESSION

    @staticmethod
    def _compression(text: str) -> float:
        return len(data := text.encode()) / len(zlib.compress(data))

    def _text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token < self._end]))

    def _segments(self, attempt: _Attempt, seconds: float, no_speech: float) -> Iterator[Segment]:
        start, words = 0.0, list[int]()
        for token in (*attempt.tokens, self._first_time + round(seconds / _TICK_S)):
            if token < self._first_time:
                words.append(token)
                continue
            time = min(seconds, (token - self._first_time) * _TICK_S)
            if (text := self._text(words)).strip():
                quality = attempt.temperature, attempt.logprob, self._compression(text), no_speech
                yield Segment(start, time, text, tuple(words), *quality)
            start, words = time, []
