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
    forces: Forces | None = field(default=None, metadata={"stored_as": "here"})

    def step(self, y: Array, objective: Objective, exaggeration: float, options: EmbedOptions) -> Array | None:
        gradient = objective.at(y, with_cost=False).gradient(exaggeration)
        switch = options.momentum_switch
        if switch is None:
            switch = 185 if options.perplexity_stepping else 250
        momentum = options.momentum if self.steps < switch else 0.8
        eta = options.learning_rate or y.shape[1] / (2 * exaggeration)
        keeps_direction = np.sign(gradient) != np.sign(self.velocity)
        self.gains = np.maximum(np.where(keeps_direction, self.gains + 0.2, 0.8 * self.gains), 0.01)
        self.velocity = momentum * self.velocity - eta * self.gains * gradient
        self.steps += 1
        moved = y + self.velocity
        return np.asarray(moved - moved.mean(axis=1, keepdims=True))


@dataclass
class Lbfgs:
    """`moves` and `gradient_changes` are Nocedal's s and y, and `forces` are those at the current point."""

    moves: list[Array] = field(default_factory=list)
    gradient_changes: list[Array] = field(default_factory=list, metadata={"stored_as": "turns"})
    exaggeration: float = 0.0
    earlier_cost: float | None = None
    forces: Forces | None = field(default=None, metadata={"stored_as": "here"})

    def step(self, y: Array, objective: Objective, exaggeration: float, options: EmbedOptions) -> Array | None:
        """None if no step lowers the cost any more."""
        if exaggeration != self.exaggeration:  # the cost is now another function
            self.exaggeration = exaggeration
            self._forget()
        forces = self.forces or objective.at(y, with_cost=True)
        cost, gradient = forces.cost(exaggeration), forces.gradient(exaggeration)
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
            had_memory = bool(self.moves)
            self._forget()
            self.forces = forces
            return self.step(y, objective, exaggeration, options) if had_memory else None
        self.forces, self.earlier_cost = along(length), cost
        move, change = length * direction, self.forces.gradient(exaggeration) - gradient
        if np.vdot(move, change) > 1e-8 * np.linalg.norm(move) * np.linalg.norm(change):
            self.moves = [*self.moves, move][-options.memory :]
            self.gradient_changes = [*self.gradient_changes, change][-options.memory :]
        return np.asarray(y + move)

    def _forget(self) -> None:
        self.moves, self.gradient_changes, self.earlier_cost = [], [], None

    def _direction(self, gradient: Array) -> Array:
        """Nocedal's two-loop recursion."""
        pairs = list(zip(self.moves, self.gradient_changes, strict=True))
        q, alphas = -gradient, []
        for s, y in reversed(pairs):
            alphas.append(np.vdot(s, q) / np.vdot(s, y))
            q = q - alphas[-1] * y
        if pairs:
            q = q * np.vdot(*pairs[-1]) / np.vdot(self.gradient_changes[-1], self.gradient_changes[-1])
        for (s, y), alpha in zip(pairs, reversed(alphas), strict=True):
            q = q + (alpha - np.vdot(y, q) / np.vdot(s, y)) * s
        return q


Line = Callable[[float], float]


def _wolfe(cost_at: Line, slope_at: Line, cost: float, slope: float, earlier_cost: float | None) -> float | None:
    from scipy.optimize import line_search

    with warnings.catch_warnings(action="ignore"):  # a failure also returns None
        length, *_, last_slope = line_search(
            lambda t: cost_at(t[0]), lambda t: np.array([slope_at(t[0])]), np.zeros(1), np.ones(1), np.array([slope]),
            cost, earlier_cost, maxiter=60,
        )  # fmt: skip
    return None if last_slope is None or not cost_at(length) < cost else float(length)


def _armijo(cost_at: Line, slope_at: Line, cost: float, slope: float, earlier_cost: float | None) -> float | None:
    """qSNE's: halve from 1 until half of what the slope promises is gained."""
    return next((t for t in 0.5 ** np.arange(20) if cost_at(t) <= cost + t * slope / 2 < cost), None)


OPTIMISERS: dict[str, type[Dbd | Lbfgs]] = {"dbd": Dbd, "lbfgs": Lbfgs}
