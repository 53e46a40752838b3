"""The automatic step size, and the count of strikes that says when training has nothing more to gain."""

import math

from .check import Check

STRIKES = 6
_WORTHWHILE = 0.01
_MOST_FALSE_STARTS = 30


class Schedule:
    """Judges the training objective about once for each pass over the rows.

    A gain of 1% doubles the step until the first strike. Anything less is a strike, which halves it,
    and no gain at all also sends the workers back to the best average. A run that goes on past the
    last strike is after a small gradient, and halves its step only when progress has paused, each
    time for longer. If not `adapts`, strikes are counted and nothing else happens.
    """

    def __init__(self, first: Check, step_size: float, adapts: bool, is_noisy: bool) -> None:
        self.step_size, self.adapts, self.is_noisy = step_size, adapts, is_noisy
        self.first = self.best = first
        self.strikes = self._false_starts = 0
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
        gain, worthwhile = best.objective - now.objective, _WORTHWHILE * abs(best.objective)
        improved = gain > 0 and math.isfinite(gain)
        is_false_start = self.best is self.first and not gain > -max(abs(best.objective), 1e-3)
        if improved:
            self.best = check

        if not self.adapts:
            # A step that is merely too small gains little but steadily, with the gradient still large.
            crawling = improved and now.gradient_sq > 1e-3 * self.first.on("training").gradient_sq
            self.strikes += not (crawling or (improved and gain >= worthwhile))
            return False
        if is_false_start:
            self._false_starts += 1
            self.step_size /= 4
            return True
        if self.is_settled:
            self._refine(improved or now.gradient_sq < self._lowest_gradient_sq)
            self._lowest_gradient_sq = min(self._lowest_gradient_sq, now.gradient_sq)
            return not math.isfinite(gain)
        if improved and gain >= worthwhile:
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
