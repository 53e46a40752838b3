"""Share one process's workers among threads, for as long as the clock says that this is faster."""

import math
import time
from collections.abc import Callable
from itertools import pairwise

from ..arrays import even_blocks
from ..methods.barrier import SpinBarrier
from ..threads import Threads

Task = Callable[[range, range, SpinBarrier], None]
"""Takes some steps, for some workers."""

# What a thread needs to be worth its while: in each step, and in each call.
_LEAST_STEP_SECONDS, _LEAST_CALL_SECONDS = 1e-6, 2e-4
_TRIAL_SECONDS = 0.002
_MOST_STEPS = 2000  # a step can take 0.3 ms if the cores are suddenly taken
_PATIENCE = 50  # times as long as a failed trial lost


class ThreadScheduler:
    def __init__(self, threads: Threads, workers: int) -> None:
        self._threads, self._workers, self._most = threads, workers, min(threads.most, workers)
        (self._lone,) = SpinBarrier.team([0])
        self._step_seconds_alone, self._portion_seconds = math.inf, _TRIAL_SECONDS
        self._seconds_to_next_trial = 5 * _TRIAL_SECONDS

    def take(self, steps: range, task: Task) -> None:
        while (size := self._team_size(steps)) > 1:
            count = min(math.ceil(self._portion_seconds / self._step_seconds_alone), _MOST_STEPS)
            self._together(steps[:count], task, size)
            if not (steps := steps[count:]):
                return
        self._alone(steps, task)

    def _team_size(self, steps: range) -> int:
        if self._most == 1 or self._seconds_to_next_trial > 0:
            return 1
        worth = self._step_seconds_alone * min(1 / _LEAST_STEP_SECONDS, len(steps) / _LEAST_CALL_SECONDS)
        return min(self._most, int(worth))

    def _alone(self, steps: range, task: Task) -> None:
        began = time.perf_counter()
        task(steps, range(self._workers), self._lone)
        if steps:
            seconds = time.perf_counter() - began
            self._step_seconds_alone = min(self._step_seconds_alone, seconds / len(steps))
            self._seconds_to_next_trial -= seconds

    def _together(self, steps: range, task: Task, size: int) -> None:
        shares = [range(*ends) for ends in pairwise(even_blocks(self._workers, size))]
        team, began = SpinBarrier.team([share.start for share in shares]), time.perf_counter()
        self._threads.at_once(size, lambda n: task(steps, shares[n], team[n]), on_failure=team[0].disband)
        if (lost := time.perf_counter() - began - len(steps) * self._step_seconds_alone) < 0:
            self._portion_seconds = min(2 * self._portion_seconds, 1)
        else:
            self._portion_seconds = _TRIAL_SECONDS
            self._seconds_to_next_trial = _PATIENCE * max(lost, _LEAST_CALL_SECONDS)
