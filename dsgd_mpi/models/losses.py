"""Losses, as functions of one row's scores z and target y."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from .._jit import kernel, method
from ..arrays import Array
from .elementary import exp, log1p
from .rows import Targets


class Loss(Protocol):
    def to_slopes(self, z: Array, targets: Targets, batch: Array, with_loss: bool) -> float:
        """Overwrite a batch's scores, row after row, with the weighted loss's slopes. Return the summed loss, or 0.

        After the scores, z has room for one more number for each row.
        """


class Curve(Protocol):
    """A loss of one score."""

    def value(self, z: float, y: float) -> float: ...

    def slope(self, z: float, y: float) -> float: ...


class LeastSquares(NamedTuple):
    """(z - y)^2 / 2."""

    width: float  # unused, as in the losses for classes: a compiled tuple needs a field

    @method
    def value(self, z: float, y: float) -> float:
        return float(z - y) ** 2 / 2

    @method
    def slope(self, z: float, y: float) -> float:
        return z - y


class Huber(NamedTuple):
    """r^2 / 2 for a residual r = z - y within the width c, and c |r| - c^2 / 2 beyond."""

    width: float

    @method
    def value(self, z: float, y: float) -> float:
        within = min(abs(z - y), self.width)
        return within * (abs(z - y) - within / 2)

    @method
    def slope(self, z: float, y: float) -> float:
        return min(max(z - y, -self.width), self.width)


class GemanMcClure(NamedTuple):
    """c^2 r^2 / (2 (c^2 + r^2)), for the residual r = z - y and the width c. Bounded, and so nonconvex."""

    width: float

    @method
    def value(self, z: float, y: float) -> float:
        return (z - y) ** 2 / (2 * (1 + ((z - y) / self.width) ** 2))

    @method
    def slope(self, z: float, y: float) -> float:
        return (z - y) / (1 + ((z - y) / self.width) ** 2) ** 2


class Logistic(NamedTuple):
    """log(1 + e^z) - y z, for y = 0 or 1."""

    width: float

    @method
    def value(self, z: float, y: float) -> float:
        return max((1 - 2 * y) * z, 0.0) + log1p(exp(-abs(z)))

    @method
    def slope(self, z: float, y: float) -> float:
        return _sigmoid(z) - y


class Sigmoid(NamedTuple):
    """y + (1 - 2y) sigmoid(z), for y = 0 or 1: a smooth error rate, and nonconvex."""

    width: float

    @method
    def value(self, z: float, y: float) -> float:
        return _sigmoid((1 - 2 * y) * z)

    @method
    def slope(self, z: float, y: float) -> float:
        return (1 - 2 * y) * _sigmoid(z) * (1 - _sigmoid(z))


class OneScore(NamedTuple):
    """A `Curve` as a `Loss`."""

    curve: Curve

    @method
    def to_slopes(self, z: Array, targets: Targets, batch: Array, with_loss: bool) -> float:
        if len(batch) == 1 and not with_loss:  # loops would add a tenth to such a step
            z[0] = targets.weight(batch[0]) * self.curve.slope(z[0], targets.values[batch[0]])
            return 0.0
        y, total = z[len(batch) :], 0.0
        for i in range(len(batch)):  # side by side, so that the next loop vectorises
            y[i] = targets.values[batch[i]]
        for i in range(len(batch)):
            z[i], y[i] = self.curve.slope(z[i], y[i]), self.curve.value(z[i], y[i]) if with_loss else 0.0
        for i in range(len(batch)):
            z[i] *= targets.weight(batch[i])
            total += targets.weight(batch[i]) * y[i]
        return total


class Softmax(NamedTuple):
    """log(sum_k e^z_k) - z_y, for the class number y."""

    classes: int

    @method
    def to_slopes(self, z: Array, targets: Targets, batch: Array, with_loss: bool) -> float:
        outputs, total = self.classes, 0.0
        for i in range(len(batch)):
            row = z[i * outputs :]
            top = row[0]
            for k in range(1, outputs):
                top = max(top, row[k])
            for k in range(outputs):
                row[k] -= top
            total -= targets.weight(batch[i]) * row[int(targets.values[batch[i]])]
        for j in range(len(batch) * outputs):  # all rows at once, so that it vectorises however few the classes
            z[j] = exp(z[j])
        for i in range(len(batch)):
            row, weight, odds = z[i * outputs :], targets.weight(batch[i]), 0.0
            for k in range(outputs):
                odds += row[k]
            if with_loss:
                total += weight * math.log(odds)
            share = weight / odds
            for k in range(outputs):
                row[k] *= share
            row[int(targets.values[batch[i]])] -= weight
        return total if with_loss else 0.0


CURVES: dict[str, Callable[[float], Curve]] = {
    "logistic": Logistic,
    "sigmoid": Sigmoid,
    "least-squares": LeastSquares,
    "huber": Huber,
    "geman-mcclure": GemanMcClure,
}


def make_loss(name: str, width: float, outputs: int) -> Loss:
    return Softmax(outputs) if name == "softmax" else OneScore(CURVES[name](width))


@kernel
def _sigmoid(z: float) -> float:
    small = exp(-abs(z))
    return (small if z < 0 else 1.0) / (1 + small)
