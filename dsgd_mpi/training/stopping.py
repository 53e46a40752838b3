"""When a run ends, why, and which average it returns. See docs/stopping.md."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..methods.stepper import Anchor
from ..models.protocol import Buffers
from ..runs.life_cycle import meets_epsilon, out_of
from .curvature import Curvature
from .evaluation import Check, Evaluation
from .newton import PROMISED, TOLERANCE, NewtonSearch
from .problem import Problem
from .schedule import Schedule

_ROUND_MUST_CLOSE, _ROUND_MUST_GAIN = 0.2, 0.005
"""Of the distance to the optimum, if that is known; and otherwise of the objective."""
_OVERFIT_RISE, _OVERFIT_CHECKS = 0.03, 3
_FLOOR_FALL, _FLOOR_SHARE = 0.05, 0.05
_SHORT_RUN, _USELESS_GAP = 50_000, 10.0
_EXPLOSION = 1e12

Evaluate = Callable[[Array], Evaluation]
"""Has all ranks make one more pass over the training rows."""


@dataclass(frozen=True)
class Ending:
    reason: str
    message: str
    returned: Check
    rival: Check | None = None
    """Returned instead, if its training objective is lower."""


@dataclass
class StoppingState:
    """What the rules have learned from the checks so far."""

    schedule: Schedule
    least_overfit: Check
    lowest: float
    """Of the checked squared gradient."""
    lowest_at_fall: float
    last_fall: int = 0
    overfit_checks: int = 0
    search: NewtonSearch | None = None
    """The run's own, if its method is Newton's. Otherwise one that has found the optimum to compare with, if any."""

    @classmethod
    def starting(cls, problem: Problem, first: Check) -> Self:
        start = first.on(problem.check)
        if not math.isfinite(start.gradient_sq + start.loss + first.validation.loss):
            raise InputError(
                "the loss or its gradient is not finite at the start; check --init, the model and the data"
            )
        return cls(Schedule.starting(problem, first), first, start.gradient_sq, start.gradient_sq)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.schedule, twin.search = copy.copy(self.schedule), copy.copy(self.search)
        return twin


class StopRules:
    """The coordinator's decisions."""

    def __init__(self, problem: Problem, state: StoppingState, curvature: Curvature | None) -> None:
        self.problem, self.state, self._curvature = problem, state, curvature
        self.schedule, self.first, self._epsilon = state.schedule, state.schedule.first, problem.options.epsilon
        self.restart: tuple[Array, Buffers] | None = None
        """If the workers are to leave their points: for which, and with which buffers."""
        self.anchor: Anchor | None = None
        self._holds_rows_out = problem.data.validation is not problem.data.training
        if problem.method.uses_curvature and state.search:
            self._plan_newton_epoch(state.search)

    def decide(self, check: Check, is_judged: bool, spent: str | None, evaluate: Evaluate) -> Ending | None:
        """`spent` names the budget, if it has run out. Afterwards `restart`, `anchor` and `schedule` say what next."""
        checked = check.on(self.problem.check).gradient_sq
        self.state.lowest = min(self.state.lowest, checked)
        if message := meets_epsilon(f"{self.problem.check} gradient", checked, self._epsilon):
            return Ending("epsilon", message, check)
        self._steer(check, is_judged)
        ending = self._divergence(check)
        if not ending and is_judged and self._epsilon != 0:
            ending = self._floor(check) if self._epsilon else self._plateau(check) or self._convergence(evaluate)
        if not ending and spent:
            message = out_of(spent, f"{self.problem.check} gradient", self.state.lowest, self._epsilon)
            return Ending("budget", message, check, self._fallback)
        return ending

    def interrupt(self, check: Check, message: str) -> Ending:
        fallback = None if check.is_finite else self._fallback
        return self._divergence(check) or Ending("interrupted", message, check, fallback)

    def gap_of(self, objective: float) -> float | None:
        """The estimate of (objective - optimum) / optimum, for a convex model whose optimum has been sought."""
        gap = self.state.search.gap_of(objective) if self.state.search and self.problem.is_convex else math.inf
        return gap if gap < _USELESS_GAP else None

    @property
    def _fallback(self) -> Check | None:
        """For a run that is cut short. A constant step returns its last average, as the paper does."""
        return self.schedule.best if self.schedule.adapts else None

    def _steer(self, check: Check, is_judged: bool) -> None:
        state, schedule, method = self.state, self.schedule, self.problem.method
        if method.uses_curvature:
            assert self._curvature
            point = check.average, check.on("training")
            if not state.search:
                state.search = NewtonSearch.starting(*point, self.problem, self._curvature, not self._epsilon)
            elif state.search.observe(*point, self._curvature):
                schedule.best = check
            self._plan_newton_epoch(state.search)
            return
        goes_back = is_judged and check is not self.first and schedule.judge(check, self.problem)
        self.restart = (schedule.best.average, schedule.best.buffers) if goes_back else None
        if method.is_anchored:
            anchored = schedule.best if goes_back else check
            self.anchor = Anchor(anchored.average, anchored.on("training").loss_gradient)

    def _plan_newton_epoch(self, search: NewtonSearch) -> None:
        assert self._curvature
        start, inverse = search.propose(self._curvature)
        gradient = search.at_point.gradient
        self.restart = start, {}
        self.anchor = Anchor(search.point, search.at_point.loss_gradient, inverse, inverse.square(gradient))
        self.schedule.step_size = search.reach * self.problem.first_step_size

    def _divergence(self, check: Check) -> Ending | None:
        exploded = check.validation.loss > _EXPLOSION * (1 + abs(self.first.validation.loss)) or not check.is_finite
        if self.schedule.is_hopeless or (exploded and not self.schedule.adapts):
            return self._diverged(check, f"the loss blew up by step {check.step:,}")
        return None

    def _diverged(self, check: Check, symptom: str) -> Ending:
        step_size = self.schedule.step_size
        if self.schedule.adapts:
            remedy = f", at every step size down to {step_size:.1g}; check the model's gradient and the data's scale"
        else:
            remedy = f"; try --step-size {min(step_size / 10, self.problem.safe_step_size):.1g}, or auto"
        return Ending("diverged", symptom + remedy, check)

    def _plateau(self, check: Check) -> Ending | None:
        state = self.state
        if not self._holds_rows_out:
            return None
        rise, is_clear = validation_rise(state.least_overfit, check)
        if rise < 0:
            state.least_overfit, state.overfit_checks = check, 0
        elif check is self.schedule.best:  # otherwise a rise is the step's noise, not overfitting
            state.overfit_checks = state.overfit_checks + 1 if is_clear else 0
        return self._overfitted() if state.overfit_checks >= _OVERFIT_CHECKS else None

    def _overfitted(self) -> Ending:
        least = self.state.least_overfit
        if least.step:
            return Ending("plateau", f"the validation loss has been rising since step {least.step:,}", least)
        message = "the validation loss has only risen since the start, so nothing that was learned holds for new rows"
        return Ending("stalled", message, least)

    def _convergence(self, evaluate: Evaluate) -> Ending | None:
        """The ending once training has nothing more to gain, unless an earlier model was clearly better."""
        search = self.state.search
        if self.problem.method.uses_curvature:
            assert search
            ending = self._by_gap() if search.has_converged or search.is_stuck else None
        else:
            ending = self._after_round(evaluate) if self.schedule.is_settled else None
        least = self.state.least_overfit
        if ending and ending.reason != "diverged" and self._holds_rows_out and least.step < ending.returned.step:
            rise, is_clear = validation_rise(least, ending.returned)
            # A network has no optimum to stand by, so any rise will do.
            if is_clear or (rise > 0 and self.problem.architecture.is_neural_network and least.step):
                return self._overfitted()
        return ending

    def _after_round(self, evaluate: Evaluate) -> Ending | None:
        schedule, problem = self.schedule, self.problem
        best, began = (check.on("training").objective for check in (schedule.best, schedule.round_began))
        if problem.is_convex:
            self.state.search = self.state.search or self._find_optimum(evaluate)
            gap, earlier_gap = (self.state.search.gap_of(objective) for objective in (best, began))
            if self.state.search.is_within(PROMISED, best):
                return self._by_gap()
            is_promising = gap <= (1 - _ROUND_MUST_CLOSE) * earlier_gap
            is_promising |= schedule.adapts and schedule.judged_at < _SHORT_RUN  # short rounds are mostly noise
        else:
            # A network always has another valley: following them took ten times as long for 5% less loss.
            is_promising = began - best >= _ROUND_MUST_GAIN * abs(best) and not problem.architecture.is_neural_network
            is_promising &= not schedule.fits_exactly
        start = self.first.on("training")
        if not schedule.has_gained and problem.safe_step_size * start.gradient_sq / 2 > 1e-3 * abs(start.objective):
            return self._diverged(schedule.best, "the objective never fell below its start")
        if is_promising:
            schedule.begin_round()
            return None
        if problem.is_convex:
            return self._by_gap()
        if not (schedule.best.step or schedule.fits_exactly or problem.options.init is not None):
            return Ending("stalled", "no step has gained anything, so the model is untrained", schedule.best)
        return Ending("converged", "the training objective has stopped falling", schedule.best)

    def _find_optimum(self, evaluate: Evaluate) -> NewtonSearch:
        """By the coordinator's Newton steps alone, from the best average. The workers stay where they are."""
        assert self._curvature
        best = self.schedule.best
        search = NewtonSearch.starting(best.average, best.on("training"), self.problem, self._curvature, False)
        while True:
            x, _ = search.propose(self._curvature)
            if search.is_within(TOLERANCE / 4, search.at_point.objective) or search.is_stuck:
                return search
            search.observe(x, evaluate(x), self._curvature)

    def _by_gap(self) -> Ending:
        assert self.state.search
        best = self.schedule.best
        gap = self.state.search.gap_of(best.on("training").objective)
        optimum = "optimum" if self.problem.is_convex else "local minimum"
        if gap <= PROMISED:
            return Ending("converged", f"the training objective is within {max(gap, 1e-4):.2%} of its {optimum}", best)
        if self.problem.method.uses_curvature:
            cause = "the steps have all but stopped gaining; far cells, a tiny --l2 or float32 can cause that"
        elif self.schedule.adapts:
            cause = f"{self.problem.method} has all but stopped gaining on this problem; --algorithm auto gets there"
        else:
            cause = "this step size has all but stopped gaining; leave --step-size out to get there"
        distance = f"is up to {gap:.1%} above" if gap < _USELESS_GAP else "is at an unknown distance from"
        return Ending("stalled", f"the training objective {distance} its {optimum}, and {cause}", best)

    def _floor(self, check: Check) -> Ending | None:
        """Levelled off: no real fall in the later half of the run, and training has little left to change."""
        state, search = self.state, self.state.search
        if state.lowest < (1 - _FLOOR_FALL) * state.lowest_at_fall:
            state.lowest_at_fall, state.last_fall = state.lowest, check.step
        level = check.on(self.problem.check).gradient_sq
        is_settled = search.has_converged if self.problem.method.uses_curvature and search else self.schedule.is_settled
        is_fitted = is_settled and check.on("training").gradient_sq <= _FLOOR_SHARE * level
        if not ((is_fitted and check.step >= 2 * state.last_fall) or (search and search.is_stuck)):
            return None
        rows = self.problem.check
        message = (
            f"the squared {rows} gradient levelled off at {level:.3g} and was never below {state.lowest:.3g}, so "
            f"this {rows} set does not allow epsilon = {self._epsilon:.3g}. Leave epsilon out for the best fit, "
            f"or stop sooner with --epsilon {1.25 * state.lowest:.2g}"
        )
        return Ending("floor", message, self.schedule.best)


def validation_rise(earlier: Check, later: Check) -> tuple[float, bool]:
    """How much the validation loss has risen, and whether that is clear: by 3%, and by more than its standard error.

    The group of rows that rose most is left out, so that no single row decides.
    """
    before, after = earlier.validation.group_losses, later.validation.group_losses
    if before is None or after is None or len(before) < 3:
        rise = later.validation.loss - earlier.validation.loss
        return rise, rise > _OVERFIT_RISE * abs(earlier.validation.loss)
    kept = np.argsort(after - before)[:-1]
    rises = after[kept] - before[kept]
    rise, error = float(rises.sum()), float(rises.std() * math.sqrt(len(rises)))
    return rise, rise > max(_OVERFIT_RISE * abs(before[kept].sum()), error)
