"""The loop over iterations: stages of perplexity, checks and stop rules."""

import math
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import counted
from ..runs.life_cycle import BY_SIGNAL, meets_epsilon, out_of
from .objective import Objective
from .optimisers import OPTIMISERS, Dbd, Lbfgs
from .options import EmbedOptions

_STEPPING_ITERATIONS, _WAIT, _UNFOLDED, _COLLAPSED = 250, 15, 0.25, 1e-5


@dataclass
class State:
    """All that a checkpoint needs. It stands before the check of `iteration`, if there is one."""

    y: Array
    optimiser: Dbd | Lbfgs
    stages: list[list[float]]
    """Those still to come before the last, each a perplexity and its iterations."""
    dropped_iterations: int
    """What stepping's division leaves over, which is not made up."""
    iteration: int = 0
    stage_began: int = 0
    checks: int = 0
    checked_at: int = 0
    checked_kl: float = math.inf
    lowest_gradient_sq: float = math.inf
    costs: int = 0
    gradients: int = 0
    seconds: float = 0.0

    @classmethod
    def starting(cls, y: Array, perplexity: float, options: EmbedOptions) -> "State":
        powers = [
            2.0**k for k in range((y.shape[1] // 2).bit_length()) if 2**k > perplexity and options.perplexity_stepping
        ]
        budget = min(_STEPPING_ITERATIONS, options.iterations // 4)
        each = budget // len(powers) if powers else 0
        stages = [[power, each] for power in reversed(powers) if each]
        return cls(y, OPTIMISERS[options.optimizer](), stages, budget - each * len(stages) if stages else 0)


@dataclass
class Descent:
    state: State
    objective: Objective
    perplexity: float
    options: EmbedOptions
    observe: Callable[[dict[str, Any]], None]
    save: Callable[[State, bool], None]
    """Takes the state, and whether to save it even if no checkpoint is due."""

    def run(self) -> tuple[str, str, float]:
        """The stop reason, its message and the last KL divergence."""
        at, objective, is_stuck = self.state, self.objective, False
        objective.costs, objective.gradients, self._began = at.costs, at.gradients, time.perf_counter() - at.seconds
        self.save(self._snapshot(), True)
        while True:
            before, ending = self._snapshot(), self._cut_short(is_stuck)
            self.save(before, bool(objective.signal))
            if ending or at.iteration % self.options.check_every == 0:
                kl, found = self._check(is_last=bool(ending))
                if found and (found[0] == "diverged" or not objective.signal):
                    ending = found
                elif ending:
                    ending = self._cut_short(is_stuck)  # again, for a message that knows of this check
                if ending:
                    if ending[0] != "diverged":
                        self.save(before, True)
                    self._snapshot()
                    return *ending, kl
            is_stuck = not self._step()

    @property
    def _plain_since(self) -> float:
        """The iteration from which the cost is the true one."""
        at, options = self.state, self.options
        return math.inf if at.stages else at.stage_began + options.exaggeration_iterations * (options.exaggeration > 1)

    @property
    def _exaggeration(self) -> float:
        return self.options.exaggeration if self.state.iteration < self._plain_since < math.inf else 1.0

    def _step(self) -> bool:
        """Whether there was a step to take."""
        at, options = self.state, self.options
        while True:
            self._calibrate(at.stages[0][0] if at.stages else self.perplexity)
            ends_exaggeration = at.iteration == self._plain_since and options.exaggeration > 1
            if ends_exaggeration and 0 < (spread := at.y.std(axis=1, keepdims=True)).min() < _COLLAPSED:
                # Without clusters, exaggeration pulls all points into one, where the cost is too flat to leave.
                at.y, at.optimiser = at.y * np.maximum(1, 100 * _COLLAPSED / spread), OPTIMISERS[options.optimizer]()
            y = at.optimiser.step(at.y, self.objective, self._exaggeration, options)
            if y is None and not at.stages and self._exaggeration == 1:
                return False
            if y is not None:
                at.y, at.iteration = y, at.iteration + 1
            if at.stages and (y is None or at.iteration - at.stage_began >= at.stages[0][1]):
                at.stages, at.stage_began, at.optimiser = at.stages[1:], at.iteration, OPTIMISERS[options.optimizer]()
            elif y is None:  # exaggeration has nothing more to give
                at.stage_began = at.iteration - options.exaggeration_iterations
            if y is not None:
                return True

    def _cut_short(self, is_stuck: bool) -> tuple[str, str] | None:
        at, options = self.state, self.options
        if self.objective.signal:
            return "interrupted", BY_SIGNAL
        if at.seconds >= (options.max_seconds or math.inf):
            return "budget", out_of(
                f"{options.max_seconds:g} seconds", "gradient", at.lowest_gradient_sq, options.epsilon
            )
        if is_stuck and not self._has_unfolded:
            return (
                "floor",
                "the line search is stuck, and the points never spread; try --init-deviation 1 or a lower perplexity",
            )
        if is_stuck:
            missed = f", with the squared gradient above epsilon = {options.epsilon:.3g}" if options.epsilon else ""
            return "floor" if missed else "converged", f"no step lowers the cost any more{missed}"
        if at.iteration < options.iterations - at.dropped_iterations:
            return None
        if options.epsilon:
            return "budget", out_of(
                counted(options.iterations, "iteration"), "gradient", at.lowest_gradient_sq, options.epsilon
            )
        return "iterations", f"all {counted(at.iteration, 'iteration')} are done"

    @property
    def _has_unfolded(self) -> bool:
        """A tiny start has a tiny gradient and a flat cost, although all the work is still to come."""
        return bool(self.state.y.std(axis=1).max() > _UNFOLDED)

    def _check(self, is_last: bool) -> tuple[float, tuple[str, str] | None]:
        at, objective, options = self.state, self.objective, self.options
        self._calibrate(at.stages[0][0] if at.stages and not is_last else self.perplexity)
        here = (None if at.stages else at.optimiser.here) or objective.at(at.y, with_cost=True)
        gradient_sq = float(np.sum(here.gradient(1) ** 2))
        row = {"step": at.iteration, "seconds": at.seconds, "perplexity": objective.perplexity}
        self.observe(row | {"kl": here.kl, "gradient_sq": gradient_sq})
        at.checks += 1
        if not math.isfinite(here.kl + gradient_sq):
            return here.kl, ("diverged", f"the points flew apart by iteration {at.iteration:,}; lower --learning-rate")

        if at.iteration < self._plain_since:
            return here.kl, None
        fall = (at.checked_kl - here.kl) / max(1, at.iteration - at.checked_at)
        at.checked_at, at.checked_kl = at.iteration, here.kl
        if at.iteration <= self._plain_since + _WAIT or not self._has_unfolded:
            return here.kl, None
        at.lowest_gradient_sq = min(at.lowest_gradient_sq, gradient_sq)
        if message := meets_epsilon("gradient", gradient_sq, options.epsilon):
            return here.kl, ("epsilon", message)
        if 0 <= fall < options.tolerance * here.kl and not options.epsilon:
            return here.kl, ("converged", f"the cost falls by only {fall / here.kl:.2g} of itself in an iteration")
        return here.kl, None

    def _calibrate(self, perplexity: float) -> None:
        if perplexity != self.objective.perplexity:
            self.objective.calibrate(perplexity)

    def _snapshot(self) -> State:
        at = self.state
        at.costs, at.gradients, at.seconds = (
            self.objective.costs,
            self.objective.gradients,
            time.perf_counter() - self._began,
        )
        twin = copy(at)
        twin.optimiser = copy(at.optimiser)
        return twin
