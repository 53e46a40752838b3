"""What a check merges along a `Tree`: the workers' points, and the blocks' gradients.

One process may hold thousands of leaves, so its part of the tree is compiled.
"""

from typing import NamedTuple

import numpy as np

from .._jit import kernel
from ..arrays import Array


class Average(NamedTuple):
    """Of some workers' parameters."""

    point: Array
    workers: float
    squares: float
    """The sum of their squared distances from `point`."""

    @staticmethod
    def of(parameters: Array) -> "Average":
        if len(parameters) == 1:
            return Average(parameters[0].copy(), 1.0, 0.0)
        return _pooled(parameters.copy(), np.full(len(parameters), 1.0), np.zeros(len(parameters)))

    def merge(self, other: "Average") -> "Average":
        return _pooled(*map(np.array, zip(self, other, strict=True)))


class Sums(NamedTuple):
    """Over some blocks of rows."""

    gradient: Array
    losses: Array
    """Of each group of each block."""

    @staticmethod
    def of(blocks: Array, size: int) -> "Sums":
        """From the rows of a `Pass`, which this overwrites."""
        if len(blocks) > 1:
            _add_pairwise(blocks, size)
        return Sums(blocks[0, :size], blocks[:, size:].ravel())

    def merge(self, other: "Sums") -> "Sums":
        return Sums(np.add(self.gradient, other.gradient, out=self.gradient), np.append(self.losses, other.losses))


def compile_reductions(like: Array) -> None:
    Average.of(np.zeros((2, 1), like.dtype))
    Sums.of(np.zeros((2, 2)), 1)


def _pooled(points: Array, workers: Array, squares: Array) -> Average:
    _pool_pairwise(points, workers, squares)
    return Average(points[0].copy(), float(workers[0]), float(squares[0]))  # a view would keep all rows alive


@kernel
def _pool_pairwise(points: Array, workers: Array, squares: Array) -> None:
    """Into the first row, by the update of Chan, Golub and LeVeque. Workers that agree keep exactly their point."""
    span = 1
    while span < len(points):
        for left in range(0, len(points) - span, 2 * span):
            right = left + span
            a, b, share = points[left], points[right], workers[right] / (workers[left] + workers[right])
            distance_sq, rounded_share = 0.0, points.dtype.type(share)
            for j in range(len(a)):
                distance_sq += np.float64(b[j] - a[j]) ** 2
            for j in range(len(a)):  # apart, as a loop that stores may add in an order that depends on the addresses
                a[j] += rounded_share * (b[j] - a[j])
            squares[left] += squares[right] + workers[left] * share * distance_sq
            workers[left] += workers[right]
        span *= 2


@kernel
def _add_pairwise(rows: Array, size: int) -> None:
    """The first `size` columns, into the first row."""
    span = 1
    while span < len(rows):
        for left in range(0, len(rows) - span, 2 * span):
            a, b = rows[left], rows[left + span]
            for j in range(size):
                a[j] += b[j]
        span *= 2
