"""Logprobs of an answer's tokens, released in step with the text that they spell."""

import math
from collections import deque

import numpy as np

from backends.engines.base import Vocabulary
from backends.protocol.events import Logprob
from backends.sampling.sampler import SamplerState, total_weight

_LOWEST = -9999.0  # JSON has no infinity


class Logprobs:
    def __init__(self, vocabulary: Vocabulary, sampler: SamplerState, alternatives: int) -> None:
        self._vocabulary, self._sampler, self._alternatives = vocabulary, sampler, alternatives
        sampler.keeps_logits = True
        self._held: deque[Logprob] = deque()
        self._owed = 0  # bytes of text that have gone out without their tokens

    def note(self, token: int, piece: bytes) -> None:
        if (logits := self._sampler.kept_logits) is None:
            return
        peak = float(logits.max())
        whole = peak + math.log(total_weight(logits, peak, 1))

        def value(each: int) -> float:
            return max(_LOWEST, min(0.0, logits.item(each) - whole))

        count = min(self._alternatives, len(logits))
        best = np.argpartition(-logits, count - 1)[:count].tolist() if count else []
        likeliest = [
            Logprob(self._vocabulary.token_bytes(each), value(each))
            for each in sorted(best, key=lambda each: (-logits.item(each), each))
        ]
        self._held.append(Logprob(piece, value(token), likeliest))

    def discard(self) -> None:
        """What is held turned out to be a marker or reasoning."""
        self._held.clear()

    def take(self, text: str) -> tuple[Logprob, ...]:
        self._owed += len(text.encode())
        taken = []
        while self._held and self._owed > 0:
            taken.append(self._held.popleft())
            self._owed -= len(taken[-1].piece)
        return tuple(taken)
