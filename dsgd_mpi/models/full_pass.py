"""A model's loss and gradient over whole blocks of rows."""

import math
import time
from itertools import pairwise, starmap

import numpy as np

from .._jit import kernel, specialised
from .._jit.vectors import fill
from ..arrays import Array, aligned_zeros, even_blocks, padded
from ..threads import ALONE, Threads
from .protocol import STAGES, Model

_LOOKAHEAD = 6
_SECONDS_FOR_A_THREAD = 5e-4


@kernel
def _sum_blocks(
    model: Model, x: Array, blocks: Array, batch: Array, factors: Array, gradients: Array, losses: Array
) -> None:
    for block in range(len(blocks)):
        start, stop = blocks[block, 0], blocks[block, 1]
        fill(gradients[block], 0)
        fill(losses[block], 0)
        group = 0
        for first in range(start, stop, len(batch)):
            rows = batch[: stop - first]
            for i in range(len(rows)):
                rows[i] = first + i
            for row in range(first + _LOOKAHEAD, min(first + _LOOKAHEAD + min(len(rows), 8), stop)):
                for stage in range(STAGES):
                    model.prefetch(row, stage)
            losses[block, group] += model.differentiate(x, rows, factors, True)
            group = group + 1 if group + 1 < losses.shape[1] else 0
            model.accumulate(rows, factors, 1.0, gradients[block])


class Pass:
    """Over the same blocks again and again. A small set is checked in microseconds, so nothing is allocated twice."""

    def __init__(
        self,
        model: Model,
        blocks: Array,
        like: Array,
        threads: Threads = ALONE,
        groups: int = 1,
        most_rows: int = 1 << 30,
    ) -> None:
        """Each block's loss is kept for that many `groups` of its rows apart, which take turns of `most_rows`."""
        self._chunk = min(model.chunk, most_rows)
        self._model, self._blocks, self._size, self._threads = model, blocks, len(like), threads
        self._gradients = aligned_zeros((len(blocks), padded(len(like), like.dtype)), like.dtype)
        self._losses = np.zeros((len(blocks), groups))
        self._kernel = specialised(_sum_blocks, model)
        self._shares = self._shared_among(1)
        self._is_timed = False

    def sums(self, x: Array) -> Array:
        """A row for each (start, stop) in the blocks: its summed gradient, and then each group's summed loss."""
        began = time.perf_counter()
        self._threads.at_once(len(self._shares), lambda number: self._kernel(self._model, x, *self._shares[number]))
        if not self._is_timed:  # the first pass shows how many threads pay off
            self._is_timed = True
            useful = math.ceil((time.perf_counter() - began) / _SECONDS_FOR_A_THREAD)
            count = min(self._threads.most, len(self._blocks), useful)
            if count > 1:
                self._shares = self._shared_among(count)
        return np.concatenate((self._gradients[:, : self._size], self._losses), axis=1)

    def _shared_among(self, threads: int) -> list[tuple[Array, Array, Array, Array, Array]]:
        """For each thread: its blocks, room for a batch and its factors, and where its sums go."""
        rows = min(self._chunk, np.ptp(self._blocks, axis=1).max(initial=1))
        shares = []
        for own in starmap(slice, pairwise(even_blocks(len(self._blocks), threads))):
            scratch = np.empty(rows, np.int64), np.empty(self._model.factor_count(rows), self._gradients.dtype)
            shares.append((self._blocks[own], *scratch, self._gradients[own], self._losses[own]))
        return shares


def block_sums(model: Model, x: Array, blocks: Array) -> Array:
    return Pass(model, blocks, x).sums(x)
