"""The nonconvex location model, log(1 + |x - y|^2) / 2, which meets all of the paper's assumptions globally."""

import math
from typing import NamedTuple

from .._jit import method
from .._jit.vectors import add_scaled, dot, fill
from ..arrays import Array
from .rows import CompiledRows, Targets


class Location(NamedTuple):
    """A `Model` whose factors are its gradient, followed by room for one row."""

    rows: CompiledRows
    targets: Targets
    chunk: int = 4

    def factor_count(self, batch_size: int) -> int:
        return 2 * self.rows.width

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.rows.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        gradient, away, loss = factors[: self.rows.width], factors[self.rows.width : 2 * self.rows.width], 0.0
        fill(gradient, 0)
        for row in batch:
            for j in range(len(away)):
                away[j] = x[j]
            self.rows.add_to(row, -1.0, away)
            self.rows.add_center_to(1.0, away)
            distance_sq, weight = dot(away, away), self.targets.weight(row)
            if with_loss:
                loss += weight * math.log1p(distance_sq) / 2
            add_scaled(away, weight / (1 + distance_sq), gradient)
        return loss

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        add_scaled(factors[: self.rows.width], scale, out)
