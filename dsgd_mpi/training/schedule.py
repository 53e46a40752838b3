"""The automatic step size, and the count of strikes that says when training has nothing more to gain."""

import math
from dataclasses import dataclass
from typing import Self

from .evaluation import Check
from .problem import Problem

_STRIKES = 6
_WORTHWHILE = 0.01
_STILL_SLOPING, _HELPS = 0.005, 0.002
_SHORT_ROUND = 10_000
_MOST_FALSE_STARTS = 30


@dataclass
class Schedule:
    """Judges the training objective once a `period`, which is at first a pass over the rows.

    Until the first strike, a gain of 1% doubles the step, and so does a crawl: a gain that is small
    only because the step is. Anything less than 1% is otherwise a strike, which halves the step.

    In a long, shallow valley those strikes come too soon. So if the last one leaves the objective
    still sloping the way the workers were going, a new round begins, with periods twice as long.
    Workers go back to the best average only after a blow-up, or if nothing is gained yet: along such
    a valley a period's progress is smaller than its noise, and going back would throw it away.

    A run that goes on after its last round is after a small gradient, and halves its step only when
    progress has paused, each time for longer. If not `adapts`, only the strikes and rounds are kept.
    """

    step_size: float
    boldest: float
    period: int
    first: Check
    best: Check
    round_began: Check
    adapts: bool
    is_noisy: bool
    follows_valleys: bool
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
        is_noisy = not problem.method.is_anchored
        # A network always has another valley: following them took ten times as long for 5% less loss.
        follows_valleys = not problem.architecture.is_neural_network
        return cls(step_size, step_size, problem.pass_length, first, first, first, adapts, is_noisy, follows_valleys)

    @property
    def has_gained(self) -> bool:
        return self.best.step > self.first.step

    @property
    def is_settled(self) -> bool:
        return self.strikes >= _STRIKES

    @property
    def is_hopeless(self) -> bool:
        return self.false_starts >= _MOST_FALSE_STARTS

    def judge(self, check: Check) -> bool:
        """Whether the workers must go back to `best`."""
        now, best = check.on("training"), self.best.on("training")
        gain = best.objective - now.objective
        improved = gain > 0 and math.isfinite(gain)
        blew_up = self.adapts and not (math.isfinite(gain) and gain > -max(abs(best.objective), 1e-3))
        # Steps that are short next to the curvature and the noise gain all that the gradient promises.
        is_crawl = improved and gain >= self.step_size * (check.step - self.judged_at) * best.gradient_sq / 2
        is_worthwhile = improved and gain >= _WORTHWHILE * abs(best.objective)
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
            self.step_size *= 2 if self.adapts and not self.strikes else 1
        else:
            self._strike(halves=self.adapts and (self.is_noisy or not improved))
        return blew_up or (self.adapts and not self.has_gained)

    def _strike(self, halves: bool) -> None:
        if not self.strikes:
            self.boldest = self.step_size
            self.round_began = self.round_began if self.rounds else self.best
        self.strikes += 1
        self.step_size /= 2 if halves else 1
        if self.is_settled and self.follows_valleys and self._deserves_another_round():
            self.step_size, self.period, self.round_began = self.boldest, 2 * self.period, self.best
            self.strikes, self.rounds = 0, self.rounds + 1

    def _deserves_another_round(self) -> bool:
        # The first round began at a noisy point, which can hide a slope. If looking again is cheap, do.
        if not self.rounds and self.is_noisy and self.judged_at < _SHORT_ROUND:
            return True
        began, best = self.round_began, self.best.on("training")
        if self.rounds and began.validation.loss - self.best.validation.loss < _HELPS * abs(began.validation.loss):
            return False
        travelled = self.best.average - began.average
        return bool(-best.gradient @ travelled > _STILL_SLOPING * abs(best.objective))

    def _refine(self, progressed: bool) -> None:
        self.paused = 0 if progressed else self.paused + 1
        if self.paused >= self.patience and self.adapts:
            self.step_size /= 2
            self.paused, self.patience = 0, 1.5 * self.patience
