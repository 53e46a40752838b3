"""Penalties on the first `reach` parameters. The rest are biases."""

from typing import Any, NamedTuple

import numpy as np

from .._jit import kernel, method
from ..arrays import Array


class Ridge(NamedTuple):
    """l2 x^2 / 2."""

    reach: int
    l2: float

    @method
    def slope_at(self, x: Any) -> Any:
        return self.l2 * x

    def value(self, x: Array) -> float:
        return float(self.l2 * (x[: self.reach] @ x[: self.reach]) / 2)


class RidgeAndNonconvex(NamedTuple):
    """l2 x^2 / 2 + nonconvex x^2 / (1 + x^2)."""

    reach: int
    l2: float
    nonconvex: float

    @method
    def slope_at(self, x: Any) -> Any:
        return (self.l2 + 2 * self.nonconvex / (1 + x * x) ** 2) * x

    def value(self, x: Array) -> float:
        squares = x[: self.reach] ** 2
        return float(np.sum(self.l2 * squares / 2 + self.nonconvex * squares / (1 + squares)))


Penalty = Ridge | RidgeAndNonconvex


def make_penalty(l2: float, nonconvex: float, reach: int, dtype: str) -> Penalty:
    """The weights have the parameters' type, or a loop over float32 would compute in float64."""
    typed = np.dtype(dtype).type
    if nonconvex:
        return RidgeAndNonconvex(reach, typed(l2), typed(nonconvex))
    return Ridge(reach if l2 else 0, typed(l2))


def add_penalty_gradient(penalty: Penalty, x: Array, gradient: Array) -> None:
    source: Any = type(penalty).slope_at
    gradient[: penalty.reach] += source.py_func(penalty, x[: penalty.reach])


@kernel
def write_gradient(penalty: Penalty, x: Array, out: Array) -> None:
    for j in range(penalty.reach):
        out[j] = penalty.slope_at(x[j])
    out[penalty.reach :] = 0


@kernel
def descend(penalty: Penalty, x: Array, step_size: float) -> None:
    """x -= step_size grad penalty(x)."""
    step_size = x.dtype.type(step_size)
    for j in range(penalty.reach):
        x[j] -= step_size * penalty.slope_at(x[j])
