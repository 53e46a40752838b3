"""Models that wrap another."""

import math
from typing import NamedTuple

from .._jit import method
from .._jit.vectors import add_scaled, dot, fill
from ..arrays import Array
from .protocol import Model


class Bounded(NamedTuple):
    """The paper's Example 5: a model at K tanh(x), whose constants then hold for every x.

    Its factors are its gradient, followed by room for the inner model's work.
    """

    inner: Model
    bound: float
    size: int

    @property
    def chunk(self) -> int:
        return max(self.inner.chunk, 256)

    def factor_count(self, batch_size: int) -> int:
        return 2 * self.size + self.inner.factor_count(batch_size)

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.inner.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        gradient = factors[: self.size]
        squashed = factors[self.size : 2 * self.size]
        inner = factors[2 * self.size :]
        for j in range(self.size):
            squashed[j] = self.bound * math.tanh(x[j])
        loss = self.inner.differentiate(squashed, batch, inner, with_loss)
        fill(gradient, 0)
        self.inner.accumulate(batch, inner, 1.0, gradient)
        for j in range(self.size):
            gradient[j] *= self.bound - squashed[j] ** 2 / self.bound
        return loss

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        add_scaled(factors[: self.size], scale, out)


class Watched(NamedTuple):
    """Records how far from the origin it is ever evaluated, for a bound that holds on a ball."""

    inner: Model
    farthest_sq: Array

    @property
    def chunk(self) -> int:
        return self.inner.chunk

    def factor_count(self, batch_size: int) -> int:
        return self.inner.factor_count(batch_size)

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.inner.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        self.farthest_sq[0] = max(self.farthest_sq[0], dot(x, x))
        return self.inner.differentiate(x, batch, factors, with_loss)

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        self.inner.accumulate(batch, factors, scale, out)
