"""A loss on a batch of scores, compiled."""

import math
from types import FunctionType
from typing import NamedTuple, Protocol

from .._jit import compile_as, inlined, method
from ..arrays import Array
from . import elementary, losses
from .losses import Loss
from .rows import Targets

compile_as(losses.exp, elementary.exp)
compile_as(losses.log1p, elementary.log1p)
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
            z[j] = elementary.exp(z[j])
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
