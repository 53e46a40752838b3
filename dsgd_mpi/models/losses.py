"""Losses, as functions of one row's scores z and target y.

`value` is the loss. `slope` overwrites z with the loss's derivative in z.
"""

import math
from typing import NamedTuple, Protocol

from ..arrays import Array
from ..compiled import kernel, method
from .rows import Targets


class Loss(Protocol):
    @property
    def outputs(self) -> int:
        """The number of scores."""

    def value(self, z: Array, y: float) -> float: ...

    def slope(self, z: Array, y: float) -> None: ...


class LeastSquares(NamedTuple):
    """(z - y)^2 / 2."""

    outputs: int = 1

    @method
    def value(self, z: Array, y: float) -> float:
        return float((z[0] - y) ** 2 / 2)

    @method
    def slope(self, z: Array, y: float) -> None:
        z[0] -= y


class Huber(NamedTuple):
    """r^2 / 2 for a residual r = z - y within the width c, and c |r| - c^2 / 2 beyond."""

    width: float
    outputs: int = 1

    @method
    def value(self, z: Array, y: float) -> float:
        distance = float(abs(z[0] - y))
        within = min(distance, self.width)
        return within * (distance - within / 2)

    @method
    def slope(self, z: Array, y: float) -> None:
        z[0] = min(max(z[0] - y, -self.width), self.width)


class GemanMcClure(NamedTuple):
    """c^2 r^2 / (2 (c^2 + r^2)), for the residual r = z - y and the width c. Bounded, and so nonconvex."""

    width: float
    outputs: int = 1

    @method
    def value(self, z: Array, y: float) -> float:
        residual = float(z[0] - y)
        return residual**2 / (2 * (1 + (residual / self.width) ** 2))

    @method
    def slope(self, z: Array, y: float) -> None:
        residual = z[0] - y
        z[0] = residual / (1 + (residual / self.width) ** 2) ** 2


class Logistic(NamedTuple):
    """log(1 + e^z) - y z, for y = 0 or 1."""

    outputs: int = 1

    @method
    def value(self, z: Array, y: float) -> float:
        wrongness = float((1 - 2 * y) * z[0])
        return max(wrongness, 0.0) + math.log1p(math.exp(-abs(wrongness)))

    @method
    def slope(self, z: Array, y: float) -> None:
        z[0] = _sigmoid(z[0]) - y


class Sigmoid(NamedTuple):
    """y + (1 - 2y) sigmoid(z), for y = 0 or 1: a smooth error rate, and nonconvex."""

    outputs: int = 1

    @method
    def value(self, z: Array, y: float) -> float:
        return _sigmoid((1 - 2 * y) * z[0])

    @method
    def slope(self, z: Array, y: float) -> None:
        p = _sigmoid(z[0])
        z[0] = (1 - 2 * y) * p * (1 - p)


class Softmax(NamedTuple):
    """log(sum_k e^z_k) - z_y, for the class number y."""

    outputs: int

    @method
    def value(self, z: Array, y: float) -> float:
        top, total = _largest(z), 0.0
        for k in range(len(z)):
            total += math.exp(z[k] - top)
        return math.log(total) - float(z[int(y)] - top)

    @method
    def slope(self, z: Array, y: float) -> None:
        top, total = _largest(z), 0.0
        for k in range(len(z)):
            z[k] = math.exp(z[k] - top)
            total += z[k]
        for k in range(len(z)):
            z[k] /= total
        z[int(y)] -= 1


@kernel
def scores_to_slopes(loss: Loss, targets: Targets, batch: Array, scores: Array, with_loss: bool) -> float:
    """Overwrite a batch's scores, row after row, with weighted slopes. Return the summed loss, or else 0."""
    total = 0.0
    for i in range(len(batch)):
        z = scores[i * loss.outputs : (i + 1) * loss.outputs]
        y, weight = targets.values[batch[i]], targets.weight(batch[i])
        if with_loss:
            total += weight * loss.value(z, y)
        loss.slope(z, y)
        if weight != 1:
            for k in range(len(z)):
                z[k] *= weight
    return total


@kernel
def _sigmoid(z: float) -> float:
    return 1 / (1 + math.exp(-z))


@kernel
def _largest(z: Array) -> float:
    top: float = z[0]
    for k in range(1, len(z)):
        top = max(top, z[k])
    return top
