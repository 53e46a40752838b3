"""The automatic step size, and the count of strikes that says when training has nothing more to gain."""

import math

from .check import Check
from .problem import Problem

_STRIKES = 6
_WORTHWHILE = 0.01
_STILL_SLOPING, _HELPS = 0.005, 0.002
_SHORT_ROUND = 10_000
_MOST_FALSE_STARTS = 30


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

    def __init__(self, problem: Problem, first: Check, is_noisy: bool) -> None:
        self.step_size, self.adapts = problem.first_step_size, problem.options.step_size is None
        self.period, self.is_noisy = problem.pass_length, is_noisy
        # A network always has another valley: following them took ten times as long for 5% less loss.
        self._follows_valleys = problem.model_name != "mlp"
        self.first = self.best = self._round_began = first
        self._strikes = self._false_starts = self._judged_at = self._rounds = 0
        self._boldest = self.step_size
        self._lowest_gradient_sq, self._paused, self._patience = math.inf, 0, 2.0

    @property
    def is_settled(self) -> bool:
        return self._strikes >= _STRIKES

    @property
    def is_hopeless(self) -> bool:
        return self._false_starts >= _MOST_FALSE_STARTS

    def judge(self, check: Check) -> bool:
        """Whether the workers must go back to `best`."""
        now, best = check.on("training"), self.best.on("training")
        gain = best.objective - now.objective
        improved = gain > 0 and math.isfinite(gain)
        blew_up = self.adapts and not (math.isfinite(gain) and gain > -max(abs(best.objective), 1e-3))
        # Steps that are short next to the curvature and the noise gain all that the gradient promises.
        is_crawl = improved and gain >= self.step_size * (check.step - self._judged_at) * best.gradient_sq / 2
        is_worthwhile = improved and gain >= _WORTHWHILE * abs(best.objective)
        self._judged_at = check.step
        if improved:
            self.best = check

        if blew_up and self.best is self.first:
            self._false_starts += 1
            self.step_size /= 4
        elif self.is_settled:
            self._refine(improved or now.gradient_sq < self._lowest_gradient_sq)
            self._lowest_gradient_sq = min(self._lowest_gradient_sq, now.gradient_sq)
        elif is_worthwhile or (is_crawl and not (self.adapts and self._strikes)):
            self.step_size *= 2 if self.adapts and not self._strikes else 1
        else:
            self._strike(halves=self.adapts and (self.is_noisy or not improved))
        return blew_up or (self.adapts and self.best is self.first)

    def _strike(self, halves: bool) -> None:
        if not self._strikes:
            self._boldest = self.step_size
            self._round_began = self._round_began if self._rounds else self.best
        self._strikes += 1
        self.step_size /= 2 if halves else 1
        if self.is_settled and self._follows_valleys and self._deserves_another_round():
            self.step_size, self.period, self._round_began = self._boldest, 2 * self.period, self.best
            self._strikes, self._rounds = 0, self._rounds + 1

    def _deserves_another_round(self) -> bool:
        # The first round began at a noisy point, which can hide a slope. If looking again is cheap, do.
        if not self._rounds and self.is_noisy and self._judged_at < _SHORT_ROUND:
            return True
        began, best = self._round_began, self.best.on("training")
        if self._rounds and began.validation.loss - self.best.validation.loss < _HELPS * abs(began.validation.loss):
            return False
        travelled = self.best.average - began.average
        return bool(-best.gradient @ travelled > _STILL_SLOPING * abs(best.objective))

    def _refine(self, progressed: bool) -> None:
        self._paused = 0 if progressed else self._paused + 1
        if self._paused >= self._patience and self.adapts:
            self.step_size /= 2
            self._paused, self._patience = 0, 1.5 * self._patience
