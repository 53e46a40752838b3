"""The automatic step size, and the count of strikes that says when training has nothing more to gain."""

import math

from .check import Check

STRIKES = 6
_WORTHWHILE = 0.01
_MOST_FALSE_STARTS = 30


class Schedule:
    """Judges the training objective about once for each pass over the rows.

    Until the first strike, a gain of 1% doubles the step, and so does a crawl: a gain that is small
    only because the step is. Anything less than 1% is otherwise a strike, which halves the step,
    and no gain at all also sends the workers back to the best average.

    A run that goes on past the
    last strike is after a small gradient, and halves its step only when progress has paused, each
    time for longer. If not `adapts`, strikes are counted and nothing else happens.
    """

    def __init__(self, first: Check, step_size: float, adapts: bool, is_noisy: bool) -> None:
        self.step_size, self.adapts, self.is_noisy = step_size, adapts, is_noisy
        self.first = self.best = first
        self.strikes = self._false_starts = self._judged_at = 0
        self._lowest_gradient_sq, self._paused, self._patience = math.inf, 0, 2.0

    @property
    def is_settled(self) -> bool:
        return self.strikes >= STRIKES

    @property
    def is_hopeless(self) -> bool:
        return self._false_starts >= _MOST_FALSE_STARTS

    def judge(self, check: Check) -> bool:
        """Whether the workers must go back to `best`."""
        now, best = check.on("training"), self.best.on("training")
        gain = best.objective - now.objective
        improved = gain > 0 and math.isfinite(gain)
        is_worthwhile = improved and gain >= _WORTHWHILE * abs(best.objective)
        is_false_start = self.best is self.first and not gain > -max(abs(best.objective), 1e-3)
        # Steps that are short next to the curvature and the noise gain all that the gradient promises.
        promised = self.step_size * (check.step - self._judged_at) * best.gradient_sq
        is_crawl = improved and gain >= promised / 2
        self._judged_at = check.step
        if improved:
            self.best = check

        if not self.adapts:
            self.strikes += not (is_crawl or is_worthwhile)
            return False
        if is_false_start:
            self._false_starts += 1
            self.step_size /= 4
            return True
        if self.is_settled:
            self._refine(improved or now.gradient_sq < self._lowest_gradient_sq)
            self._lowest_gradient_sq = min(self._lowest_gradient_sq, now.gradient_sq)
            return not math.isfinite(gain)
        if is_worthwhile or (is_crawl and not self.strikes):
            self.step_size *= 1 if self.strikes else 2
        else:
            self.strikes += 1
            self.step_size /= 2 if self.is_noisy or not improved else 1
        return not improved

    def _refine(self, progressed: bool) -> None:
        self._paused = 0 if progressed else self._paused + 1
        if self._paused >= self._patience:
            self.step_size /= 2
            self._paused, self._patience = 0, 1.5 * self._patience
