"""This rank's part of the triangle of P, and the passes over it, which its threads share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._jit import warm_up
from ..arrays import Array, Matrix, aligned_zeros, distances_sq, is_sparse, lengths_sq, padded
from ..comm.communicator import Communicator
from ..threads import Threads
from . import kernels

_LEAST_PAIRS_A_CHUNK, _ROWS_A_CHUNK, _BLOCK_CELLS = 1 << 16, 100, 1 << 20
_EXACT = 2.0**52  # whole numbers add up without rounding to twice this


def chunk_bounds(n: int) -> Array:
    """Chunks of rows with equally many pairs. They depend only on n, so results do not depend on the ranks."""
    count = max(1, min(n * n // (2 * _LEAST_PAIRS_A_CHUNK), n // _ROWS_A_CHUNK))
    if count > 2:
        count -= count % (12 if count > 12 else 2)  # to divide evenly among ranks and threads
    return np.array([round(n * math.sqrt(chunk / count)) for chunk in range(count + 1)])


def pairs_before(row: Any) -> Any:
    return row * (row - 1) // 2


class Pairs:
    """Every rank calls the public methods in the same order, and the coordinator gets the answers."""

    def __init__(self, points: Matrix, comm: Communicator, threads: Threads) -> None:
        self.points, self.comm, self.n, self._threads = points, comm, points.shape[0], threads
        self._norms_sq = lengths_sq(points)
        self._bounds = chunk_bounds(self.n)
        self._own = comm.share(len(self._bounds) - 1)
        self._offsets = pairs_before(self._bounds) - pairs_before(self._bounds[self._own.start])
        self._P = np.empty(self._offsets[self._own.stop], np.float32)
        self._thread_chunks = [share for share in np.array_split(self._own, threads.most) if len(share)]
        self._scratch = [kernels.new_scratch(self.n) for _ in self._thread_chunks]

    def compile(self, dimensions: int, on_compile: Callable[[], None]) -> None:
        def call_without_rows() -> None:
            no_rows, P, y = np.empty((0, 1)), self._P[:0], tuple(np.zeros((dimensions, 1), np.float32))
            kernels.refine_distances(no_rows, no_rows, no_rows, np.ones(1), np.ones(1))
            kernels.calibrate(no_rows, 0, 2.0, no_rows)
            kernels.fill_triangle(no_rows, 0, no_rows, P)
            kernels.multiply(P, 0, 0, np.ones(1), np.ones(1))
            kernels.add_forces(
                P, self._bounds[:0], y, True, np.ones(2), kernels.new_scratch(1), np.zeros((0, 0, 0)), no_rows
            )

        warm_up(("embedding", dimensions), call_without_rows, on_compile)

    def calibrate(self, perplexity: float, neighbours: int) -> tuple[float, Array, Array]:
        """Fill P. Returns its sum of p ln p, each row's excess entropy, and its nearest `neighbours` in order."""
        n, height = self.n, max(16, _BLOCK_CELLS // self.n)
        rows = np.zeros((4, n))

        def calibrated(first: int) -> Array:
            distances = self._distances(first, first + height, n)
            kernels.calibrate(distances, first, perplexity, rows)
            return _nearest(distances, neighbours)

        def filled(chunk: int) -> float:
            total, stop = 0.0, self._bounds[chunk + 1]
            for first in range(self._bounds[chunk], stop, height):
                distances = self._distances(first, min(first + height, stop), min(first + height, stop))
                start = self._offsets[chunk] + pairs_before(first) - pairs_before(self._bounds[chunk])
                total += kernels.fill_triangle(distances, first, rows, self._P[start:])
            return total

        blocks = self.comm.share(math.ceil(n / height))
        nearest = self.comm.gather(list(self._threads.map(calibrated, (height * block for block in blocks))))
        self.comm.bcast_array(self.comm.reduce_sum(rows))
        entropies = self.comm.gather(list(self._threads.map(filled, self._own)))
        nearest_rows = np.concatenate([block for each in nearest for block in each] or [np.empty((0, 0), int)])
        return math.fsum(value for each in entropies for value in each), rows[kernels.EXCESS_ENTROPY], nearest_rows

    def forces(self, y: Array, with_cost: bool) -> tuple[Array, Array, Array]:
        """For y with a row for each axis: attraction, repulsion without its 1 / Z, and the sums over all pairs."""
        single = aligned_zeros((len(y), padded(self.n, np.float32)), np.float32)
        single[:, : self.n] = y
        axes, scales = tuple(single), np.array([_EXACT, _EXACT / 2 ** self.n.bit_length()])
        # One reduction carries both forces and, after them, three sums for each chunk.
        sums_start = 2 * y.size
        parts = np.zeros((max(1, len(self._thread_chunks)), sums_start + 3 * (len(self._bounds) - 1)))

        def add(thread: int) -> None:
            first, stop = self._thread_chunks[thread][0], self._thread_chunks[thread][-1] + 1
            out, sums = parts[thread, :sums_start].reshape(2, *y.shape), parts[thread, sums_start:].reshape(-1, 3)
            P, bounds = self._P[self._offsets[first] :], self._bounds[first : stop + 1]
            kernels.add_forces(P, bounds, axes, with_cost, scales, self._scratch[thread], out, sums[first:])

        self._threads.at_once(len(self._thread_chunks), add)
        total = self.comm.reduce_sum(parts.sum(axis=0))
        attraction, repulsion = total[:sums_start].reshape(2, *y.shape) / scales[:, None, None]
        return attraction, repulsion, 2 * total[sums_start:].reshape(-1, 3).sum(axis=0)

    def times(self, v: Array) -> Array:
        """P v, for entries of v up to 1."""

        def part(chunk: int) -> Array:
            out = np.zeros(self.n)
            kernels.multiply(self._P[self._offsets[chunk] :], self._bounds[chunk], self._bounds[chunk + 1], v, out)
            return np.rint(out * _EXACT)

        return self.comm.reduce_sum(sum(self._threads.map(part, self._own), np.zeros(self.n))) / _EXACT

    def _distances(self, first: int, stop: int, columns: int) -> Array:
        a, a_norms_sq = self.points[first:stop], self._norms_sq[first:stop]
        b, b_norms_sq = self.points[:columns], self._norms_sq[:columns]
        distances = distances_sq(a, b, b_norms_sq)
        if is_sparse(a):
            distances[distances < 1e-13 * b_norms_sq] = 0  # duplicates
        else:
            kernels.refine_distances(distances, a, b, a_norms_sq, b_norms_sq)
        return distances


def _nearest(distances: Array, count: int) -> Array:
    if not count:
        return np.empty((len(distances), 0), np.int32)
    some = np.argpartition(distances, count - 1)[:, :count]
    return np.take_along_axis(some, np.take_along_axis(distances, some, 1).argsort(), 1).astype(np.int32)
