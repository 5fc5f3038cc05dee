"""Ends reasoning that has spent its tokens, by allowing only those that close it."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from backends.runtime.reply_text import ReplyText

_GRACE = 8  # tokens, to finish a character or a marker


class ThinkingBudget:
    def __init__(self, tokens: int, closings: Sequence[list[int]], vocabulary_size: int) -> None:
        """If the model starts to reason again, the next of `closings` is used."""
        self._tokens, self._closings, self._size = tokens, list(closings), vocabulary_size
        self._forced: deque[int] = deque()

    def forbidden(self, text: ReplyText, spent: int) -> NDArray[np.bool_] | None:
        """Call once for each token. None if the model is free."""
        is_due = spent >= self._tokens + (0 if text.is_settled else _GRACE)
        if not self._forced and text.is_reasoning and is_due:
            self._forced += self._closings.pop(0) if self._closings[1:] else self._closings[0]
        if not self._forced:
            return None
        mask = np.ones(self._size, np.bool_)
        mask[self._forced.popleft()] = False
        return mask
