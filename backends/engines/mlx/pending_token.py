"""Sampling on the device, without waiting for it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from backends.engines.mlx import errors, mlx_sampler
from backends.sampling.sampler import SamplerState


class PendingToken:
    """A sampled token that the device is still computing."""

    def __init__(self, logits: Any, sampler: SamplerState) -> None:
        self.token, self._sampler = mlx_sampler.sample(logits, sampler), sampler
        self._kept = [logits.astype(mx.float32)] if sampler.keeps_logits else []

    @classmethod
    def start(cls, rows: Sequence[Any], samplers: Sequence[SamplerState]) -> list["PendingToken"]:
        """Sample every row in one submission, so reading them all waits for the device once."""
        pending = [cls(*pair) for pair in zip(rows, samplers, strict=True)]
        mx.async_eval([(each.token, each._kept) for each in pending])
        return pending

    @errors.running()
    def result(self) -> int:
        for logits in self._kept:
            self._sampler.kept_logits = np.array(logits)
        return int(self.token.item())


def sampled_lazily(rows: Iterable[Any], sampler: SamplerState) -> Iterator[int]:
    """For a draft, where each sample depends on the sampler having accepted the one before."""
    return (PendingToken.start([logits], [sampler])[0].result() for logits in rows)
