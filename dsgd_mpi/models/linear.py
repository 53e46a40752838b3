"""Linear models: a loss of the scores z = W a + b. The same `Layer` is a neural network's first."""

from typing import NamedTuple

from .._jit import method
from ..arrays import Array
from . import tiles
from .batch_losses import BatchLoss
from .rows import CompiledRows, DenseRows, Targets

_CACHED_ROWS = 32


class Layer(NamedTuple):
    """The parameters start with the rows of W. Scores and slopes hold the outputs of one row after another."""

    rows: CompiledRows
    size: int
    biases_at: int
    """0 if there are none."""

    @property
    def chunk(self) -> int:
        return max(4096, len(self.rows.center) // 16)  # so many sparse rows that they pay for the pass over the centre

    @method
    def outputs(self) -> int:
        return self.size

    @method
    def times(self, batch: Array, weights: Array, z: Array) -> None:
        """With the rows as they are stored, and no biases."""
        for k in range(self.outputs()):
            for i in range(len(batch)):
                z[i * self.outputs() + k] = self.rows.dot(batch[i], weights[k * self.rows.width :])

    @method
    def add_outer(self, batch: Array, slopes: Array, scale: float, out: Array) -> None:
        for k in range(self.outputs()):
            for i in range(len(batch)):
                self.rows.add_to(batch[i], scale * slopes[i * self.outputs() + k], out[k * self.rows.width :])

    @method
    def scores(self, x: Array, batch: Array, z: Array) -> None:
        self.times(batch, x, z)
        for k in range(self.outputs()):
            shift = (x[self.biases_at + k] if self.biases_at else 0.0) - self.rows.center_dot(x[k * self.rows.width :])
            for i in range(len(batch)):
                z[i * self.outputs() + k] += shift

    @method
    def add_gradient(self, batch: Array, slopes: Array, scale: float, out: Array) -> None:
        self.add_outer(batch, slopes, scale, out)
        for k in range(self.outputs()):
            total = 0.0
            for i in range(len(batch)):
                total += slopes[i * self.outputs() + k]
            self.rows.add_center_to(-scale * total, out[k * self.rows.width :])
            if self.biases_at:
                out[self.biases_at + k] += scale * total


class SingleOutput(Layer):
    @property
    def chunk(self) -> int:
        if isinstance(self.rows, DenseRows):  # few enough that loading the next ones overlaps with the work
            return min(max(4, 512 // self.rows.width), 64)
        return super().chunk

    @method
    def outputs(self) -> int:
        return 1  # as a constant, so that no loop over the outputs is left

    # The base class's further loops over the batch would add a tenth to a step on one short row.
    @method
    def scores(self, x: Array, batch: Array, z: Array) -> None:
        shift = (x[self.biases_at] if self.biases_at else 0.0) - self.rows.center_dot(x)
        for i in range(len(batch)):
            z[i] = self.rows.dot(batch[i], x) + shift

    @method
    def add_gradient(self, batch: Array, slopes: Array, scale: float, out: Array) -> None:
        total = 0.0
        for i in range(len(batch)):
            total += scale * slopes[i]
            self.rows.add_to(batch[i], scale * slopes[i], out)
        self.rows.add_center_to(-total, out)
        if self.biases_at:
            out[self.biases_at] += total


class Tiled(Layer):
    """For dense rows and several outputs."""

    chunk = _CACHED_ROWS

    @method
    def times(self, batch: Array, weights: Array, z: Array) -> None:
        for first in range(0, len(batch), _CACHED_ROWS):
            part, own = batch[first : first + _CACHED_ROWS], z[first * self.size :]
            tiles.dots(self.rows.values, part, len(part), weights, self.size, self.rows.width, own)

    @method
    def add_outer(self, batch: Array, slopes: Array, scale: float, out: Array) -> None:
        for first in range(0, len(batch), _CACHED_ROWS):
            part, shares = batch[first : first + _CACHED_ROWS], (slopes[first * self.size :], self.size, 1)
            tiles.add_blends(self.rows.values, part, len(part), shares, scale, out, self.size, self.rows.width)


def make_layer(rows: CompiledRows, outputs: int, biases_at: int) -> Layer:
    if outputs == 1:
        return SingleOutput(rows, outputs, biases_at)
    kind = Tiled if isinstance(rows, DenseRows) else Layer
    return kind(rows, outputs, biases_at)


class Linear(NamedTuple):
    """A `Model` whose parameters are the rows of W, one after another, and then b."""

    layer: Layer
    targets: Targets
    loss: BatchLoss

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
