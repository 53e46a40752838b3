"""A loss on a batch of scores, compiled."""

import math
from types import FunctionType
from typing import NamedTuple, Protocol

import numpy as np

from .._jit import compile_as, fused, inlined, kernel, method, same_bits
from ..arrays import Array
from . import losses
from .losses import Loss
from .rows import Targets

_LN2, _LEAST = math.log(2), -700.0
_E = tuple(1 / math.factorial(k) for k in range(13))
_ARTANH = tuple(2 / (2 * k + 1) for k in range(10))


# exp and log1p in double precision, without calls or branches, so that a loop over them vectorises.
@kernel
def exp(x: float) -> float:
    """For x <= 0. It is 0 below -700, before numbers become denormal and slow."""
    whole = np.rint(x * (1 / _LN2))
    r = fused(whole, -_LN2, np.float64(x))
    q = r * r
    low = fused(q, fused(q, _E[4] + _E[5] * r, _E[2] + _E[3] * r), 1 + r)
    high = fused(q, fused(q, fused(q, _E[12], _E[10] + _E[11] * r), _E[8] + _E[9] * r), _E[6] + _E[7] * r)
    two_to_the_whole = same_bits(same_bits(whole + (2.0**52 + 1023)) << 52)
    return 0.0 if x < _LEAST else float(fused(q * q * q, high, low) * two_to_the_whole)


@kernel
def log1p(x: float) -> float:
    """For 0 <= x <= 1, from log(1 + x) = 2 artanh(x / (2 + x)), with 1 + x halved if it is above the root of 2."""
    halved = 1.0 if x > math.sqrt(2) - 1 else 0.0
    s = (x - halved) / (x + 2 + halved)
    series = 0.0
    for k in range(len(_ARTANH)):
        series = fused(series, s * s, _ARTANH[-1 - k])
    return halved * _LN2 + s * series


compile_as(losses.exp, exp)
compile_as(losses.log1p, log1p)
inlined(losses.sigmoid)


class BatchLoss(Protocol):
    def to_slopes(self, z: Array, targets: Targets, batch: Array, with_loss: bool) -> float:
        """Overwrite a batch's scores, row after row, with the weighted loss's slopes. Return the summed loss, or 0.

        After the scores, z has room for one more number for each row.
        """


class OneScore(NamedTuple):
    loss: Loss

    @method
    def to_slopes(self, z: Array, targets: Targets, batch: Array, with_loss: bool) -> float:
        if len(batch) == 1 and not with_loss:  # loops would add a tenth to such a step
            z[0] = targets.weight(batch[0]) * self.loss.slope(z[0], targets.values[batch[0]])
            return 0.0
        y, total = z[len(batch) :], 0.0
        for i in range(len(batch)):  # side by side, so that the next loop vectorises
            y[i] = targets.values[batch[i]]
        for i in range(len(batch)):
            z[i], y[i] = self.loss.slope(z[i], y[i]), self.loss.value(z[i], y[i]) if with_loss else 0.0
        for i in range(len(batch)):
            z[i] *= targets.weight(batch[i])
            total += targets.weight(batch[i]) * y[i]
        return total


class ScorePerClass(NamedTuple):
    """Softmax: log(sum_k e^z_k) - z_y, for the class number y."""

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


def compiled(loss: Loss, outputs: int) -> BatchLoss:
    if isinstance(loss, losses.Softmax):
        return ScorePerClass(outputs)
    for name in ("value", "slope"):
        function = getattr(type(loss), name)
        if isinstance(function, FunctionType):  # not yet a kernel
            setattr(type(loss), name, method(function))
    return OneScore(loss)
