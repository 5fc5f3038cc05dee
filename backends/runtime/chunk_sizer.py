"""How many prompt tokens go into a pass that nothing can interrupt, judged by earlier passes.

A pass is taken to cost a fixed time, and a time for each token. On a GPU the fixed part can be most
of it, since llama.cpp uploads the weights that lie in RAM again for every pass.
"""

import math

_TURN_S = 0.12  # the longest that another reply, or a keystroke, should wait for a pass
_ALONE_S, _STOP_S = 0.5, 0.85  # the usual and the longest wait for Stop on a GPU
_HOPELESS_S = 0.75  # with this fixed cost, next to no tokens fit within `_STOP_S`
_LONGEST_S = 5.0  # an engine that ignores Stop for twice this is killed
_FIXED_SHARE_ALONE, _FIXED_SHARE_IN_TURNS = 0.05, 0.8  # of a pass; above it, a longer one pays
_GROWTH = 3  # timings are noisy, so they are trusted only this far beyond the last size
_DISTINCT = 1.25  # two sizes this far apart tell the fixed cost from the rest
_PROBE_EVERY = 8  # passes, so that one stall cannot hold chunks small for good
_DEEPER = 2048  # tokens; attention this much further into a prompt may cost far more


class ChunkSizer:
    def __init__(self, smallest: int, largest: int, on_gpu: bool) -> None:
        self._smallest, self._largest, self._on_gpu = smallest, largest, on_gpu
        self._count, self._seconds, self._end = 0, 0.0, 0  # of the last pass
        self._fixed_s, self._passes_to_probe = 0.0, 0
        self._reach = self._offered = smallest

    def size(self, start: int, alone: bool) -> int:
        """For a chunk that follows `start` tokens. `alone` means that only Stop waits for it."""
        size = self._smallest
        if self._count and start <= self._end + _DEEPER:
            seconds = self._time_allowed(alone)
            token_s = max(1e-9, self._seconds - self._fixed_s) / self._count
            fitting = min(self._reach, int((seconds - self._fixed_s) / token_s))
            if fitting < self._largest:
                fitting -= fitting % self._smallest
            size = max(size, fitting, self._probe(alone))
        self._offered = min(size, self._largest)
        return self._offered

    def note(self, start: int, count: int, seconds: float) -> None:
        if count < self._smallest:  # ggml leaves so few tokens on the CPU, at another cost
            return
        self._passes_to_probe -= 1
        fewer, more = sorted((count, self._count))
        if self._on_gpu and fewer and more >= _DISTINCT * fewer:
            token_s = (seconds - self._seconds) / (count - self._count)
            self._fixed_s = max(0.0, min(seconds - token_s * count, self._seconds))
            self._passes_to_probe = _PROBE_EVERY
        self._fixed_s = min(self._fixed_s, seconds)
        # A chunk that a checkpoint or the prompt's end cut short says nothing against longer ones.
        self._reach = max(_GROWTH * count, self._reach if count < self._offered else 0)
        self._count, self._seconds, self._end = count, seconds, start + count

    def _time_allowed(self, alone: bool) -> float:
        fixed_s = self._fixed_s
        if not (alone and self._on_gpu):
            return max(_TURN_S, min(_LONGEST_S, fixed_s / _FIXED_SHARE_IN_TURNS))
        longest = _STOP_S if fixed_s < _HOPELESS_S else min(_LONGEST_S, 2 * fixed_s)
        return max(_ALONE_S, min(longest, fixed_s / _FIXED_SHARE_ALONE))

    def _probe(self, alone: bool) -> int:
        """A size that shows the fixed cost, if that is due and Stop can afford it; else 0."""
        if not self._on_gpu or self._passes_to_probe > 0 or self._seconds > _LONGEST_S:
            return 0
        affordable = min(2, _STOP_S / max(1e-9, self._seconds))  # even if no cost is fixed
        if affordable < _DISTINCT and self._count > self._smallest:
            return 0
        return math.ceil(self._count * (max(_DISTINCT, affordable) if alone else _DISTINCT))
