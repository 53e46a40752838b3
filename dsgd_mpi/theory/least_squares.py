"""Least squares, whose gradient S x - p is unbounded but linear. Here p = mean(label a) and S4 = mean(r^2 a a^T)."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .design import Design

_DENSE_UP_TO = 2000


def sigma2(rows: Design, R: float, is_alone: bool) -> float:
    """The variance of one row's gradient. Of many shards, or very wide rows, it is cheaper to leave S^2 in.

    Args: a worker's rows, the radius R, and whether they are the only shard.
    Returns: a bound for |x| <= R.
    """
    fourth = rows.weights**2 * rows.r_sq
    spread = _norm(_noise(rows)) if is_alone and rows.width <= _DENSE_UP_TO else rows.top(fourth)
    at_zero = np.mean(fourth * rows.labels**2) - _p(rows) @ _p(rows)
    return (R * math.sqrt(spread) + math.sqrt(max(0, at_zero))) ** 2


def zeta2(training: Design, shards: list[Design], R: float) -> float:
    """How far the shards' gradients differ. They vary less about their mean than about -p.

    Args: all training rows, the shards, and the radius R.
    Returns: a bound on mean_i |grad f_i - grad f_T|^2 for |x| <= R.
    """
    p = _p(training)
    return float(np.mean([(R * each.top(each.weights) + np.linalg.norm(_p(each) - p)) ** 2 for each in shards]))


def gap(training: Design, validation: Design, R: float) -> float:
    """The difference of two gradients is at most R |S_V - S| + |p_V - p|.

    Args: both sets of rows, and the radius R.
    Returns: D for |x| <= R.
    """
    if training.width <= _DENSE_UP_TO:
        apart = _norm(_S(validation) - _S(training))
    else:
        apart = max(training.top(training.weights), validation.top(validation.weights))
    return R * apart + float(np.linalg.norm(_p(validation) - _p(training)))


class AboutOptimum(NamedTuple):
    """Everywhere, variance <= sigma2 + growth |grad f_T|^2 and |grad f_V| <= floor + stretch |grad f_T|."""

    sigma2: float
    growth: float
    floor: float
    stretch: float


def about_optimum(training: Design, validation: Design, l2: float) -> AboutOptimum | None:
    """Bounds that need no ball. They follow from x - x* = H^-1 grad f_T(x).

    Args: both sets of rows, and the weight of the penalty.
    Returns: None if the optimum is not unique, or the rows are too wide to solve for it.
    """
    if training.width > _DENSE_UP_TO:
        return None
    penalty = l2 * np.eye(training.width)
    if training.intercept:
        penalty[-1, -1] = 0
    H, H_V = _S(training) + penalty, _S(validation) + penalty
    curvatures, axes = np.linalg.eigh(H)
    if not curvatures[0] > 1e-9 * curvatures[-1]:
        return None
    inverse = (axes / curvatures) @ axes.T
    optimum = inverse @ _p(training)
    slopes = training.weights * (training.times(optimum) - training.labels)
    variance = max(0.0, np.mean(slopes**2 * training.r_sq) - np.sum(training.mean(slopes) ** 2))
    floor = np.linalg.norm(H_V @ optimum - _p(validation))
    growth = 2 * _norm(inverse @ _noise(training) @ inverse)
    return AboutOptimum(float(2 * variance), growth, float(floor), _norm(H_V @ inverse))


def _S(rows: Design) -> Array:
    return rows.moment(rows.weights)


def _p(rows: Design) -> Array:
    return rows.mean(rows.weights * rows.labels)


def _noise(rows: Design) -> Array:
    return np.asarray(rows.moment(rows.weights**2 * rows.r_sq) - np.linalg.matrix_power(_S(rows), 2))


def _norm(matrix: Array) -> float:
    return float(np.linalg.norm(matrix, 2))
