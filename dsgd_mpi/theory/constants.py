"""The constants of the built-in linear and location models, from the data.

With r = |a|, a loss whose first two derivatives in the score are at most B1 and B2, and S = mean(a a^T):

    L = B2 max r^2      L_T = B2 top(S)      L_ms^2 = B2^2 top(mean(r^2 a a^T))
    sigma2 = B1^2 mean(r^2)                  |grad f_T| <= B1 sqrt(top(S))

A weight on a row or on a shard multiplies its loss.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..models.losses import LeastSquares, Loss, Softmax
from . import least_squares
from .design import Design


@dataclass(frozen=True)
class Constants:
    """Upper bounds, which are infinite where there is none."""

    L: float = math.inf
    L_T: float = math.inf
    """The smoothness of the training objective."""
    L_shard: float = math.inf
    """And of any one worker's."""
    L_ms: float = math.inf
    G: float = math.inf
    sigma2: float = math.inf
    zeta2: float = math.inf
    D: float = math.inf
    """One that needs no d1."""
    F: float = math.inf

    def penalised(self, l2: float, nonconvex: float) -> Self:
        """Both sets have the same penalty, so it only adds curvature."""
        return replace(self, **{name: getattr(self, name) + l2 + 2 * nonconvex for name in _SMOOTHNESS})

    def least(self, other: Self) -> Self:
        return replace(self, **{name: min(value, getattr(other, name)) for name, value in vars(self).items()})

    def where_known(self, otherwise: Self) -> Self:
        return replace(otherwise, **{name: value for name, value in vars(self).items() if math.isfinite(value)})


_SMOOTHNESS = ("L", "L_T", "L_shard", "L_ms")


class Sets(NamedTuple):
    """If every worker samples all rows, `shards` is just the training set."""

    training: Design
    validation: Design
    shards: list[Design]


def linear(sets: Sets, loss: Loss) -> Constants:
    """A linear model's constants for all parameters, by the formulas above.

    Args: the rows, and a loss with bounds.
    Returns: all but G, which no linear model has there, and F. Least squares only has the Ls.
    """
    return _from_slopes(sets, loss.bounds().slope, loss.bounds().curvature)


def linear_on_ball(sets: Sets, loss: Loss, R: float) -> Constants:
    """What `linear` lacks, for |x| <= R; see "Constants" in docs/guarantees.md.

    Args: those of `linear`, and the radius R.
    Returns: G, for labels that are 0 or 1, one-hot, or the quantity; for least squares, also sigma2, zeta2 and D.
    """
    A = math.sqrt(max(sets.training.r_sq.max(), sets.validation.r_sq.max()))
    if not isinstance(loss, LeastSquares):
        bounds = loss.bounds()
        return Constants(G=math.hypot(bounds.slope + bounds.curvature * A * R, bounds.mixed * A))
    return Constants(
        G=math.hypot(2 * A * R + _largest_label(sets), A),
        sigma2=float(np.mean([least_squares.sigma2(shard, R, len(sets.shards) == 1) for shard in sets.shards])),
        zeta2=least_squares.zeta2(sets.training, sets.shards, R),
        D=least_squares.gap(sets.training, sets.validation, R),
    )


def bounded(sets: Sets, loss: Loss, k: float, parameters: int) -> Constants:
    """A linear model at k tanh(x), as in the paper's Example 5.

    Args: those of `linear`, the bound k, and the number of parameters.
    Returns: all constants but F, for every x.
    """
    inner = linear(sets, loss).least(linear_on_ball(sets, loss, k * math.sqrt(parameters)))
    total, entry = sets.training.largest_norms()
    if isinstance(loss, LeastSquares):
        slope = k * total + _largest_label(sets)
    else:
        slope = 1.0 if isinstance(loss, Softmax) else loss.bounds().slope  # in any one score
    heaviest = max(float(rows.weights.max()) for rows in [sets.training, *sets.shards])
    L = k * k * inner.L + 4 / math.sqrt(27) * k * heaviest * slope * entry  # the second term is tanh's own curvature
    return Constants(L, L, L, L, k * inner.G, k * k * inner.sigma2, k * k * inner.zeta2, k * inner.D)


def location(sets: Sets) -> Constants:
    """log(1 + |x - a|^2) / 2 has a gradient of at most 1/2 and curvature of at most 1, like a loss on rows of r = 1.

    Args: the rows.
    Returns: all constants but F, for every x.
    """

    def unit(rows: Design) -> Design:
        return replace(rows, features=np.ones((len(rows), 1)), intercept=False)

    units = Sets(unit(sets.training), unit(sets.validation), list(map(unit, sets.shards)))
    return replace(_from_slopes(units, 1 / 2, 1), G=1.0)


def _from_slopes(sets: Sets, B1: float, B2: float) -> Constants:
    training, validation, shards = sets
    top = training.top(training.weights)
    tops = np.array([shard.top(shard.weights) for shard in shards] if len(shards) > 1 else [top])
    smoothness = Constants(
        L=B2 * max(float(np.max(rows.weights * rows.r_sq)) for rows in [training, *shards]),
        L_T=B2 * top,
        L_shard=B2 * float(tops.max()),
        L_ms=B2 * math.sqrt(training.top(training.weights**2 * training.r_sq)),
        zeta2=0 if len(shards) == 1 else math.inf,
    )
    if math.isinf(B1):
        return smoothness
    return smoothness.least(
        Constants(
            sigma2=B1**2 * float(np.mean([np.mean(shard.weights**2 * shard.r_sq) for shard in shards])),
            zeta2=B1**2 * float(np.mean(tops * [shard.weights.mean() for shard in shards])),
            D=B1 * (math.sqrt(top) + math.sqrt(validation.top(validation.weights))),
        )
    )


def _largest_label(sets: Sets) -> float:
    return float(max(abs(sets.training.labels).max(), abs(sets.validation.labels).max()))
