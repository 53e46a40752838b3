"""A model that notes how far from the origin it is ever evaluated, for a bound that holds on a ball."""

from typing import NamedTuple

from .._jit import method
from .._jit.vectors import dot
from ..arrays import Array
from .protocol import Model


class Watched(NamedTuple):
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
