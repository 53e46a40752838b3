"""Batches as a pure function of (seed, worker, step), so that no generator state exists."""

from typing import NamedTuple, Self

import numpy as np

from .._jit import hint, kernel
from .._jit.splitmix import uniform_at
from ..arrays import Array
from ..models.protocol import Model


class Sampler(NamedTuple):
    """Worker w of this rank draws with replacement from the rows starts[w] <= row < stops[w]."""

    keys: Array
    starts: Array
    stops: Array
    batch_size: int

    @classmethod
    def of(cls, seed: int, workers: range, shards: Array, batch_size: int) -> Self:
        keys = np.random.SeedSequence(seed).generate_state(workers.stop, np.uint64)[workers]
        return cls(keys, shards[:, 0].copy(), shards[:, 1].copy(), batch_size)

    def batches(self, steps: range, workers: range | None = None) -> Array:
        """Row numbers, indexed by step, worker and place in the batch. By default, for all of this rank's workers."""
        workers = workers or range(len(self.keys))
        batches, own = np.empty((len(steps), len(workers), self.batch_size), np.int64), slice(workers.start, None)
        _draw(self.keys[own], self.starts[own], self.stops[own], steps.start, batches)
        return batches


@kernel
def _draw(keys: Array, starts: Array, stops: Array, first_step: int, batches: Array) -> None:
    steps, workers, batch_size = batches.shape
    for t in range(steps):
        for w in range(workers):
            for i in range(batch_size):
                uniform = uniform_at(keys[w], (first_step + t) * batch_size + i)
                batches[t, w, i] = starts[w] + int(uniform * (stops[w] - starts[w]))


@hint
def prefetch_after(model: Model, batches: Array, t: int, w: int) -> None:
    """Request the rows that come a little after worker w's batch at step t."""
    _, workers, batch_size = batches.shape
    first = (t * workers + w) * batch_size
    for position in range(first, min(first + batch_size, batches.size - 10)):
        # Ten rows are about two trips to main memory. Written out, so that each stage is a constant.
        model.prefetch(batches.flat[position + 10], 0)
        model.prefetch(batches.flat[position + 7], 1)
        model.prefetch(batches.flat[position + 5], 2)
        model.prefetch(batches.flat[position + 3], 3)
