"""The loop over iterations: stages of perplexity, checks and stop rules."""

import math
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import counted
from ..runs.life_cycle import BY_SIGNAL, meets_epsilon, out_of
from .objective import Objective
from .optimisers import OPTIMISERS, Dbd, Lbfgs
from .options import EmbedOptions

_STEPPING_ITERATIONS, _ITERATIONS_BEFORE_RULES = 250, 15
_UNFOLDED_DEVIATION, _COLLAPSED_DEVIATION = 0.25, 1e-5


@dataclass
class State:
    """All that a checkpoint needs. It is the state before the check of `iteration`, if there is one."""

    y: Array
    optimiser: Dbd | Lbfgs
    stages: list[list[float]]
    """Those still to come before the last, each a perplexity and its iterations."""
    dropped_iterations: int
    """The remainder of dividing stepping's iterations among its stages. These are never run."""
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
        powers = [2.0**k for k in range((y.shape[1] // 2).bit_length()) if 2**k > perplexity]
        budget = min(_STEPPING_ITERATIONS, options.iterations // 4)
        each = budget // len(powers) if powers and options.perplexity_stepping else 0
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
        state, objective = self.state, self.objective
        objective.costs, objective.gradients = state.costs, state.gradients
        self._began = time.perf_counter() - state.seconds
        is_stuck = False
        self.save(self._snapshot(), True)
        while True:
            before, ending = self._snapshot(), self._forced_ending(is_stuck)
            self.save(before, bool(objective.signal))
            if ending or state.iteration % self.options.check_every == 0:
                kl, found = self._check(is_last=bool(ending))
                if found and (found[0] == "diverged" or not objective.signal):
                    ending = found
                elif ending:
                    ending = self._forced_ending(is_stuck)  # again, for a message that knows of this check
                if ending:
                    if ending[0] != "diverged":
                        self.save(before, True)
                    self._snapshot()
                    return *ending, kl
            is_stuck = not self._step()

    @property
    def _final_cost_since(self) -> float:
        """The first iteration at the final perplexity and without exaggeration."""
        state, options = self.state, self.options
        if state.stages:
            return math.inf
        return state.stage_began + (options.exaggeration_iterations if options.exaggeration > 1 else 0)

    @property
    def _exaggeration(self) -> float:
        return self.options.exaggeration if self.state.iteration < self._final_cost_since < math.inf else 1.0

    def _step(self) -> bool:
        """Whether there was a step to take."""
        state, options = self.state, self.options
        while True:
            self._calibrate(state.stages[0][0] if state.stages else self.perplexity)
            if state.iteration == self._final_cost_since and options.exaggeration > 1:
                self._undo_collapse()
            y = state.optimiser.step(state.y, self.objective, self._exaggeration, options)
            if y is None and not state.stages and self._exaggeration == 1:
                return False
            if y is not None:
                state.y, state.iteration = y, state.iteration + 1
            if state.stages and (y is None or state.iteration - state.stage_began >= state.stages[0][1]):
                state.stages, state.stage_began = state.stages[1:], state.iteration
                state.optimiser = OPTIMISERS[options.optimizer]()
            elif y is None:  # no step lowers the exaggerated cost, so end exaggeration now
                state.stage_began = state.iteration - options.exaggeration_iterations
            if y is not None:
                return True

    def _undo_collapse(self) -> None:
        """Without clusters, exaggeration pulls all points into one, where the cost is too flat to leave."""
        deviations = self.state.y.std(axis=1, keepdims=True)
        if 0 < deviations.min() < _COLLAPSED_DEVIATION:
            self.state.y = self.state.y * np.maximum(1, 100 * _COLLAPSED_DEVIATION / deviations)
            self.state.optimiser = OPTIMISERS[self.options.optimizer]()

    def _forced_ending(self, is_stuck: bool) -> tuple[str, str] | None:
        state, options = self.state, self.options
        if self.objective.signal:
            return "interrupted", BY_SIGNAL
        missed_epsilon = "gradient", state.lowest_gradient_sq, options.epsilon
        if state.seconds >= (options.max_seconds or math.inf):
            return "budget", out_of(f"{options.max_seconds:g} seconds", *missed_epsilon)
        if is_stuck and not self._has_unfolded:
            remedy = "try --init-deviation 1 or a lower perplexity"
            return "floor", f"the line search is stuck, and the points never spread; {remedy}"
        if is_stuck:
            missed = f", with the squared gradient above epsilon = {options.epsilon:.3g}" if options.epsilon else ""
            return "floor" if missed else "converged", f"no step lowers the cost any more{missed}"
        if state.iteration < options.iterations - state.dropped_iterations:
            return None
        if options.epsilon:
            return "budget", out_of(counted(options.iterations, "iteration"), *missed_epsilon)
        return "iterations", f"all {counted(state.iteration, 'iteration')} are done"

    @property
    def _has_unfolded(self) -> bool:
        """A tiny start has a tiny gradient and a flat cost, although all the work is still to come."""
        return bool(self.state.y.std(axis=1).max() > _UNFOLDED_DEVIATION)

    def _check(self, is_last: bool) -> tuple[float, tuple[str, str] | None]:
        state, objective, options = self.state, self.objective, self.options
        self._calibrate(state.stages[0][0] if state.stages and not is_last else self.perplexity)
        forces = (None if state.stages else state.optimiser.forces) or objective.at(state.y, with_cost=True)
        gradient_sq = float(np.sum(forces.gradient(1) ** 2))
        row = {"step": state.iteration, "seconds": state.seconds, "perplexity": objective.perplexity}
        self.observe(row | {"kl": forces.kl, "gradient_sq": gradient_sq})
        state.checks += 1
        if not math.isfinite(forces.kl + gradient_sq):
            message = f"the points flew apart by iteration {state.iteration:,}; lower --learning-rate"
            return forces.kl, ("diverged", message)

        if state.iteration < self._final_cost_since:
            return forces.kl, None
        fall = (state.checked_kl - forces.kl) / max(1, state.iteration - state.checked_at)
        state.checked_at, state.checked_kl = state.iteration, forces.kl
        if state.iteration <= self._final_cost_since + _ITERATIONS_BEFORE_RULES or not self._has_unfolded:
            return forces.kl, None
        state.lowest_gradient_sq = min(state.lowest_gradient_sq, gradient_sq)
        if met := meets_epsilon("gradient", gradient_sq, options.epsilon):
            return forces.kl, ("epsilon", met)
        if 0 <= fall < options.tolerance * forces.kl and not options.epsilon:
            return forces.kl, ("converged", f"the cost falls by only {fall / forces.kl:.2g} of itself in an iteration")
        return forces.kl, None

    def _calibrate(self, perplexity: float) -> None:
        if perplexity != self.objective.perplexity:
            self.objective.calibrate(perplexity)

    def _snapshot(self) -> State:
        """Bring the counts up to date, and return a copy that later steps leave alone."""
        state = self.state
        state.costs, state.gradients = self.objective.costs, self.objective.gradients
        state.seconds = time.perf_counter() - self._began
        return replace(state, optimiser=copy(state.optimiser))
