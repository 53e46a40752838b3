"""The automatic step size of every method but Newton's: double it while that pays, and then halve it in rounds."""

import math
from dataclasses import dataclass
from typing import Self

from .evaluation import Check
from .problem import Problem

_STRIKES = 6
_WORTHWHILE, _WORTHWHILE_FOR_A_NETWORK = 0.01, 0.0025
_OVERFITTED = 1.5
"""The validation loss over the training loss."""
_FLAT_STEPS = 1000
_EXACT_FIT = 1e-9
_MOST_FALSE_STARTS = 30


@dataclass
class Schedule:
    """Judges the training objective once a `period`, which is at first about a pass over the rows.

    Until the first strike, a gain of 1% doubles the step, and so does a crawl: a gain that is small only because the
    step is. Anything less than 1% is otherwise a strike, which halves the step. Six strikes end a round, and the stop
    rules may ask for another, with periods twice as long. If the step is constant, only strikes and rounds are kept.

    Workers go back to the best average only after a blow-up, or if nothing is gained yet: along a shallow valley a
    period's progress is smaller than its noise, and going back would throw it away.
    """

    step_size: float
    boldest: float
    period: int
    first: Check
    best: Check
    round_began: Check
    adapts: bool
    judged_at: int = 0
    strikes: int = 0
    rounds: int = 0
    false_starts: int = 0
    lowest_gradient_sq: float = math.inf
    paused: int = 0
    patience: float = 2.0

    @classmethod
    def starting(cls, problem: Problem, first: Check) -> Self:
        step_size, adapts = problem.first_step_size, problem.options.step_size is None
        return cls(step_size, step_size, problem.period, first, first, first, adapts, judged_at=first.step)

    @property
    def has_gained(self) -> bool:
        return self.best.step > self.first.step

    @property
    def is_settled(self) -> bool:
        return self.strikes >= _STRIKES

    @property
    def fits_exactly(self) -> bool:
        best, first = (abs(check.on("training").objective) for check in (self.best, self.first))
        return best <= _EXACT_FIT * min(1.0, first)

    @property
    def is_hopeless(self) -> bool:
        return self.false_starts >= _MOST_FALSE_STARTS

    def judge(self, check: Check, problem: Problem) -> bool:
        """Whether the workers must go back to `best`."""
        now, best = check.on("training"), self.best.on("training")
        gain = best.objective - now.objective
        improved = gain > 0 and math.isfinite(gain)
        blew_up = self.adapts and not (math.isfinite(gain) and gain > -max(abs(best.objective), 1e-3))
        # Steps that are short next to the curvature and the noise gain all that the gradient promises.
        is_crawl = improved and gain >= self.step_size * (check.step - self.judged_at) * best.gradient_sq / 2
        is_worthwhile = improved and gain >= _WORTHWHILE * abs(best.objective)
        if self.fits_exactly:
            is_worthwhile = is_crawl = False
        if problem.architecture.is_neural_network:
            is_worthwhile, is_crawl = self._network_gains(check, gain), False
        self.judged_at = check.step
        if improved:
            self.best = check

        if blew_up and not self.has_gained:
            self.false_starts += 1
            self.step_size /= 4
        elif self.is_settled:
            self._refine(improved or now.gradient_sq < self.lowest_gradient_sq)
            self.lowest_gradient_sq = min(self.lowest_gradient_sq, now.gradient_sq)
        elif is_worthwhile or (is_crawl and not (self.adapts and self.strikes)):
            if self.adapts and not self.strikes and improved and not problem.knows_its_step_size:
                self.step_size *= 2
        else:
            if not self.strikes:
                self.boldest = self.step_size
            self.strikes += 1
            if self.adapts and not (improved and problem.method.is_anchored):  # which has no noise to damp
                self.step_size /= 2
        return blew_up or (self.adapts and not self.has_gained)

    def _network_gains(self, check: Check, gain: float) -> bool:
        """A neural network can start flat and then descend for long, more slowly than its noise."""
        if check.validation.loss > _OVERFITTED * check.on("training").loss:  # then what counts is the gain on new rows
            return check.validation.loss < (1 - _WORTHWHILE) * self.best.validation.loss
        if not self.strikes:
            self.period = max(self.period, check.step // _STRIKES)
        is_gaining = gain >= _WORTHWHILE_FOR_A_NETWORK * abs(check.on("training").objective) and not self.fits_exactly
        is_gaining &= check.validation.loss < self.best.validation.loss
        return is_gaining or (check.step < _FLAT_STEPS and self.adapts)

    def begin_round(self) -> None:
        self.step_size, self.period, self.round_began = self.boldest, 2 * self.period, self.best
        self.strikes, self.rounds = 0, self.rounds + 1

    def _refine(self, progressed: bool) -> None:
        """A run that goes on after its last round is after a small gradient. It waits longer for each halving."""
        self.paused = 0 if progressed else self.paused + 1
        if self.paused >= self.patience and self.adapts:
            self.step_size /= 2
            self.paused, self.patience = 0, 1.5 * self.patience
