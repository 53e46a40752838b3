"""What a worker makes of its batch: the plain gradient, or one that is anchored at a snapshot."""

from typing import NamedTuple, Self

import numpy as np

from .._jit import inlined
from .._jit.vectors import add_scaled
from ..arrays import Array
from ..models.penalties import Penalty, write_gradient
from ..models.protocol import Model


class GradientEstimator(NamedTuple):
    """g = grad f(batch, x), and if it is anchored, - grad f(batch, snapshot) + grad f(all training rows, snapshot).

    The penalty's gradient at the snapshot cancels, so f is the loss alone and the penalty counts once, at x.
    """

    snapshot: Array
    """A row for each worker, or none if it is not anchored."""
    full_gradient: Array

    @classmethod
    def starting(cls, x: Array, is_anchored: bool) -> Self:
        snapshot = (x if is_anchored else x[:0]).copy()
        return cls(snapshot, np.zeros_like(snapshot))


@inlined  # not a method, because the model may be one that only Python can call
def estimate_gradient(
    estimator: GradientEstimator,
    model: Model,
    penalty: Penalty,
    w: int,
    x: Array,
    batch: Array,
    scale: float,
    factors: Array,
    g: Array,
) -> None:
    """Write worker w's estimate at x to g, with each of the batch's rows weighed by `scale`."""
    is_anchored = len(estimator.snapshot) > 0
    write_gradient(penalty, x, g)
    for at_snapshot in range(1 + is_anchored):  # a loop, so that the model's code is compiled once
        model.differentiate(estimator.snapshot[w] if at_snapshot else x, batch, factors, False)
        model.accumulate(batch, factors, -scale if at_snapshot else scale, g)
    if is_anchored:
        add_scaled(estimator.full_gradient[w], 1.0, g)
