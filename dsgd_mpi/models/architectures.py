"""A model apart from any rows: its size, its start and its predictions.

Only `bind` needs numba, so predicting does not wait for that import.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from ..arrays import Array, Matrix, is_sparse
from ..errors import InputError
from .protocol import Model


class Architecture(Protocol):
    """`center` is what is still to be subtracted from the rows of `features` if they are sparse."""

    @property
    def size(self) -> int: ...

    @property
    def penalised(self) -> int:
        """The number of parameters, from the first, that are not biases."""

    def initial(self, random: np.random.Generator) -> Array: ...

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model: ...

    def scores(self, x: Array, features: Matrix, center: Array) -> Array: ...


@dataclass(frozen=True)
class Layers:
    """A network from `widths[0]` features to `widths[-1]` scores. With no layer between, a linear model."""

    widths: tuple[int, ...]
    intercept: bool
    loss: str
    loss_width: float = 1.0

    @property
    def size(self) -> int:
        return self.penalised + self.intercept * sum(self.widths[1:])

    @property
    def penalised(self) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths))

    @property
    def is_linear(self) -> bool:
        return len(self.widths) == 2

    def initial(self, random: np.random.Generator) -> Array:
        x = np.zeros(self.size)
        if not self.is_linear:
            for weights, _ in self.unpack(x):
                weights[:] = random.uniform(-1, 1, weights.shape) * (6 / sum(weights.shape)) ** 0.5  # Glorot
        return x

    def unpack(self, x: Array) -> list[tuple[Array, Array]]:
        """Each layer's outputs-by-inputs matrix and its biases, as views."""
        *matrices, biases = np.split(x, np.cumsum([inputs * outputs for inputs, outputs in pairwise(self.widths)]))
        biases = biases if self.intercept else np.zeros(sum(self.widths[1:]))
        by_layer = np.split(biases, np.cumsum(self.widths[1:-1], dtype=int))
        return [(weights.reshape(len(bias), -1), bias) for weights, bias in zip(matrices, by_layer, strict=True)]

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        from .layer import make_layer
        from .losses import make_loss
        from .rows import Targets, rows_of

        first = make_layer(rows_of(features, center), self.widths[1], self.penalised * self.intercept)
        common = first, Targets(targets, weights), make_loss(self.loss, self.loss_width, self.widths[-1])
        if self.is_linear:
            from .linear import Linear

            return Linear(*common)
        from .._jit.vectors import gemm_address
        from .mlp import Mlp

        widths = np.array(self.widths)
        weights_at, units_before = np.cumsum([0, *widths[:-1] * widths[1:]]), np.cumsum([0, *widths[1:]])
        return Mlp(*common, widths, weights_at, units_before, not is_sparse(features), gemm_address(features.dtype))

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        (weights, bias), *later = self.unpack(x)
        z = features @ weights.T + (bias - weights @ center if is_sparse(features) else bias)
        for weights, bias in later:
            z = np.maximum(z, 0) @ weights.T + bias
        return np.asarray(z)


@dataclass(frozen=True)
class Point:
    """The location model's parameters are a point among the rows."""

    size: int

    @property
    def penalised(self) -> int:
        return self.size

    def initial(self, random: np.random.Generator) -> Array:
        return np.zeros(self.size)

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        from .location import Location
        from .rows import Targets, rows_of

        return Location(rows_of(features, center), Targets(targets, weights))

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        raise InputError("the location model has no target to predict; the location is in `coefficients`")


@dataclass(frozen=True)
class Squashed:
    """Another architecture, at `bound` tanh(x)."""

    inner: Architecture
    bound: float

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def penalised(self) -> int:
        return self.inner.penalised

    def initial(self, random: np.random.Generator) -> Array:
        return np.arctanh(np.clip(self.inner.initial(random) / self.bound, -0.9, 0.9))

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        from .bounded import Bounded

        return Bounded(self.inner.bind(features, center, targets, weights), self.bound, self.size)

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        return self.inner.scores(self.bound * np.tanh(x), features, center)
