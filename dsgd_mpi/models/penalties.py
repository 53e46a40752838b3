"""Penalties, with a weight for each parameter, which is zero for a bias."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, aligned_zeros, padded
from ..compiled import method


class Ridge(NamedTuple):
    """l2 x^2 / 2."""

    l2: Array

    @method
    def slope_at(self, j: Any, x: Any) -> Any:
        return self.l2[j] * x

    def value(self, x: Array) -> float:
        return float(self.l2[: len(x)] * x @ x / 2)


class RidgeAndNonconvex(NamedTuple):
    """l2 x^2 / 2 + nonconvex x^2 / (1 + x^2)."""

    l2: Array
    nonconvex: Array

    @method
    def slope_at(self, j: Any, x: Any) -> Any:
        return (self.l2[j] + 2 * self.nonconvex[j] / (1 + x * x) ** 2) * x

    def value(self, x: Array) -> float:
        return Ridge(self.l2).value(x) + float(self.nonconvex[: len(x)] @ (x * x / (1 + x * x)))


Penalty = Ridge | RidgeAndNonconvex


def make_penalty(l2: float, nonconvex: float, penalised: int, size: int, dtype: str) -> Penalty:
    """On the first `penalised` of `size` parameters, and padded like the methods' vectors."""
    weights = aligned_zeros((2, padded(size, dtype)), dtype)
    weights[:, :penalised] = [[l2], [nonconvex]]
    return RidgeAndNonconvex(*weights) if nonconvex else Ridge(weights[0])


def penalty_gradient(penalty: Penalty, x: Array) -> Array:
    source: Any = type(penalty).slope_at
    return np.asarray(source.py_func(penalty, slice(len(x)), x))
