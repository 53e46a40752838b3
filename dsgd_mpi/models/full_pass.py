"""A model's loss and gradient over whole blocks of rows."""

import math
import time
from itertools import pairwise, starmap

import numpy as np

from .._jit import kernel, specialised
from .._jit.vectors import fill
from ..arrays import Array, aligned_zeros, padded
from ..threads import ALONE, Threads
from .protocol import STAGES, Model

_LOOKAHEAD = 6
_SECONDS_FOR_A_THREAD = 5e-4
_LEAST_ROWS, _MOST_PIECES = 1 << 15, 128
"""Of the pieces into which a large block is cut, so that threads can share it."""
_NUMBERS_A_ROW, _MOST_NUMBERS = 8, 1 << 24
"""What the gradients of a block's pieces may take together."""


@kernel
def _sum_pieces(
    model: Model, x: Array, pieces: Array, batch: Array, factors: Array, gradients: Array, losses: Array
) -> None:
    for piece in range(len(pieces)):
        start, stop, group = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        fill(gradients[piece], 0)
        fill(losses[piece], 0)
        for first in range(start, stop, len(batch)):
            rows = batch[: stop - first]
            for i in range(len(rows)):
                rows[i] = first + i
            for row in range(first + _LOOKAHEAD, min(first + _LOOKAHEAD + min(len(rows), 8), stop)):
                for stage in range(STAGES):
                    model.prefetch(row, stage)
            losses[piece, group] += model.differentiate(x, rows, factors, True)
            group = group + 1 if group + 1 < losses.shape[1] else 0
            model.accumulate(rows, factors, 1.0, gradients[piece])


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
        self._model, self._size, self._threads = model, len(like), threads
        self._pieces, self._firsts = _cut(blocks, len(like), self._chunk, groups)
        self._gradients = aligned_zeros((len(self._pieces), padded(len(like), like.dtype)), like.dtype)
        self._losses = np.zeros((len(self._pieces), groups))
        self._kernel = specialised(_sum_pieces, model)
        self._rows = self._pieces[:, 1] - self._pieces[:, 0]
        self._shares = self._shared_among(self._rows.sum() // _LEAST_ROWS)
        self._is_timed = False

    def sums(self, x: Array) -> Array:
        """A row for each (start, stop) in the blocks: its summed gradient, and then each group's summed loss."""
        began = time.perf_counter()
        self._threads.at_once(len(self._shares), lambda number: self._kernel(self._model, x, *self._shares[number]))
        if not self._is_timed:  # the first pass shows if more threads pay off
            self._is_timed = True
            useful = math.ceil((time.perf_counter() - began) / _SECONDS_FOR_A_THREAD)
            if min(useful, self._threads.most, len(self._pieces)) > len(self._shares):
                self._shares = self._shared_among(useful)
        parts = self._gradients[:, : self._size], self._losses
        if len(self._firsts) > len(self._pieces):  # no block is cut
            return np.concatenate(parts, axis=1)
        by_block = starmap(slice, pairwise(self._firsts))
        return np.array([np.concatenate([part[own].sum(axis=0, dtype=float) for part in parts]) for own in by_block])

    def _shared_among(self, threads: int) -> list[tuple[Array, Array, Array, Array, Array]]:
        """For each thread: its pieces, room for a batch and its factors, and where its sums go."""
        threads = max(1, min(threads, self._threads.most, len(self._pieces)))
        rows = min(self._chunk, self._rows.max(initial=1))
        middles = self._rows.cumsum() - self._rows / 2
        bounds = np.searchsorted(middles, self._rows.sum() * np.arange(1, threads) / threads)
        shares = []
        for own in starmap(slice, pairwise([0, *bounds, None])):
            scratch = np.empty(rows, np.int64), np.empty(self._model.factor_count(rows), self._gradients.dtype)
            shares.append((self._pieces[own], *scratch, self._gradients[own], self._losses[own]))
        return shares


def _cut(blocks: Array, size: int, chunk: int, groups: int) -> tuple[Array, Array]:
    """Each piece's start, stop and first group; and each block's first piece, and then the end.

    The cuts depend on neither the threads nor the other blocks, and so the sums do not either.
    """
    rows = blocks[:, 1] - blocks[:, 0]
    affordable = np.minimum(_NUMBERS_A_ROW * rows, _MOST_NUMBERS) // max(1, size)
    counts = np.clip(np.minimum(rows // _LEAST_ROWS, affordable), 1, _MOST_PIECES)
    firsts, block = np.append(0, counts.cumsum()), np.repeat(np.arange(len(blocks)), counts)
    place = np.arange(len(block)) - firsts[block]
    start, stop = (rows[block] * each // counts[block] for each in (place, place + 1))
    return np.column_stack([blocks[block, 0] + start, blocks[block, 0] + stop, start // chunk % groups]), firsts


def block_sums(model: Model, x: Array, blocks: Array) -> Array:
    return Pass(model, blocks, x).sums(x)
