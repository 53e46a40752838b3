"""A neural network of fully connected ReLU layers."""

from typing import NamedTuple

from .._jit import kernel, method
from .._jit.vectors import add_scaled, fill, multiply
from ..arrays import Array
from . import tiles
from .batch_losses import BatchLoss
from .linear import Layer
from .rows import Targets, gather

_LEAST_FOR_BLAS = 64  # rows in a batch, and outputs of a layer


class Mlp(NamedTuple):
    """A `Model` whose parameters are each layer's outputs-by-inputs matrix in turn, and then the biases.

    Its factors are a batch-by-width matrix for each layer's outputs, the same for the slopes in them, the
    loss's room, and last the batch's own rows if BLAS is to take them.
    """

    first: Layer
    targets: Targets
    loss: BatchLoss
    widths: Array
    """From the features to the scores."""
    weights_at: Array
    """Where each layer's matrix starts in the parameters."""
    units_before: Array
    """The running sum of the layers' outputs, from 0."""
    is_dense: bool
    gemm: int

    @property
    def chunk(self) -> int:
        if self.is_dense:
            return max(1, min(256, (1 << 22) // self.first.rows.width))
        return self.first.chunk

    def factor_count(self, batch_size: int) -> int:
        room_for_row = self.widths[0] if self.is_dense else 0
        return batch_size * int(2 * self.units_before[-1] + 1 + room_for_row)

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.first.rows.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        b, last = len(batch), len(self.widths) - 2
        for layer in range(last + 1):
            inputs, outputs, weights = self.widths[layer], self.widths[layer + 1], x[self.weights_at[layer] :]
            a = factors[self.inputs(layer, b)]
            z = factors[self.slopes(layer, b) if layer == last else self.inputs(layer + 1, b)]
            if layer == 0 and not self.takes_blas(layer, b):
                self.first.scores(x, batch, z)
            else:
                if layer == 0:
                    gather(self.first.rows, batch, a)
                if self.takes_blas(layer, b):
                    fill(z, 0)
                    multiply(self.gemm, (b, inputs, outputs), 1.0, a, False, weights, True, z)
                else:
                    tiles.dots(a, None, b, weights, outputs, inputs, z)
                for i in range(b if self.first.biases_at else 0):
                    add_scaled(x[self.biases(layer)], 1.0, z[i * outputs :])
            if layer < last:
                _keep_where_positive(z, z)
        loss = self.loss.to_slopes(factors[self.slopes(last, b).start :], self.targets, batch, with_loss)
        for layer in range(last, 0, -1):
            inputs, outputs, weights = self.widths[layer], self.widths[layer + 1], x[self.weights_at[layer] :]
            slopes, earlier = factors[self.slopes(layer, b)], factors[self.slopes(layer - 1, b)]
            fill(earlier, 0)
            if self.takes_blas(layer, b):
                multiply(self.gemm, (b, outputs, inputs), 1.0, slopes, False, weights, False, earlier)
            else:
                tiles.add_blends(weights, None, outputs, (slopes, 1, outputs), 1.0, earlier, b, inputs)
            _keep_where_positive(earlier, factors[self.inputs(layer, b)])
        return loss

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        b = len(batch)
        for layer in range(len(self.widths) - 1):
            inputs, outputs, weights = self.widths[layer], self.widths[layer + 1], out[self.weights_at[layer] :]
            a, slopes = factors[self.inputs(layer, b)], factors[self.slopes(layer, b)]
            if self.takes_blas(layer, b):
                multiply(self.gemm, (outputs, b, inputs), scale, slopes, True, a, False, weights)
            elif layer:
                tiles.add_blends(a, None, b, (slopes, outputs, 1), scale, weights, outputs, inputs)
            else:
                self.first.add_gradient(batch, slopes, scale, out)
                continue
            for i in range(b if self.first.biases_at else 0):
                add_scaled(slopes[i * outputs : (i + 1) * outputs], scale, out[self.biases(layer)])

    @method
    def takes_blas(self, layer: int, b: int) -> bool:
        return bool(min(b, self.widths[layer + 1]) >= _LEAST_FOR_BLAS and (layer > 0 or self.is_dense))

    @method
    def inputs(self, layer: int, b: int) -> slice:
        start = b * (self.units_before[layer - 1] if layer else 2 * self.units_before[-1] + 1)
        return slice(start, start + b * self.widths[layer])

    @method
    def slopes(self, layer: int, b: int) -> slice:
        start = b * (self.units_before[-1] + self.units_before[layer])
        return slice(start, start + b * self.widths[layer + 1])

    @method
    def biases(self, layer: int) -> slice:
        start = self.first.biases_at + self.units_before[layer]
        return slice(start, start + self.widths[layer + 1])


@kernel
def _keep_where_positive(values: Array, signs: Array) -> None:
    zero = values.dtype.type(0)
    for j in range(len(values)):
        values[j] = zero if signs[j] <= 0 else values[j]
