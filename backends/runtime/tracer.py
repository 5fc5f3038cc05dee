"""Records each token's probability, and the position where the model was least sure."""

import codecs
from functools import partial

from backends.engines.base import Vocabulary
from backends.protocol.results import UNFINISHED, Candidates, Trace
from backends.sampling import token_probs
from backends.sampling.sampler import Logits, SamplerState


class Tracer:
    def __init__(self, vocabulary: Vocabulary, sampler: SamplerState) -> None:
        self._vocabulary, self._sampler = vocabulary, sampler
        sampler.keeps_logits = True
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self.trace = Trace([], [], [])
        self._least_sure = True, 2.0
        self._pending = b""  # the start of a character, just before the closest call
        self._closest: tuple[Logits, int, tuple[set[int], dict[int, int]], int] | None = None

    def note(self, token: int) -> None:
        """Call before the sampler accepts it. A prefix token was not sampled, and has none."""
        logits, prob = self._sampler.kept_logits, None
        if logits is not None:
            prob, best = token_probs.probabilities(logits, token)
            pending = self._decoder.getstate()[0]
            # Where a character is only begun, the candidates would have nothing to show.
            rank = self._piece(pending, token).endswith(UNFINISHED), best
            if rank < self._least_sure:
                self._least_sure, self._pending = rank, pending
                self._closest = logits, len(self.trace.tokens), self._sampler.history(), token
        if token not in self._vocabulary.end_tokens:
            self.trace.tokens.append(token)
            self.trace.texts.append(self._decoder.decode(self._vocabulary.token_bytes(token)))
            self.trace.probs.append(prob and float(f"{prob:.3g}"))

    def closest_call(self) -> Candidates | None:
        piece_of = partial(self._piece, self._pending)
        return token_probs.summarise(*self._closest, piece_of) if self._closest else None

    def _piece(self, pending: bytes, token: int) -> str:
        """With the character that it completes. Empty for a token that ends the reply."""
        if token in self._vocabulary.end_tokens:
            return ""
        return (pending + self._vocabulary.token_bytes(token)).decode(errors="replace")
