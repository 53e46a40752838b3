"""When a run ends, why, and which average it returns. See docs/stopping.md."""

import math
from dataclasses import dataclass
from typing import Self

from ..errors import InputError
from ..runs.life_cycle import meets_epsilon, out_of
from .evaluation import Check
from .problem import Problem
from .schedule import Schedule

_AUTOMATIC_SHARE = 1e-6
_OVERFIT_RISE, _OVERFIT_CHECKS = 0.05, 3
_FLOOR_FALL, _FLOOR_SHARE = 0.05, 0.05
_EXPLOSION = 1e12


@dataclass(frozen=True)
class Ending:
    reason: str
    message: str
    returned: Check
    rival: Check | None = None
    """Returned instead, if its training objective is lower."""


def judges_training(problem: Problem) -> bool:
    """Whether any rule looks at the training objective. If not, the run is the paper's algorithm."""
    return problem.options.step_size is None or problem.options.epsilon is None


@dataclass
class StoppingState:
    """What the rules have learned from the checks so far."""

    schedule: Schedule
    least_overfit: Check
    lowest: float
    lowest_at_fall: float
    last_fall: int = 0
    overfit_checks: int = 0

    @classmethod
    def starting(cls, problem: Problem, first: Check) -> Self:
        start = first.on(problem.check)
        if not math.isfinite(start.gradient_sq + start.loss + first.validation.loss):
            raise InputError(
                "the loss or its gradient is not finite at the start; check --init, the model and the data"
            )
        return cls(Schedule.starting(problem, first), first, start.gradient_sq, start.gradient_sq)

    def copy(self) -> Self:
        twin = type(self)(**vars(self))
        twin.schedule = Schedule(**vars(self.schedule))
        return twin


class StopRules:
    """The coordinator's decisions."""

    def __init__(self, problem: Problem, state: StoppingState) -> None:
        self.problem, self.state = problem, state
        self.schedule, self.first = state.schedule, state.schedule.first
        # A huge first gradient, as from an unscaled target, says nothing about how small a good one is.
        automatic = _AUTOMATIC_SHARE * min(1.0, self.first.on(problem.check).gradient_sq)
        self.epsilon = automatic if problem.options.epsilon is None else problem.options.epsilon
        self.goes_back = False

    @property
    def fallback(self) -> Check | None:
        """For a run that is cut short. A constant step returns its last average, as the paper does."""
        return self.schedule.best if self.schedule.adapts else None

    def decide(self, check: Check, is_judged: bool, spent: str | None) -> Ending | None:
        """`spent` names the budget, if it has run out. Afterwards `goes_back` and `schedule` say how to go on."""
        options, checked = self.problem.options, check.on(self.problem.check).gradient_sq
        self.state.lowest = min(self.state.lowest, checked)
        # A start with no gradient at all makes the automatic epsilon 0, and meets it.
        least = options.epsilon if options.epsilon is not None else self.epsilon or math.ulp(0)
        if message := meets_epsilon(f"{self.problem.check} gradient", checked, least):
            return Ending("epsilon", message, check)
        self.goes_back = is_judged and check is not self.first and self.schedule.judge(check)
        ending = self._divergence(check)
        if not ending and is_judged and options.epsilon != 0:
            ending = self._floor(check) if options.epsilon else self._plateau(check) or self._convergence(check)
        return ending or (self._budget(check, spent) if spent else None)

    def interrupt(self, check: Check, message: str) -> Ending:
        fallback = None if check.is_finite else self.fallback
        return self._divergence(check) or Ending("interrupted", message, check, fallback)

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
        lowest = state.least_overfit.validation.loss
        if check.validation.loss < lowest:
            state.least_overfit, state.overfit_checks = check, 0
        elif check is self.schedule.best:  # otherwise a rise is the step's noise, not overfitting
            has_risen = check.validation.loss > lowest + _OVERFIT_RISE * abs(lowest)
            state.overfit_checks = state.overfit_checks + 1 if has_risen else 0
        if state.overfit_checks < _OVERFIT_CHECKS:
            return None
        step = state.least_overfit.step
        since = f"step {step:,}" if step else "the start, so nothing that was learned carries over to new rows"
        return Ending("plateau", f"the validation loss has been rising since {since}", state.least_overfit)

    def _convergence(self, check: Check) -> Ending | None:
        if not self.schedule.is_settled:
            return None
        start = self.first.on("training")
        one_safe_step_gains = self.problem.safe_step_size * start.gradient_sq / 2
        if not self.schedule.has_gained and one_safe_step_gains > 1e-3 * abs(start.objective):
            return self._diverged(check, "the objective never fell below its start")
        message = "the training objective has stopped falling" + ("" if self.schedule.adapts else " at this step size")
        if not self.problem.options.standardize:
            message += "; if the columns' scales differ much, standardising would get further"
        return Ending("converged", message, self.schedule.best)

    def _floor(self, check: Check) -> Ending | None:
        """Levelled off: no real fall in the later half of the run, and training has little left to change."""
        state = self.state
        if state.lowest < (1 - _FLOOR_FALL) * state.lowest_at_fall:
            state.lowest_at_fall, state.last_fall = state.lowest, check.step
        level = check.on(self.problem.check).gradient_sq
        is_fitted = self.schedule.is_settled and check.on("training").gradient_sq <= _FLOOR_SHARE * level
        if not is_fitted or check.step < 2 * state.last_fall:
            return None
        message = (
            f"the squared validation gradient levelled off at {level:.3g} and was never below {state.lowest:.3g}, so "
            f"this validation set does not allow epsilon = {self.epsilon:.3g}. Leave epsilon out for the best fit, "
            f"or stop sooner with --epsilon {1.25 * state.lowest:.2g}"
        )
        return Ending("floor", message, self.schedule.best)

    def _budget(self, check: Check, spent: str) -> Ending:
        message = out_of(spent, f"{self.problem.check} gradient", self.state.lowest, self.problem.options.epsilon)
        return Ending("budget", message, check, self.fallback)
