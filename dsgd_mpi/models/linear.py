"""Linear models: any loss of the scores z = W a + b."""

from typing import NamedTuple

from .._jit import method
from ..arrays import Array
from .layer import Layer
from .losses import Loss
from .rows import Targets


class Linear(NamedTuple):
    """A `Model` whose parameters are the rows of W, one after another, and then b."""

    layer: Layer
    targets: Targets
    loss: Loss

    @property
    def chunk(self) -> int:
        return self.layer.chunk

    def factor_count(self, batch_size: int) -> int:
        return batch_size * (self.layer.size + 1)

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.layer.rows.prefetch(row, stage)
        self.targets.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        self.layer.scores(x, batch, factors)
        return self.loss.to_slopes(factors, self.targets, batch, with_loss)

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        self.layer.add_gradient(batch, factors, scale, out)
