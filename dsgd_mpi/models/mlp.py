"""A network of fully connected ReLU layers."""

from typing import NamedTuple

from ..arrays import Array
from ..compiled import kernel, method
from ..compiled.blas import Blas
from .losses import Loss, scores_to_slopes
from .rows import Rows, Targets, gather
from .vectors import add_scaled


class Mlp(NamedTuple):
    """A `Model` whose parameters are each layer's outputs-by-inputs matrix in turn, and then the biases.

    Its factors are a batch-by-width matrix for each layer's inputs, one for the slopes in each
    layer's outputs, and room for one more.
    """

    rows: Rows
    targets: Targets
    loss: Loss
    intercept: bool
    widths: Array
    """From the features to the scores."""
    weights_at: Array
    """Where each layer's matrix starts in the parameters, and last where the biases do."""
    units_before: Array
    """The running sum of `widths`, from 0."""
    blas: Blas

    @property
    def chunk(self) -> int:
        return max(1, min(256, (1 << 22) // self.rows.width))

    def factor_count(self, batch_size: int) -> int:
        return batch_size * int(self.widths[:-1].sum() + self.widths[1:].sum() + self.widths[1:].max())

    @method
    def prefetch(self, row: int, stage: int) -> None:
        pass

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        b, last = len(batch), len(self.widths) - 2
        products = factors[self.slopes(last, b).stop :]
        gather(self.rows, batch, factors)
        for layer in range(last + 1):
            inputs, outputs = self.widths[layer], self.widths[layer + 1]
            # W A' rather than A W': OpenBLAS packs the large matrix this way round a quarter faster.
            weights, activations = x[self.weights_at[layer] :], factors[self.inputs(layer, b)]
            self.blas.multiply((outputs, inputs, b), 1.0, weights, False, activations, True, 0.0, products)
            z = factors[self.slopes(layer, b) if layer == last else self.inputs(layer + 1, b)]
            for i in range(b):
                row = z[i * outputs : (i + 1) * outputs]
                for k in range(outputs):
                    row[k] = products[k * b + i]
                if self.intercept:
                    add_scaled(x[self.biases(layer)], 1.0, row)
            if layer < last:
                _keep_where_positive(z, z)
        loss = scores_to_slopes(self.loss, self.targets, batch, factors[self.slopes(last, b)], with_loss)
        for layer in range(last, 0, -1):
            slopes, earlier = factors[self.slopes(layer, b)], factors[self.slopes(layer - 1, b)]
            shape = b, self.widths[layer + 1], self.widths[layer]
            self.blas.multiply(shape, 1.0, slopes, False, x[self.weights_at[layer] :], False, 0.0, earlier)
            _keep_where_positive(earlier, factors[self.inputs(layer, b)])
        return loss

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        b = len(batch)
        for layer in range(len(self.widths) - 1):
            inputs, outputs = self.widths[layer], self.widths[layer + 1]
            activations, slopes = factors[self.inputs(layer, b)], factors[self.slopes(layer, b)]
            weights = out[self.weights_at[layer] :]
            self.blas.multiply((outputs, b, inputs), scale, slopes, True, activations, False, 1.0, weights)
            if self.intercept:
                for i in range(b):
                    add_scaled(slopes[i * outputs : (i + 1) * outputs], scale, out[self.biases(layer)])

    @method
    def inputs(self, layer: int, b: int) -> slice:
        return slice(b * self.units_before[layer], b * self.units_before[layer + 1])

    @method
    def slopes(self, layer: int, b: int) -> slice:
        start = b * (self.units_before[-2] + self.units_before[layer + 1] - self.widths[0])
        return slice(start, start + b * self.widths[layer + 1])

    @method
    def biases(self, layer: int) -> slice:
        start = self.weights_at[-1] + self.units_before[layer + 1] - self.widths[0]
        return slice(start, start + self.widths[layer + 1])


@kernel
def _keep_where_positive(values: Array, signs: Array) -> None:
    zero = values.dtype.type(0)
    for j in range(len(values)):
        values[j] = zero if signs[j] <= 0 else values[j]
