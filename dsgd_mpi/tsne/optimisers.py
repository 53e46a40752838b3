"""Delta-bar-delta and L-BFGS, each one step over explicit state."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ..arrays import Array
from .objective import Forces, Objective
from .options import EmbedOptions


@dataclass
class Dbd:
    """Jacobs's delta-bar-delta, as van der Maaten and Hinton use it: a gain for each coordinate, and momentum."""

    gains: Array | float = 1.0
    velocity: Array | float = 0.0
    steps: int = 0
    here: Forces | None = None

    def step(self, y: Array, objective: Objective, exaggeration: float, options: EmbedOptions) -> Array | None:
        gradient = objective.at(y, with_cost=False).gradient(exaggeration)
        switch = (
            options.momentum_switch
            if options.momentum_switch is not None
            else 185
            if options.perplexity_stepping
            else 250
        )
        momentum = options.momentum if self.steps < switch else 0.8
        eta = options.learning_rate or y.shape[1] / (2 * exaggeration)
        goes_on = np.sign(gradient) != np.sign(self.velocity)
        self.gains = np.maximum(np.where(goes_on, self.gains + 0.2, 0.8 * self.gains), 0.01)
        self.velocity, self.steps = momentum * self.velocity - eta * self.gains * gradient, self.steps + 1
        moved = y + self.velocity
        return np.asarray(moved - moved.mean(axis=1, keepdims=True))


@dataclass
class Lbfgs:
    moves: list[Array] = field(default_factory=list)
    turns: list[Array] = field(default_factory=list)
    """How the gradient changed over each of the last moves."""
    exaggeration: float = 0.0
    earlier_cost: float | None = None
    here: Forces | None = None

    def step(self, y: Array, objective: Objective, exaggeration: float, options: EmbedOptions) -> Array | None:
        """None if no step lowers the cost any more."""
        if exaggeration != self.exaggeration:  # another function
            self.moves, self.turns, self.exaggeration, self.earlier_cost = [], [], exaggeration, None
        here = self.here or objective.at(y, with_cost=True)
        cost, gradient = here.cost(exaggeration), here.gradient(exaggeration)
        direction = self._direction(gradient)

        @lru_cache
        def along(length: float) -> Forces:
            return objective.at(y + length * direction, with_cost=True)

        def cost_at(length: float) -> float:
            return along(length).cost(exaggeration)

        def slope_at(length: float) -> float:
            return float(np.vdot(along(length).gradient(exaggeration), direction))

        slope = float(np.vdot(gradient, direction))
        search = _wolfe if options.line_search == "wolfe" else _armijo
        length = search(cost_at, slope_at, cost, slope, self.earlier_cost) if slope < 0 else None
        if length is None:
            had_memory, self.moves, self.turns, self.earlier_cost, self.here = bool(self.moves), [], [], None, here
            return self.step(y, objective, exaggeration, options) if had_memory else None
        self.here, self.earlier_cost = along(length), cost
        move, turn = length * direction, self.here.gradient(exaggeration) - gradient
        if np.vdot(move, turn) > 1e-8 * np.linalg.norm(move) * np.linalg.norm(turn):
            self.moves, self.turns = [*self.moves, move][-options.memory :], [*self.turns, turn][-options.memory :]
        return np.asarray(y + move)

    def _direction(self, gradient: Array) -> Array:
        """Nocedal's two-loop recursion."""
        q, alphas, pairs = -gradient, [], list(zip(self.moves, self.turns, strict=True))
        for s, y in reversed(pairs):
            alphas.append(np.vdot(s, q) / np.vdot(s, y))
            q = q - alphas[-1] * y
        if pairs:
            q = q * np.vdot(*pairs[-1]) / np.vdot(self.turns[-1], self.turns[-1])
        for (s, y), alpha in zip(pairs, reversed(alphas), strict=True):
            q = q + (alpha - np.vdot(y, q) / np.vdot(s, y)) * s
        return q


Line = Callable[[float], float]


def _wolfe(cost_at: Line, slope_at: Line, cost: float, slope: float, earlier_cost: float | None) -> float | None:
    from scipy.optimize import line_search

    with warnings.catch_warnings(action="ignore"):  # it says so by returning None
        length, *_, last_slope = line_search(
            lambda t: cost_at(t[0]), lambda t: np.array([slope_at(t[0])]), np.zeros(1), np.ones(1), np.array([slope]),
            cost, earlier_cost, maxiter=60,
        )  # fmt: skip
    return None if last_slope is None or not cost_at(length) < cost else float(length)


def _armijo(cost_at: Line, slope_at: Line, cost: float, slope: float, earlier_cost: float | None) -> float | None:
    """qSNE's: halve from 1 until half of what the slope promises is gained."""
    return next((t for t in 0.5 ** np.arange(20) if cost_at(t) <= cost + t * slope / 2 < cost), None)


OPTIMISERS: dict[str, type[Dbd | Lbfgs]] = {"dbd": Dbd, "lbfgs": Lbfgs}
