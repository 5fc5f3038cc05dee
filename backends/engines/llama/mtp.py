"""A model's multi-token prediction (MTP) head, as a drafter.

The head pairs each token with the model's hidden state at the token before, and predicts the token
after. Within a draft, its own hidden state stands in for the model's. The model's are only put
aside as they come, so the head runs no pass until a draft is wanted.
"""

import ctypes
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from backends.engines.base import Drafter
from backends.engines.llama import library
from backends.engines.positions import Positions
from backends.formats.model_config import ModelConfig
from backends.planning.drafting import HEAD_BATCH, KEPT_HIDDEN_STATES, head_context
from backends.planning.memory_plan import LONGEST_DRAFT, Plan
from backends.protocol.sampling_params import Sampling
from backends.sampling.sampler import BAD_LOGITS, SamplerState, sample

Rows = NDArray[np.float32]


class HiddenStates:
    """A ring with those of a slot's latest cells, from `first` up to `end`."""

    def __init__(self, width: int) -> None:
        self._rows: Rows = np.empty((KEPT_HIDDEN_STATES, width), np.float32)
        self.first = self.end = 0

    def __getitem__(self, cell: int) -> Rows:
        row: Rows = self._rows[cell % len(self._rows)]
        return row

    def add(self, cell: int, row: Rows) -> None:
        if cell != self.end:  # an image or a restored cache came between
            self.first = cell
        self._rows[cell % len(self._rows)] = row
        self.end = cell + 1
        self.first = max(self.first, self.end - len(self._rows))

    def trim(self, length: int) -> None:
        self.first, self.end = min(self.first, length), min(self.end, length)


class MtpHead(Drafter):
    """It has a context of its own, which follows one slot at a time over a sliding window."""

    def __init__(
        self, context: Any, main: Any, config: ModelConfig, plan: Plan, positions: Positions
    ) -> None:
        assert config.head
        output_bytes = config.other_bytes - config.lookup_bytes
        own_bytes = config.head.step_bytes(config.expert_share) + output_bytes
        self.share_of_weights = own_bytes / config.step_bytes
        self._context, self._main, self._positions = context, main, positions
        self._width, self._vocabulary_size = config.width, config.vocabulary_size
        self._window = head_context(plan) - LONGEST_DRAFT - 1
        self._memory = llama_cpp.llama_get_memory(context)
        self._batch = llama_cpp.llama_batch_ext_init(context)
        self._position = (llama_cpp.llama_pos * 4)()
        self._states = [HiddenStates(config.width) for _ in range(plan.slots)]
        self._slot = self._fed = 0  # up to that cell, it holds nothing that was guessed
        # Unmasked, for every token. Masked, the head gives its first row in place of its output's.
        for each in (main, context):
            llama_cpp.llama_set_embeddings_nextn(each, True, False)

    def warm_up(self, tokens: Sequence[int]) -> None:
        """Two passes in slot 0, while a failure can still fall back to a load without the head."""
        list(islice(self.guesses(tokens, SamplerState(Sampling(), 0, ())), 2))

    def note(self, cells: Sequence[tuple[int, int]]) -> None:
        """Keep the hidden states of the model's last pass, given each row's slot and cell."""
        rows = _array(llama_cpp.llama_get_embeddings_nextn(self._main), len(cells) * self._width)
        for (slot, cell), row in zip(cells, rows.reshape(len(cells), -1), strict=True):
            self._states[slot].add(cell, row)

    def trim(self, slot: int, length: int) -> None:
        self._states[slot].trim(length)
        if slot == self._slot:
            self._fed = min(self._fed, length)

    def begin(self, slot: int, prompt_length: int, afresh: bool) -> None:
        if afresh or slot != self._slot:
            self._slot, self._fed = slot, 0
        if afresh:  # the prompt's last token is the first that is never taken from a cache
            states = self._states[slot]
            states.first = min(max(states.first, prompt_length - 1), states.end)

    def behind(self, tokens: Sequence[int]) -> int:
        return len(self._unfed(tokens))

    def _unfed(self, tokens: Sequence[int]) -> range:
        return range(max(self._fed, self._states[self._slot].first + 1), len(tokens) - 1)

    def catch_up(self, tokens: Sequence[int], count: int) -> None:
        self._make_room(tokens)
        cells, states = self._unfed(tokens)[-count:], self._states[self._slot]
        for start in range(0, len(cells), HEAD_BATCH):
            for cell in cells[start : start + HEAD_BATCH]:
                self._add(cell, tokens[cell], states[cell - 1])
            library.process(self._context, self._batch)
        self._fed = len(tokens) - 1

    def guesses(self, tokens: Sequence[int], sampler: SamplerState) -> Iterator[int]:
        states, last = self._states[self._slot], len(tokens) - 1
        if not states.first < states.end == last:
            return
        self._make_room(tokens)
        for cell in self._unfed(tokens):
            self._add(cell, tokens[cell], states[cell - 1])
        self._fed, token, state = last, tokens[last], states[last - 1]
        for cell in range(last, last + LONGEST_DRAFT):
            row = self._add(cell, token, state)
            llama_cpp.llama_batch_ext_set_output_logits(self._batch, row, True)
            library.process(self._context, self._batch)
            logits = llama_cpp.llama_get_logits_ith(self._context, row)
            if (token := sample(_array(logits, self._vocabulary_size), sampler)) == BAD_LOGITS:
                return
            hidden = llama_cpp.llama_get_embeddings_nextn_ith(self._context, row)
            state = _array(hidden, self._width).copy()
            yield token

    def _make_room(self, tokens: Sequence[int]) -> None:
        """Remove the last draft, whatever has been rewound, and what has left the window."""
        at = self._positions.at
        llama_cpp.llama_memory_seq_rm(self._memory, 0, at(self._slot, self._fed), -1)
        if (oldest := at(self._slot, len(tokens) - 1) - self._window) > 0:
            llama_cpp.llama_memory_seq_rm(self._memory, 0, 0, oldest)

    def _add(self, cell: int, token: int, state: Rows) -> int:
        row = int(llama_cpp.llama_batch_ext_add_token(self._batch, 0, token))
        self._position[0] = self._positions.at(self._slot, cell)
        llama_cpp.llama_batch_ext_set_pos(self._batch, row, self._position)
        values = state.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
        embedding = llama_cpp.llama_embd(values, 1, self._width)
        llama_cpp.llama_batch_ext_set_embd_state(self._batch, row, embedding)
        return row

    def use_threads(self, count: int) -> None:
        llama_cpp.llama_set_n_threads(self._context, count, count)

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._context)


def _array(pointer: Any, size: int) -> Rows:
    """A view, valid until the context's next pass."""
    values: Any = (ctypes.c_float * size).from_address(ctypes.addressof(pointer.contents))
    return np.frombuffer(values, np.float32)
