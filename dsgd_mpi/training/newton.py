"""The coordinator's part of `--algorithm newton`: where each epoch starts, and how much gain is left."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .._jit.vectors import add_scaled
from ..arrays import Array
from ..methods.preconditioners import InverseHessian
from .curvature import Curvature, Hessian
from .evaluation import Evaluation
from .problem import Problem

PROMISED, TOLERANCE = 0.005, 0.002
"""The relative gain that `converged` may leave; and what the search aims for, since its estimate has some error."""

_SHARE_LEFT = 0.02
_MEMORY = 10
_DAMPING, _DAMPING_FALL, _OVERFITS_FROM = 100.0, 3.0, 0.02
_RENEWALS = {3**power for power in range(8)}
"""After how many gains an inexact Hessian is taken anew. L-BFGS's pairs follow the changes in between."""
_FAILURES_TO_FORGET, _MOST_FAILURES = 3, 20
_MOST_GAINS = 2000
_ROUNDING = 1e-14
_NONCONVEX_MARGIN = 10.0
"""A loss that is not convex is given more curvature than it has, which makes the gain that is left look small."""


@dataclass
class NewtonSearch:
    """Damped Newton steps from the best point so far. If `Curvature` is not exact, L-BFGS's pairs correct it."""

    point: Array
    at_point: Evaluation
    damping: float
    first_objective: float
    began_at_zero: bool
    renewed_at: Array
    """Where the Hessian was last taken."""
    last_move: float = 1.0
    """The median change of the scores in the step before that."""
    reach: float = 1.0
    """The share of the Newton step that the next one takes."""
    moves: list[Array] = field(default_factory=list)
    turns: list[Array] = field(default_factory=list)
    """The change of the damped gradient in each of `moves`."""
    gains: int = 0
    failures: int = 0
    gain_left: float = math.inf

    def __post_init__(self) -> None:
        self._hessian: Hessian | None = None
        self._is_bold = False
        """Whether the last proposal ignored the curvature of some rows."""

    @classmethod
    def starting(cls, x: Array, at_x: Evaluation, problem: Problem, curvature: Curvature, is_damped: bool) -> Self:
        """With few rows for each parameter the optimum overfits. Damping leads there by way of smoother models."""
        search = cls(x, at_x, 0.0, at_x.objective, not x.any(), x)
        rows, variances = problem.data.training.total, problem.data.column_sizes.variance
        if is_damped and len(x) / rows > _OVERFITS_FROM * min(1.0, at_x.loss) and variances.any():
            typical = search._current_hessian(curvature).of_biases.mean() * np.median(variances[variances > 0])
            search.damping = float(_DAMPING * min(1, len(x) / rows) * min(1, curvature.width / rows) * typical)
        return search

    def gap_of(self, objective: float) -> float:
        """The estimate of (objective - optimum) / optimum."""
        return max(0.0, objective - self._optimum) / max(self._optimum, self.least_objective)

    def is_within(self, share: float, objective: float) -> bool:
        """Of the optimum, or of 1 if that is less: a few far targets can add a vast constant to a robust loss."""
        return objective - self._optimum <= share * min(1.0, max(self._optimum, self.least_objective))

    @property
    def least_objective(self) -> float:
        """Below this a fit is exact, and the gain that is left is measured against it."""
        return 1e-9 * min(1.0, abs(self.first_objective)) + 1e-30

    @property
    def _optimum(self) -> float:
        return max(0.0, self.at_point.objective - self.gain_left)  # no built-in loss is negative

    @property
    def has_converged(self) -> bool:
        """With a faint signal even the untrained model is near the optimum, so most of the gain from there is due."""
        objective = self.at_point.objective
        left = objective - self._optimum
        is_mostly_made = left <= _SHARE_LEFT * (self.first_objective - self._optimum) + self.least_objective
        return (is_mostly_made or not self.began_at_zero) and self.is_within(TOLERANCE, objective)

    @property
    def is_stuck(self) -> bool:
        return self.failures >= _MOST_FAILURES or self.gains >= _MOST_GAINS

    def observe(self, x: Array, at_x: Evaluation, curvature: Curvature) -> bool:
        """Learn from the point that a step has led to, and say whether it is the new best."""
        best, move = self.at_point, (x - self.point).astype(float, copy=False)
        gain, turn = best.objective - at_x.objective, (at_x.gradient - best.gradient).astype(float, copy=False)
        is_level = abs(gain) <= _ROUNDING * abs(best.objective)
        has_gained = math.isfinite(gain) and (at_x.gradient_sq < best.gradient_sq if is_level else gain > 0)
        turn += self.damping * move
        if not curvature.is_exact and 0 < move @ turn < math.inf and gain > -abs(best.objective):
            self.moves, self.turns = [*self.moves[1 - _MEMORY :], move], [*self.turns[1 - _MEMORY :], turn]
        if has_gained:
            self.point, self.at_point, self.gains, self.failures = x, at_x, self.gains + 1, 0
            self.reach, self.damping = min(1.0, 3 * self.reach), self.damping / _DAMPING_FALL
            if curvature.is_exact or curvature.changes_quickly or self.gains in _RENEWALS:
                self.renewed_at, self.last_move, self._hessian = x, curvature.size_of(move), None
        else:
            self.failures += 1
            if self.failures % _FAILURES_TO_FORGET == 0:
                self.moves, self.turns = [], []
            if not self._is_bold:  # the minimum of the parabola along the move, within bounds
                promised = -float(best.gradient @ move)
                share = promised / (2 * (promised - gain)) if promised > 0 and math.isfinite(gain) else 0.0
                self.reach = max(1e-30, self.reach * min(0.5, max(0.1, share)))
        return has_gained

    def propose(self, curvature: Curvature) -> tuple[Array, InverseHessian]:
        """The next point, and the preconditioner for steps from there. This also renews `gain_left`."""
        g, hessian = self.at_point.gradient, self._current_hessian(curvature)
        if curvature.is_exact:
            flatter = self._verified(curvature, hessian)
            self.gain_left = max(0.0, curvature.inverse(flatter).square(g)) / 2
            if not curvature.has_convex_loss:
                self.gain_left *= _NONCONVEX_MARGIN
            self._is_bold = flatter is not hessian and not self.failures
            hessian = flatter if self._is_bold else hessian
        else:
            self.gain_left = curvature.largest_gain(g, hessian)
        inverse = curvature.inverse(hessian, self.damping)
        if self.moves:
            inverse = inverse.scaled(float(self.moves[-1] @ self.turns[-1]) / inverse.square(self.turns[-1]))
        step = self._two_loops(g, inverse)
        return (self.point - self.reach * step).astype(self.point.dtype, copy=False), inverse

    def _current_hessian(self, curvature: Curvature) -> Hessian:
        self._hessian = self._hessian or curvature.at(self.renewed_at, min(1.0, max(1e-4, self.last_move / 2)))
        return self._hessian

    def _verified(self, curvature: Curvature, hessian: Hessian) -> Hessian:
        """The Hessian for Newton's decrement g' H^-1 g / 2, which estimates the gain that is left.

        One far cell can give H a huge curvature that vanishes as soon as the step is taken, so that a large gain
        looks small. A small decrement therefore counts only without the rows whose curvature the step lowers.
        """
        g, small = self.at_point.gradient, PROMISED * max(abs(self.at_point.objective), self.least_objective)
        while True:
            step = -curvature.inverse(hessian).times(g)
            if -g @ step / 2 > small or not (flatter := curvature.without_fleeting_rows(hessian, self.point, step)):
                return hessian
            hessian = flatter

    def _two_loops(self, g: Array, inverse: InverseHessian) -> Array:
        """L-BFGS's product with the inverse of H + damping (Nocedal and Wright, Algorithm 7.4)."""
        pairs = [(move, turn, move @ turn) for move, turn in zip(self.moves, self.turns, strict=True)]
        direction, shares = g.astype(float), []
        for move, turn, curvature in reversed(pairs):
            shares.append(move @ direction / curvature)
            add_scaled(turn, -shares[-1], direction)
        direction = inverse.times(direction)
        for (move, turn, curvature), share in zip(pairs, reversed(shares), strict=True):
            add_scaled(move, share - turn @ direction / curvature, direction)
        return direction
