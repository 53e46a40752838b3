"""Preconditioners: how a worker turns its gradient into the direction of its step."""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np

from .._jit import method
from .._jit.vectors import dot
from ..arrays import Array


class Preconditioner(Protocol):
    """A NamedTuple. Its arrays, with a row for each worker, are its state."""

    def precondition(self, w: int, g: Array) -> None:
        """Overwrite worker w's gradient with its direction."""

    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        """Learn from the move that the worker then made, mixing included."""


class Identity(NamedTuple):
    unused: int = 0  # a compiled tuple needs a field

    @method
    def precondition(self, w: int, g: Array) -> None:
        pass

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        pass


class HeavyBall(NamedTuple):
    """direction = m <- beta m + g."""

    velocity: Array
    beta: float

    @method
    def precondition(self, w: int, g: Array) -> None:
        m = self.velocity[w]
        for j in range(len(m)):
            g[j] = m[j] = self.beta * m[j] + g[j]

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        pass


class QuasiGlobalMomentum(NamedTuple):
    """Of Lin, Karimireddy, Stich and Jaggi (2021), with their mu = beta.

        direction = beta m + g        m <- beta m + (1 - beta) (x - x_next) / eta

    m follows the mixed parameters and not the worker's own gradients, so it holds up on unlike shards. But it thereby
    amplifies the mixing, which makes compression, tracking and push-sum unstable at any step size.
    """

    velocity: Array
    beta: float

    @method
    def precondition(self, w: int, g: Array) -> None:
        m = self.velocity[w]
        for j in range(len(m)):
            g[j] = self.beta * m[j] + g[j]

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        m, rate = self.velocity[w], x.dtype.type((1 - self.beta) / eta)
        for j in range(len(m)):
            m[j] = self.beta * m[j] + rate * (x[j] - x_next[j])


class AdamMoments(NamedTuple):
    mean: Array
    mean_square: Array
    steps: Array
    beta1: float
    beta2: float

    @method
    def precondition(self, w: int, g: Array) -> None:
        self.steps[w, 0] += 1
        m, v, number = self.mean[w], self.mean_square[w], g.dtype.type
        rate1, rate2 = number(1 - self.beta1), number(1 - self.beta2)
        root = math.sqrt(1 - self.beta2 ** self.steps[w, 0])
        correction, least = number(root / (1 - self.beta1 ** self.steps[w, 0])), number(1e-8 * root)
        for j in range(len(m)):
            # The tiny terms keep the moments of a dead unit from becoming subnormal, which is a hundred times slower.
            m[j] += rate1 * (g[j] + number(1e-30) - m[j])
            v[j] += rate2 * (g[j] * g[j] + number(1e-30) - v[j])
            g[j] = correction * m[j] / (np.sqrt(v[j]) + least)

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        pass


class InverseHessian(NamedTuple):
    """Of a linear model, with a block for each output. Centring the rows sets an output's bias apart from the rest."""

    blocks: Array
    """For each output's weights. A block of a single row stands for a diagonal."""
    means: Array
    """For each output, the rows' centre."""
    of_biases: Array
    """Empty if there are none."""

    def scaled(self, factor: float) -> Self:
        return self._replace(blocks=factor * self.blocks, of_biases=factor * self.of_biases)

    def times(self, g: Array) -> Array:
        product = g.astype(float)
        self.multiply(product, np.empty_like(self.means[0]))
        return product

    def square(self, g: Array) -> float:
        return self.multiply(g.astype(float), np.empty_like(self.means[0]))

    @method
    def multiply(self, g: Array, centred: Array) -> float:
        """Overwrite g with its product, and return g' H^-1 g. `centred` is room for one output's weights."""
        outputs, width = self.means.shape
        square = 0.0
        for k in range(outputs):
            block, mean, weights = self.blocks[k], self.means[k], g[k * width : (k + 1) * width]
            bias = g[outputs * width + k] if len(self.of_biases) else 0.0
            for j in range(width):
                centred[j] = weights[j] - bias * mean[j]
            if len(block) == width:
                for j in range(width):
                    weights[j] = dot(block[j], centred)
            else:
                for j in range(width):
                    weights[j] = block[0, j] * centred[j]
            square += dot(weights, centred)
            if len(self.of_biases):
                g[outputs * width + k] = self.of_biases[k] * bias - dot(mean, weights)
                square += self.of_biases[k] * bias * bias
        return square


class Curved(NamedTuple):
    """direction = H^-1 g, but no longer in H's norm than at the anchor, so that no rare row throws a worker off."""

    inverse: InverseHessian
    longest_sq: float
    scratch: Array

    @classmethod
    def unset(cls, x: Array) -> Self:
        """Until the first check."""
        return cls(InverseHessian(np.empty((0, 0, 0)), np.empty((0, 0)), np.empty(0)), 0.0, np.empty((0, 0)))

    @method
    def precondition(self, w: int, g: Array) -> None:
        length_sq = self.inverse.multiply(g, self.scratch[w])
        if length_sq > self.longest_sq:
            share = g.dtype.type(math.sqrt(self.longest_sq / length_sq))
            for j in range(len(g)):
                g[j] *= share

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        pass
