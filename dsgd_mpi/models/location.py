"""The nonconvex location model, log(1 + |x - y|^2) / 2, which meets all of the paper's assumptions globally."""

import math
from typing import NamedTuple

from ..arrays import Array
from ..compiled import method
from .rows import Rows, Targets, gather
from .vectors import add_scaled, dot


class Location(NamedTuple):
    """A `Model` whose factors are the gradients of the batch's rows."""

    rows: Rows
    targets: Targets
    chunk: int = 1

    def factor_count(self, batch_size: int) -> int:
        return batch_size * self.rows.width

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.rows.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        width, loss = self.rows.width, 0.0
        gather(self.rows, batch, factors)
        for i in range(len(batch)):
            away, weight = factors[i * width : (i + 1) * width], self.targets.weight(batch[i])
            add_scaled(x[:width], -1.0, away)
            distance_sq = dot(away, away)
            if with_loss:
                loss += weight * math.log1p(distance_sq) / 2
            for j in range(width):
                away[j] *= -weight / (1 + distance_sq)
        return loss

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        for i in range(len(batch)):
            add_scaled(factors[i * self.rows.width : (i + 1) * self.rows.width], scale, out)
