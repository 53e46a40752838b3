"""Linear models: any loss of the scores z = W a + b."""

from typing import NamedTuple

from ..arrays import Array
from ..compiled import method
from .losses import Loss, scores_to_slopes
from .rows import DenseRows, Rows, Targets


class Linear(NamedTuple):
    """A `Model` whose parameters are the rows of W, one after another, and then b."""

    rows: Rows
    targets: Targets
    loss: Loss
    intercept: bool

    @property
    def chunk(self) -> int:
        if isinstance(self.rows, DenseRows):
            return 2 if self.loss.outputs == 1 else 8  # so few that memory works ahead while they are computed
        return max(4096, len(self.rows.center) // 16)  # so many that they pay for the pass over the centre

    def factor_count(self, batch_size: int) -> int:
        return batch_size * self.loss.outputs

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.rows.prefetch(row, stage)
        self.targets.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        rows, outputs = self.rows, self.loss.outputs
        for k in range(outputs):
            weights = x[k * rows.width :]
            shift = (x[outputs * rows.width + k] if self.intercept else 0.0) - rows.center_dot(weights)
            for i in range(len(batch)):
                factors[i * outputs + k] = rows.dot(batch[i], weights) + shift
        return scores_to_slopes(self.loss, self.targets, batch, factors, with_loss)

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        rows, outputs = self.rows, self.loss.outputs
        for k in range(outputs):
            weights, total = out[k * rows.width :], 0.0
            for i in range(len(batch)):
                slope = scale * factors[i * outputs + k]
                rows.add_to(batch[i], slope, weights)
                total += slope
            rows.add_center_to(-total, weights)
            if self.intercept:
                out[outputs * rows.width + k] += total
