"""The paper's Example 5: a model at K tanh(x), whose constants then hold for every x."""

import math
from typing import NamedTuple

from .._jit import method
from .._jit.vectors import add_scaled, fill
from ..arrays import Array
from .protocol import Model


class Bounded(NamedTuple):
    """A `Model` whose factors are its gradient, followed by room for the inner model's work."""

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
        gradient, squashed, inner = (
            factors[: self.size],
            factors[self.size : 2 * self.size],
            factors[2 * self.size :],
        )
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
